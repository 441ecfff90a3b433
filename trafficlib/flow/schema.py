"""The clean flow table, and the 5-minute steps on which it lies."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from trafficlib.arrays import TIME

STEP_MIN = 5
STEP_US = STEP_MIN * 60_000_000
HOUR = 12  # steps
DAY = 288
HORIZONS = 12
MAX_LANES = 8

LANE_FLOWS = [f"lane_{lane}_flow_veh" for lane in range(1, MAX_LANES + 1)]
MEASURES = ["flow_veh", "speed_mps", "occupancy", "observed_share", "lanes", *LANE_FLOWS]
CLEAN = pa.schema(
    {"station": pa.string(), "time": TIME}
    | dict.fromkeys(MEASURES, pa.float64())
    | {"lanes": pa.int16()}
    | dict.fromkeys(LANE_FLOWS, pa.float32())
)


def steps_of(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A step is a 5-minute interval, counted from 1970 in UTC."""
    return times.cast(pa.int64()).to_numpy() // STEP_US


def times_of(steps: np.ndarray) -> pa.Array:
    return pa.array(steps.astype(np.int64) * STEP_US, TIME)


def step_from(time: datetime) -> int:
    """The first step that begins at or after `time`."""
    return -(-round(time.timestamp() * 1e6) // STEP_US)


def time_of(step: int) -> datetime:
    return datetime.fromtimestamp(step * STEP_MIN * 60, UTC)
