"""The rules that every flow row must pass, whatever file it came from."""

import numpy as np

from trafficlib.flow.schema import STEP_US

CLOCK_SLACK_US = 2_000_000  # a spreadsheet may save 08:05:00 as 08:04:59.999

# Column -> its largest possible value, and why a row beyond that or below zero is set aside.
LIMITS = {
    "flow_veh": (1e5, "an impossible flow"),
    "speed_mps": (60.0, "an impossible speed (for a table not in m/s, set flow.units)"),
    "occupancy": (1.0, "an impossible occupancy (for a table in %, set flow.units)"),
    "observed_share": (1.0, "an impossible observed share (for a table in %, set flow.units)"),
    "lanes": (100.0, "an impossible number of lanes"),
}


def nearest_interval(times: np.ndarray) -> np.ndarray:
    microseconds = times.astype(np.int64)
    return ((microseconds + STEP_US // 2) // STEP_US * STEP_US).astype("datetime64[us]")


def broken_rules(times: np.ndarray, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each reason to set rows aside, the mask of those rows."""
    off_by = np.abs(times.astype(np.int64) - nearest_interval(times).astype(np.int64))
    broken = {"a time that does not begin a 5-minute interval": off_by > CLOCK_SLACK_US}
    for column, numbers in values.items():
        most, reason = LIMITS.get(column, LIMITS["flow_veh"])  # a lane's flow
        broken[reason] = broken.get(reason, False) | (numbers < 0) | (numbers > most)
    return broken


def usual_gap_min(times: np.ndarray) -> int | None:
    """The step on which all the times lie, if there are enough of them to tell."""
    minutes = np.unique(times[~np.isnat(times)].astype("datetime64[m]")).astype(np.int64)
    return int(np.gcd.reduce(np.diff(minutes))) if len(minutes) >= 12 else None
