import pytest

from trafficlib.home import Home
from trafficlib.sample.flow import freeway

QUICK = {"flow.members": 1, "flow.effort": 0.3, "flow.search.trials": 3, "flow.search.rows": 4000}


@pytest.fixture(scope="session")
def rows():
    """Seventeen days of the synthetic freeway, as a clean table."""
    raw = freeway(17, seed=1)
    return raw.assign(
        station=raw["station"].astype(str),
        time=raw["time"].dt.tz_localize("America/Los_Angeles"),
        flow_veh=raw["flow"].astype(float),
        speed_mps=raw["speed"] * 0.44704,
        observed_share=raw["observed"] / 100,
    )[["station", "time", "flow_veh", "speed_mps", "occupancy", "observed_share"]].reset_index(
        drop=True
    )


@pytest.fixture(scope="session")
def trained(rows, tmp_path_factory):
    """A home with every candidate. Tests must leave it as it is."""
    home = Home(tmp_path_factory.mktemp("flow"), settings=QUICK)
    home.ingest("flow", rows)
    home.train("flow", validate_from="2024-04-11", until="2024-04-14")
    return home
