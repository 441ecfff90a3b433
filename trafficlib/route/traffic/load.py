"""How many taxis use each road at each time of week, and how long trips last."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trafficlib.route.counts import Counts, mix
from trafficlib.route.matching.trips import Trips
from trafficlib.route.network.roads import Roads
from trafficlib.route.traffic.speeds import drives_of
from trafficlib.route.week import PERIOD_OF_HOUR, PERIODS, WEEK_HOURS, hour_of_week

SLOT_S = 300
LONGEST_MIN = 240
# Seeds that keep the kinds of key apart.
BY_LINK, BY_HOUR, SLOTS, AGE, DURATION = (kind << 48 for kind in range(1, 6))


def count_load(trips: Trips, roads: Roads, zone: str) -> Counts:
    """Count one day's trips, vacant ones too, each time that they enter a link."""
    if not len(trips):
        return Counts.total([])
    drives = drives_of(trips, roads, zone)
    entering, time_s = drives.entries()
    link, hour = roads.link_original[drives.passages.link[entering]], drives.passages.hour[entering]
    age_s = time_s - trips.start_s[drives.trip[drives.drive[entering]]]
    slots_s = np.arange(trips.start_s.min(), trips.start_s.max() + 1, SLOT_S)
    keys = [
        mix(BY_LINK, PERIODS * link + PERIOD_OF_HOUR[hour]),
        mix(BY_HOUR, hour),
        mix(SLOTS, hour_of_week(slots_s, zone)),
        mix(AGE, _minutes(age_s)),
        mix(DURATION, _minutes(trips.end_s - trips.start_s)),
    ]
    return Counts.of(np.concatenate(keys))


@dataclass(frozen=True, eq=False)
class Load:
    counts: Counts
    link_count: int

    def usual(self, hour: int) -> np.ndarray:
        """Taxis entering each link in one slot. Hours never seen take the average of the rest."""
        passes, slots = (self.counts[mix(kind, np.arange(WEEK_HOURS))] for kind in (BY_HOUR, SLOTS))
        in_city = (passes[hour] + passes.sum() / max(slots.sum(), 1)) / (slots[hour] + 1)
        overall = self._by_link.sum(axis=1)
        by_link = self._by_link[:, PERIOD_OF_HOUR[hour]] + overall / (5 * PERIODS)
        return in_city * by_link / max(by_link.sum(), 1e-9)

    @cached_property
    def _by_link(self) -> np.ndarray:
        return self.counts[mix(BY_LINK, np.arange(self.link_count * PERIODS))].reshape(-1, PERIODS)

    def share_begun_before(self, ahead_s: np.ndarray) -> np.ndarray:
        """Of the traffic this far ahead, the share that is under way already."""
        return self._share_beyond(AGE, ahead_s)

    def chance_to_last(self, age_s: np.ndarray, ahead_s: np.ndarray) -> np.ndarray:
        later, now = (self._share_beyond(DURATION, at) for at in (age_s + ahead_s, age_s))
        return (later + 1e-3) / (now + 1e-3)

    def _share_beyond(self, kind: int, time_s: np.ndarray) -> np.ndarray:
        minutes = np.arange(LONGEST_MIN + 1)
        beyond = np.cumsum(self.counts[mix(kind, minutes)][::-1])[::-1]
        return np.interp(time_s / 60, minutes, beyond / max(beyond[0], 1))


def _minutes(time_s: np.ndarray) -> np.ndarray:
    return np.minimum(time_s // 60, LONGEST_MIN).astype(int)
