import pytest

from tests.accel.tables import read
from trafficlib.sample.accel import write


@pytest.fixture(scope="session")
def accel_sample(tmp_path_factory):
    return write(tmp_path_factory.mktemp("accel-sample"), seed=0)


@pytest.fixture(scope="session")
def sample_rows(accel_sample):
    return read(*accel_sample.history)[0]
