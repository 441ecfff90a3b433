"""Detector health: which readings cannot be trusted, and each station's status by day.

A reading is judged only by what came before it, so that a forecast never learns of the future.
"""

import numpy as np

from trafficlib.flow.inputs.clock import Clock
from trafficlib.flow.inputs.history import History
from trafficlib.flow.schema import DAY, HOUR, MAX_LANES

STATUSES = ("good", "mostly imputed", "implausible", "stuck", "dead", "no data")
GOOD, IMPUTED, IMPLAUSIBLE, STUCK, DEAD, NO_DATA = range(len(STATUSES))

LOOKBACK_DAYS = 7
BUSY_VEH = 20  # where this many usually pass, chance never brings none, nor hours of one count
STUCK_STEPS = 4 * HOUR
LANE_CAPACITY_VEH = 300  # 3,600 an hour, half as much again as a freeway lane can carry


def faults(history: History, clock: Clock) -> np.ndarray:
    """The status of each reading: good, implausible, stuck or dead."""
    flow = history.flow
    rows = np.arange(len(flow), dtype=np.int32)[:, None]
    changed = np.diff(flow, axis=0, prepend=np.float32(np.nan)) != 0
    run = rows - np.maximum.accumulate(rows * changed, axis=0) + 1
    # The lesser of the two, so that a ramp that closes every night or weekend is not dead.
    usual = np.fmin(clock.days_before(flow, 1), clock.days_before(flow, LOOKBACK_DAYS))
    lanes = history.columns.get("lanes", np.float32(np.nan)).astype(np.float32)
    found = np.zeros(flow.shape, np.int8)
    found[(run >= DAY) | ((run >= STUCK_STEPS) & (flow >= BUSY_VEH))] = STUCK
    found[(flow == 0) & ((run >= DAY) | (usual >= BUSY_VEH))] = DEAD
    found[flow > LANE_CAPACITY_VEH * np.where(lanes > 0, lanes, MAX_LANES)] = IMPLAUSIBLE
    return found


def daily_status(
    history: History, clock: Clock, found: np.ndarray, min_observed_share: float
) -> np.ndarray:
    """(local day, station), as indexes of `STATUSES`. The worst that applies is given."""
    starts = np.flatnonzero(np.diff(clock.day[: len(found)], prepend=-1))

    def count(readings: np.ndarray) -> np.ndarray:
        return np.add.reduceat(readings, starts, axis=0, dtype=np.int32)

    given = ~np.isnan(history.flow)
    readings = count(given)
    only_zeros = (count(history.flow == 0) == readings) & (readings > 0.9 * DAY)
    rules = {
        NO_DATA: readings == 0,
        DEAD: only_zeros | (count(found == DEAD) > readings / 4),
        STUCK: count(found == STUCK) > 0,
        IMPLAUSIBLE: count(found == IMPLAUSIBLE) > readings / 20,
        IMPUTED: count(given & ~history.measured(min_observed_share)) > readings / 2,
    }
    return np.select(list(rules.values()), list(rules), GOOD).astype(np.int8)
