#!/usr/bin/env bash
# Starts one role of the cluster, in a container or as a local process:
#   role.sh secrets | master | worker | h2o | mlflow | report | scheduler
#   role.sh submit JOB [ARGUMENT...]     spark-submit jobs/JOB.py against the cluster
#   role.sh demo                         the demo, on the cluster, in a home of its own
#   role.sh healthy ROLE                 exit 0 if that role is up
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
: "${DATA:=/data}" "${SECRETS:=/secrets}" "${SCRATCH:=/tmp/trafficlib}"
: "${ADDRESS:=$(hostname -i | cut -d' ' -f1)}" # what this role listens on
: "${MASTER_ADDRESS:=master:7077}" "${UI_PORT:=8080}"
: "${H2O_NODES:=h2o-1:54321 h2o-2:54321}" "${H2O_PORT:=54321}" "${H2O_MEMORY:=3g}"
: "${MLFLOW:=mlflow:5000}" "${MLFLOW_ENV:=/opt/mlflow}" "${REPORT_PORT:=8000}"
: "${CRONTAB:=$root/conf/crontab}"

export SPARK_CONF_DIR=$SECRETS/spark SPARK_LOCAL_IP=$ADDRESS SPARK_LOCAL_DIRS=$SCRATCH/spark
export TRAFFICLIB_HOME=$DATA/home TRAFFICLIB_CONFIG=${TRAFFICLIB_CONFIG:-$root/conf/cluster.toml}
export TRAFFICLIB_H2O_PASSWORD_FILE=$SECRETS/h2o-password MLFLOW_DISABLE_TELEMETRY=true
mkdir -p "$SCRATCH"

packages() { python -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
answers() { curl --silent --fail --max-time 10 --noproxy '*' "$@"; }

# Secrets are made once. They reach each program in a file, as anyone can read its arguments.
role_secrets() {
    umask 077
    mkdir -p "$SPARK_CONF_DIR" "$TRAFFICLIB_HOME"/inbox
    for name in spark-secret h2o-password; do
        [ -s "$SECRETS/$name" ] || python -c 'import secrets; print(secrets.token_hex(32))' >"$SECRETS/$name"
    done
    local password hash
    password=$(<"$SECRETS/h2o-password")
    hash=$(printf %s "$password" | md5sum | cut -d' ' -f1)
    echo "trafficlib: MD5:$hash" >"$SECRETS/h2o-realm"
    echo "user = \"trafficlib:$password\"" >"$SECRETS/h2o-curl"
    {
        cat "$root/conf/spark-defaults.conf"
        echo "spark.authenticate.secret $(<"$SECRETS/spark-secret")"
    } >"$SPARK_CONF_DIR/spark-defaults.conf"
}

role_master() {
    exec spark-class org.apache.spark.deploy.master.Master \
        --host "${MASTER_ADDRESS%:*}" --port "${MASTER_ADDRESS#*:}" --webui-port "$UI_PORT"
}

role_worker() {
    exec spark-class org.apache.spark.deploy.worker.Worker \
        --host "$ADDRESS" --webui-port "$UI_PORT" --work-dir "$SCRATCH/work" "spark://$MASTER_ADDRESS"
}

h2o_is_whole() {
    answers --config "$SECRETS/h2o-curl" "http://$ADDRESS:$H2O_PORT/3/Cloud" | python -c '
import json, sys
cloud = json.loads(sys.stdin.read() or "{}")
sys.exit(not (cloud.get("cloud_healthy") and cloud["cloud_size"] == len(sys.argv[1].split())))
' "$H2O_NODES"
}

role_h2o() {
    local node address jars misses=0
    # With a flat file of its peers, a node does no multicast discovery.
    for node in $H2O_NODES; do
        until address=$(getent ahostsv4 "${node%:*}"); do sleep 1; done
        echo "${address%% *}:${node#*:}"
    done >"$SCRATCH/flatfile"
    jars=$(cd "$(packages)" && printf '%s:' "$PWD"/{h2o/backend/bin/h2o,sparkling_water/*,pyspark/jars/scala-library-*}.jar)
    java "-Xmx$H2O_MEMORY" --add-opens=java.base/java.lang=ALL-UNNAMED -cp "${jars%:}" water.H2OApp \
        -name trafficlib -flatfile "$SCRATCH/flatfile" -ip "$ADDRESS" -web_ip "$ADDRESS" \
        -port "$H2O_PORT" -hash_login -login_conf "$SECRETS/h2o-realm" -allow_clients \
        -ice_root "$SCRATCH/h2o" -log_level WARN &
    h2o=$!
    trap 'kill -KILL "$h2o" 2>/dev/null' EXIT
    trap 'exit 0' TERM INT
    # A cloud that has lost a node never takes one back, so the others must restart too.
    until h2o_is_whole; do
        kill -0 "$h2o"
        sleep 2
    done
    while kill -0 "$h2o" && ((misses < 4)); do
        sleep 5 &
        wait $!
        if h2o_is_whole; then misses=0; else misses=$((misses + 1)); fi
    done
    echo "The H2O cloud is broken, so this node stops." >&2
    exit 1
}

role_mlflow() {
    mkdir -p "$DATA/mlflow"
    export PATH=$MLFLOW_ENV/bin:$PATH MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    exec mlflow server --host "$ADDRESS" --port "${MLFLOW#*:}" --workers 1 \
        --allowed-hosts "$MLFLOW,$ADDRESS:*,localhost:*,127.0.0.1:*" \
        --backend-store-uri "sqlite:///$DATA/mlflow/mlflow.db" \
        --artifacts-destination "$DATA/mlflow/artifacts"
}

# Serves links to the reports, and so nothing else of a home.
role_report() {
    mkdir -p "$SCRATCH/www"
    ln -sfn "$TRAFFICLIB_HOME/report/index.html" "$SCRATCH/www/index.html"
    ln -sfn "$DATA/demo/report/index.html" "$SCRATCH/www/demo.html"
    exec python -m http.server --bind "$ADDRESS" --directory "$SCRATCH/www" "$REPORT_PORT"
}

# GNU mcron, unlike Debian's other crons, runs without root.
role_scheduler() {
    echo $$ >"$SCRATCH/cron.pid"
    export ROLE=$root/docker/role.sh LOG=$DATA/nightly.log
    exec mcron --stdin=vixie - <"$CRONTAB"
}

role_submit() {
    exec spark-submit --master "spark://$MASTER_ADDRESS" --conf "spark.driver.host=$ADDRESS" \
        "$root/jobs/$1.py" "${@:2}"
}

role_demo() {
    exec trafficlib demo --home "$DATA/demo" --set "spark.master=spark://$MASTER_ADDRESS" \
        --set "spark.conf.spark.driver.host=$ADDRESS" "$@"
}

role_healthy() {
    case $1 in
    master) answers "http://$ADDRESS:$UI_PORT/json/" | grep -q '"status" : "ALIVE"' ;;
    worker) answers "http://$ADDRESS:$UI_PORT/json/" | grep -q '"masterurl" : "spark' ;;
    h2o) h2o_is_whole ;;
    mlflow) answers "http://$ADDRESS:${MLFLOW#*:}/health" >/dev/null ;;
    report) answers --head "http://$ADDRESS:$REPORT_PORT/" >/dev/null ;;
    scheduler) kill -0 "$(<"$SCRATCH/cron.pid")" ;;
    *) exit 2 ;;
    esac
}

if ! declare -F "role_${1:-}" >/dev/null; then
    sed -n '2,6s/^# //p' "$0" >&2
    exit 2
fi
"role_$1" "${@:2}"
