"""Whether a new batch looks like the stored history of the same stations."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from trafficlib.flow.grids import read_day, read_history
from trafficlib.flow.inputs.history import History
from trafficlib.flow.schema import DAY, HOUR, time_of

if TYPE_CHECKING:
    from trafficlib.store.lake import Lake

HISTORY_DAYS = 7
MIN_USUAL_FLOW_VEH = 10  # quieter hours are too noisy to judge by
# How far the median station may leave its usual range. A holiday stays within these; a count per
# hour or per lane, or km/h for mph, does not.
RATIO_LIMITS = {"flow_veh": 2.5, "speed_mps": 1.4, "occupancy": 10.0}


def doubts(before: Lake, after: Lake, days: list[int]) -> list[str]:
    """What is wrong with the first implausible day, if there is one."""
    for day in days:
        today = read_day(after, day)
        new = _quantities(today)
        if day in before.parts():  # only the readings that the batch changed are judged
            old = _stored(before, today.stations, day)
            new[:, ~((new != old) & ~np.isnan(new)).any(axis=0)] = np.nan
        nearest = sorted(before.shards(), key=lambda other: abs(other - day))[:HISTORY_DAYS]
        past = np.stack([_stored(before, today.stations, other) for other in nearest], axis=1)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of all-NaN slots
            found = _stuck(new[0], past[0]) + _out_of_range(new, past)
        if found:
            return [f"On {time_of(day * DAY):%Y-%m-%d} (UTC), {doubt}." for doubt in found]
    return []


def _quantities(day: History) -> np.ndarray:
    """(quantity, slot, station), in the order of `RATIO_LIMITS`."""
    return np.stack([day.column(name) for name in RATIO_LIMITS], dtype=np.float32)


def _stored(lake: Lake, stations: list[str], day: int) -> np.ndarray:
    return _quantities(read_history(lake, stations, range(day * DAY, (day + 1) * DAY)))


def _stuck(new: np.ndarray, past: np.ndarray) -> list[str]:
    """From flows as (slot, station), and those of the stored days, the nearest first."""
    flow = np.where(np.nanmedian(past, axis=0) >= MIN_USUAL_FLOW_VEH, new, np.nan)
    given = ~np.isnan(flow)
    unchanging = np.fmin.reduce(flow) == np.fmax.reduce(flow)
    if (share := unchanging[given.sum(axis=0) >= HOUR].mean()) >= 0.5:
        return [f"{share:.0%} of the stations report one unchanging flow: is the feed stuck?"]
    # PeMS itself fills gaps from a week before, so only the nearest day counts as a replay.
    if given.sum() >= HOUR and (flow == past[0])[given].mean() > 0.95:
        return ["the flows repeat those of the nearest stored day: is the feed stuck?"]
    return []


def _out_of_range(new: np.ndarray, past: np.ndarray) -> list[str]:
    found = []
    for (column, limit), values, days in zip(RATIO_LIMITS.items(), new, past, strict=True):
        low, high = np.fmin.reduce(days), np.fmax.reduce(days)
        compared = (low > 0) & ~np.isnan(values)
        if compared.sum() < HOUR:
            continue
        total, *edges = (each.sum(axis=0, where=compared) for each in (values, high, low))
        above, below = (np.nanmedian(total / edge) for edge in edges)
        if above > limit or below < 1 / limit:
            ratio = above if above > limit else below
            found.append(f"{column} is {ratio:.2g} times what is usual: are its units wrong?")
    return found
