import pytest

from tests.cluster.local_cluster import QUICK, Cluster
from trafficlib.sample import flow


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        assert cluster.launch("secrets").wait() == 0
        cluster.start("master", "worker-1", "worker-2", "h2o-1", "h2o-2", "mlflow", "report")
        yield cluster
    finally:
        cluster.kill(*cluster.processes)


@pytest.fixture(scope="session")
def flow_model(cluster, tmp_path_factory):
    """The cluster's home has flow data and a champion, whichever tests have run."""
    if not (cluster.home / "models" / "flow").exists():
        cluster.submit("ingest", "flow", *flow.write(tmp_path_factory.mktemp("flow"), 0).history)
        cluster.submit("train", "flow", *QUICK)
