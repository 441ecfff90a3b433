"""The grids say what the clean table says, whatever is ingested, corrected or taken back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trafficlib.flow.grids import GRIDS, read_history
from trafficlib.home import Home
from trafficlib.store.lake import open_lake

FIRST = 19_800 * 288 + 100  # a step
STATIONS = [f"s{number}" for number in range(700)]  # more than one row group


def readings(seed, steps):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "station": random.choice(STATIONS, 20_000),
            "step": FIRST + random.choice(steps, 20_000),
            "flow_veh": random.integers(0, 500, 20_000).astype(float),
        }
    ).drop_duplicates(["station", "step"])
    return rows.assign(time=pd.to_datetime(300 * rows["step"], unit="s", utc=True))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("grids"))
    first, corrected = readings(0, range(600)), readings(1, range(300, 700)).assign(occupancy=0.25)
    for rows in first, corrected, readings(2, range(500, 1500)):
        home.ingest("flow", rows)
    home.undo("flow-3")
    rows = pd.concat([first, corrected]).drop_duplicates(["station", "step"], keep="last")
    return open_lake(home.settings, "flow"), rows


def test_a_day_that_is_taken_back_loses_its_grid(stored):
    assert stored[0].shards(GRIDS) == [19_800, 19_801, 19_802]


@given(
    stations=st.lists(st.sampled_from([*STATIONS, "unknown"]), min_size=1, max_size=9, unique=True),
    start=st.integers(-400, 900),
    length=st.integers(1, 900),
)
def test_any_stations_and_steps_read_as_a_pivot_of_the_rows(stored, stations, start, length):
    lake, rows = stored
    steps = range(FIRST + start, FIRST + start + length)
    history = read_history(lake, stations, steps)
    for name in "flow_veh", "occupancy":
        expected = rows.pivot(index="step", columns="station", values=name)
        np.testing.assert_array_equal(
            history.column(name), expected.reindex(steps, columns=stations)
        )
