"""Input and lake on a real S3 server, SeaweedFS, so that no executor reads a file of the driver."""

import shutil

import pytest
from pyarrow import fs

from tests.cluster.local_cluster import QUICK, free_ports, wait_for
from trafficlib.sample import accel

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS"),
]


@pytest.fixture
def store(cluster, tmp_path):
    names = [
        f"{role}.port{kind}"
        for role in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = f"127.0.0.1:{ports['s3.port']}"
    access = {
        "AWS_ENDPOINT_URL": f"http://{endpoint}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in access.items():
            patch.setenv(name, value)
        patch.setattr(cluster, "environment", cluster.environment | access)
        cluster.launch(
            *("s3", "weed", "server", "-s3", f"-dir={tmp_path}", "-ip=127.0.0.1"),
            *("-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0"),
            *(f"-{name}={port}" for name, port in ports.items()),
        )
        system = fs.S3FileSystem(
            endpoint_override=endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )

        def has_bucket():
            assert cluster.processes["s3"].poll() is None, cluster.log("s3").read_text()[:2000]
            try:
                system.create_dir("traffic")
                system.open_output_stream("traffic/probe").close()
            except OSError:
                return False
            return True

        wait_for(has_bucket, "the S3 server")
        cluster.kill("worker-1", "worker-2")  # workers take their credentials from the environment
        cluster.start("worker-1", "worker-2")
        yield system
    cluster.kill("s3")


def test_a_lake_and_its_input_at_a_uri(cluster, store, tmp_path):
    sample = accel.write(tmp_path / "sample", 0)
    for path in sample.history:
        fs.copy_files(str(path), f"traffic/raw/{path.name}", destination_filesystem=store)
    rows = sum(len(path.read_text().splitlines()) for path in sample.history) - 1
    options = "--set=lake=s3://traffic/lake", "--home", tmp_path / "home", "--set=registry=''"
    assert f"kept {rows:,}" in cluster.submit("ingest", "accel", "s3://traffic/raw", *options)
    assert "is the champion" in cluster.submit("train", "accel", "--model=mlp", *QUICK, *options)
    assert store.get_file_info("traffic/lake/accel/manifest.json").is_file
    assert not (tmp_path / "home" / "lake").exists()
