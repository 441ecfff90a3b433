"""Compares a night's new trips with the stored ones, to catch a feed that has gone wrong."""

from typing import NamedTuple

import numpy as np

from trafficlib.route.matching.lattice import STANDING_M
from trafficlib.route.matching.stored import TRIPS, stored_trips
from trafficlib.route.matching.trips import Trips
from trafficlib.store.lake import Lake

DAYS_COMPARED = 7
FEWEST_FIXES = 200
SPEED_RATIO = 2.0  # traffic alone does not change the typical speed by this much


class Signs(NamedTuple):
    moving_share: float
    matched_share: float
    speed_mps: float  # the median while moving


def doubts(before: Lake, after: Lake, days: list[int]) -> list[str]:
    history = stored_trips(before, list(before.parts(TRIPS))[-DAYS_COMPARED:])
    days = sorted(days)[-DAYS_COMPARED:]
    trips = stored_trips(after, days)
    new = trips.take(~np.isin(trips.fingerprint, stored_trips(before, days).fingerprint))
    if min(len(new.fix_trip), len(history.fix_trip)) < FEWEST_FIXES:
        return []
    now, usual = _signs(new), _signs(history)
    if now.moving_share < usual.moving_share / 4:
        return [
            f"The taxis move at {now.moving_share:.0%} of the new fixes, against "
            f"{usual.moving_share:.0%} before: the feed may be stuck, or its times wrong."
        ]
    doubts = []
    if now.matched_share < usual.matched_share / 2:
        doubts.append(
            f"{now.matched_share:.0%} of the new fixes match the map, against "
            f"{usual.matched_share:.0%} before: the positions may be wrong."
        )
    if not usual.speed_mps / SPEED_RATIO <= now.speed_mps <= usual.speed_mps * SPEED_RATIO:
        doubts.append(
            f"The new trips run at {now.speed_mps:.1f} m/s, against {usual.speed_mps:.1f} before: "
            "the times may be in the wrong unit."
        )
    return doubts


def _signs(trips: Trips) -> Signs:
    _, xy, time_s = trips.tracks
    moved_m = np.hypot(*np.diff(xy, axis=0).T)
    moving = (np.diff(trips.fix_trip) == 0) & (moved_m > STANDING_M / 5)
    speed_mps = np.median(moved_m[moving] / np.diff(time_s)[moving]) if moving.any() else 0
    return Signs(moving.mean(), (trips.fix_step >= 0).mean(), float(speed_mps))
