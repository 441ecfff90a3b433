"""Whatever dies, a job ends soon and clearly, the champion is unharmed, and the next run works."""

import signal
import subprocess
import sys
import time

import pytest

from tests.cluster.local_cluster import QUICK, wait_for
from tests.tables import flow_rows, write
from trafficlib.sample import accel

pytestmark = pytest.mark.cluster

LIMIT_S = 120
ENDLESS_SEARCH = (
    *("train", "flow", "--model=dnn", "--set=flow.search.halving=false"),
    "--set=flow.search.trials=400",
)


def processes_of(leader):
    """Those still alive in its session; a dead one that nobody has reaped does not count."""
    listed = subprocess.run(["ps", "-o", "stat=,args=", "-s", str(leader.pid)], capture_output=True)
    return [line for line in listed.stdout.decode().splitlines() if not line.startswith("Z")]


def start(*arguments, log):
    command = [sys.executable, "-m", "trafficlib", *map(str, arguments)]
    with log.open("w") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)


@pytest.fixture
def forecast(cluster, cli, flow_model):
    registry = f"--set=registry=http://{cluster.address('mlflow')}"
    return lambda: cli("predict", "flow", "--home", cluster.home, registry).out


def run_until(cluster, sign, *arguments):
    job = cluster.launch_job(*arguments)
    wait_for(lambda: sign in cluster.log("job").read_text() or job.poll() is not None, sign, 600)
    assert job.poll() is None, cluster.job_story()
    return job


def assert_fails_clearly(cluster, job, cause):
    assert job.wait(timeout=LIMIT_S) == 1, cluster.job_story()
    assert cause in cluster.log("job").read_text(), cluster.job_story()
    assert "Traceback" not in cluster.log("job").read_text()
    wait_for(lambda: not processes_of(job), "the job's JVM to go", LIMIT_S)


def test_a_job_outlives_a_worker(cluster, flow_model):
    job = run_until(cluster, "Building the inputs", "train", "flow", "--model=mlp", *QUICK)
    cluster.kill("worker-2")
    try:
        assert job.wait(timeout=LIMIT_S) == 0, cluster.job_story()
    finally:
        cluster.start("worker-2")


def test_losing_every_worker_is_an_error_not_a_hang(cluster, forecast):
    before = forecast()
    job = run_until(cluster, "Building the inputs", "train", "flow", "--model=mlp")
    cluster.kill("worker-1", "worker-2")
    try:
        assert_fails_clearly(cluster, job, "No Spark worker")
    finally:
        cluster.start("worker-1", "worker-2")
    assert forecast() == before


def test_losing_an_h2o_node_is_an_error_and_the_cloud_forms_again(cluster, forecast):
    before = forecast()
    job = run_until(cluster, "Handing the table to H2O", *ENDLESS_SEARCH)
    time.sleep(3)
    cluster.kill("h2o-2")
    try:
        assert_fails_clearly(cluster, job, "H2O cluster")
        assert cluster.processes["h2o-1"].wait(timeout=LIMIT_S) == 1  # Compose would restart it
    finally:
        cluster.kill("h2o-1")
        cluster.start("h2o-1", "h2o-2")
    assert forecast() == before
    assert "is the champion" in cluster.submit("train", "flow", "--model=dnn", *QUICK)


@pytest.fixture
def trained(tmp_path, cli):
    """A local home with a champion, the arguments that train another, and its forecast."""
    sample = accel.write(tmp_path / "sample", 0)
    home = "--home", tmp_path / "home"
    train = "train", "accel", "--model=mlp", *home
    cli("ingest", "accel", *sample.history, *home)
    cli(*train, *QUICK)
    return train, lambda: cli("predict", "accel", *sample.recent, *home).out


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_driver_leaves_no_jvm_and_no_harm(kill, trained, tmp_path, cli):
    (train, forecast), log = trained, tmp_path / "log"
    before = forecast()
    driver = start(*train, "--set=accel.mlp.epochs=10000", log=log)
    wait_for(lambda: any("pyspark.daemon" in each for each in processes_of(driver)), "training")
    time.sleep(10)
    assert driver.poll() is None, log.read_text()
    driver.send_signal(kill)
    assert driver.wait(timeout=LIMIT_S) != 0
    wait_for(lambda: not processes_of(driver), "the JVM and its workers to go", LIMIT_S)
    assert forecast() == before
    assert "Version 2" in cli(*train, *QUICK).out


def test_a_killed_ingest_is_completed_by_running_it_again(tmp_path, cli):
    home = tmp_path / "home"
    ingest = "ingest", "flow", write(tmp_path / "f.csv", flow_rows(count=9000)), "--home", home
    driver = start(*ingest, log=tmp_path / "log")
    while not any(home.glob("lake/flow/read/*/*/*.parquet")):
        assert driver.poll() is None, (tmp_path / "log").read_text()
        time.sleep(0.02)
    driver.kill()
    wait_for(lambda: not processes_of(driver), "the JVM and its workers to go", LIMIT_S)
    assert "No batches" in cli("batches", "list", "--home", home).out
    assert "Stored as batch flow-1" in cli(*ingest).out


@pytest.fixture
def small_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", home]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def test_a_full_disk_is_named_and_harms_nothing(small_home, trained, tmp_path, cli):
    train, forecast = trained
    before = forecast()
    with pytest.raises(OSError, match="No space"):
        (small_home / "filler").write_bytes(bytes(40 << 20))
    ingest = "ingest", "flow", write(tmp_path / "f.csv", flow_rows()), "--home", small_home
    for command in [*train, *QUICK], ingest:
        driver = start(*command, log=tmp_path / "log")
        assert driver.wait(timeout=LIMIT_S) == 1
        assert "The disk is full" in (tmp_path / "log").read_text()
        wait_for(lambda driver=driver: not processes_of(driver), "the JVM to go", LIMIT_S)
    assert forecast() == before
    (small_home / "filler").unlink()
    assert "Version 2" in cli(*train, *QUICK).out
    assert "Stored as batch flow-1" in cli(*ingest).out
