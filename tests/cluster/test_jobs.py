"""All three tasks through spark-submit on a standalone cluster, against local mode."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from datetime import UTC, datetime
from importlib import import_module

import pandas as pd
import pytest

from tests.cluster.local_cluster import QUICK, ROLE, ROOT, wait_for
from trafficlib.config import load_settings
from trafficlib.store.lake import open_lake
from trafficlib.task import TASKS

pytestmark = pytest.mark.cluster


def fetch(address, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return direct.open(f"http://{address}{path}", timeout=60).read().decode()


def tasks_run(cluster, worker):
    logs = (cluster.folder / worker / "work").glob("*/*/stderr")
    return sum(log.read_text().count("Finished task") for log in logs)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_runs_on_both_workers_and_equals_local_mode(task, cluster, cli, tmp_path):
    sample = import_module(f"trafficlib.sample.{task}").write(tmp_path, 0)
    files = [*sample.history, *(f"--{name}={value}" for name, value in sample.options.items())]
    before = [tasks_run(cluster, worker) for worker in ("worker-1", "worker-2")]
    cluster.submit("ingest", task, *files)
    cluster.submit("train", task, *QUICK)
    assert "Scored" in cluster.submit("evaluate", task)
    output = "--output", tmp_path / "cluster.parquet"
    cluster.submit("predict", task, *sample.recent, *output, "--set=large_input_mb=1e-9")
    assert tasks_run(cluster, "worker-1") > before[0]
    assert tasks_run(cluster, "worker-2") > before[1]

    # This home has no models: the champion comes from the MLflow server.
    local = "--home", tmp_path / "local", f"--set=registry=http://{cluster.address('mlflow')}"
    cli("ingest", task, *files, *local)
    cli("predict", task, *sample.recent, "--output", tmp_path / "local.parquet", *local)
    lakes = (open_lake(load_settings(home), task) for home in (cluster.home, tmp_path / "local"))
    assert next(lakes).read() == next(lakes).read()
    there, here = (
        (forecast := pd.read_parquet(tmp_path / f"{where}.parquet")).sort_values(
            list(forecast.columns[:5]), ignore_index=True
        )
        for where in ("cluster", "local")
    )
    assert len(here)
    pd.testing.assert_frame_equal(there, here, atol=1e-3)


def test_the_grid_ran_on_both_h2o_nodes(cluster, flow_model):
    """A JVM loads a kind of neuron only when it passes rows through a network."""
    for node in "h2o-1", "h2o-2":
        loaded = "".join(log.read_text() for log in cluster.folder.glob(f"{node}-classes-*"))
        assert "hex.deeplearning.Neurons$Input" in loaded


def test_h2o_also_runs_inside_the_executors(cluster, flow_model):
    cluster.submit("train", "flow", "--model=dnn", "--set=h2o.backend=internal", *QUICK)
    for worker in "worker-1", "worker-2":
        newest = max((cluster.folder / worker / "work").iterdir())
        assert any(newest.rglob("h2o_*.log"))


def test_executors_do_not_import_from_the_checkout(cluster):
    command = [cluster.python, "-c", "import trafficlib; print(trafficlib.__file__)"]
    found = subprocess.run(command, cwd=cluster.folder, capture_output=True, text=True, check=True)
    assert found.stdout.startswith(str(cluster.folder))


def test_the_scheduler_runs_the_night_and_the_report_is_served(cluster, flow_model):
    crontab = cluster.folder / "crontab"
    soon = (datetime.now(UTC).minute + 2) % 60
    crontab.write_text((ROOT / "conf" / "crontab").read_text().replace("30 10", f"{soon} *"))
    cluster.environment |= {"CRONTAB": str(crontab), "TZ": "UTC"}
    cluster.start("scheduler")
    summary = cluster.home / "nightly" / "summary.json"
    wait_for(summary.exists, "the nightly run", 900)
    cluster.kill("scheduler")
    assert json.loads(summary.read_text())["status"] == "ok", summary.read_text()
    assert "Traffic flow" in fetch(cluster.address("report"), "/")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(cluster.address("report"), "/../registry.db")


def test_strangers_are_refused_and_secrets_stay_secret(cluster, flow_model):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch(cluster.address("h2o-1"), "/3/Cloud")
    secrets = [
        (cluster.folder / "secrets" / name).read_bytes().strip()
        for name in ("spark-secret", "h2o-password")
    ]
    job, arguments = cluster.launch_job("evaluate", "flow"), b""
    while job.poll() is None:
        arguments += subprocess.run(["ps", "axww"], capture_output=True, check=True).stdout
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(timeout=1)
    assert b"CoarseGrainedExecutorBackend" in arguments
    written = (
        path for path in cluster.folder.rglob("*") if path.is_file() and not path.is_symlink()
    )
    for path in written:
        if path.suffix != ".jar" and not path.is_relative_to(cluster.folder / "secrets"):
            assert not any(secret in path.read_bytes() for secret in secrets), path
    assert not any(secret in arguments for secret in secrets)

    listening = subprocess.run(["ss", "-Hltn"], capture_output=True, text=True, check=True).stdout
    for port in cluster.ports.values():
        assert all("127.0.0.1" in each for each in re.findall(rf"\S+:{port} ", listening))


def test_compose_accepts_the_file_and_publishes_on_loopback_only():
    compose = [found] if (found := shutil.which("docker-compose")) else ["docker", "compose"]
    config = subprocess.check_output([*compose, "config", "--format", "json"], cwd=ROOT)
    services = json.loads(config)["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    for name, service in services.items():
        assert f"role_{service['command'][0]}()" in ROLE.read_text()
        assert name == "secrets" or service["healthcheck"]["test"][-1] == service["command"][0]


def test_the_demo_runs_on_the_cluster(cluster):
    before = tasks_run(cluster, "worker-1")
    code = cluster.launch("job", ROLE, "demo", *QUICK).wait(timeout=1200)
    assert code == 0, cluster.log("job").read_text()
    assert tasks_run(cluster, "worker-1") > before
    assert "Synthetic data" in fetch(cluster.address("report"), "/demo.html")
