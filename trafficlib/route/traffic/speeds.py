"""How long each link takes: a product of learned factors, corrected by recent trips.

A fix says only how long the drive since the last fix took. So each factor is fitted in turn, by
sharing that time among the links in proportion to what they are expected to take.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trafficlib.arrays import spans
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.districts import DISTRICTS
from trafficlib.route.network.roads import MOTORWAY, ROAD_CLASSES, Roads
from trafficlib.route.week import PERIOD_OF_HOUR, PERIODS, WEEK_HOURS, hour_of_week

ROUNDS = 8
STANDING_M = 15.0  # a wait is charged to the drive that ends it
OUTLIER_RATIO = 4.0
TOP_SPEED_MPS = 40.0
TAXI_SLOTS = 1 << 16
# For each factor, the seconds of driving that it takes to move it half-way from 1.
INERTIA_S = {
    "road_class": 30,
    "hour_of_day": 3000,
    "link": 80,
    "turn": 200,
    "hour_of_week": 6000,
    "district_hour": 3000,
    "link_period": 400,
    "taxi": 3000,
}
UNKNOWN = {"turn": [-1], "taxi": [0]}  # the entries that stand for no particular one
# Inertia of recent trips in the city, in a district and on a link; and how fast news fades.
RECENT_INERTIA_S = (3000, 3000, 1200)
NEWS_FADES_S = 3600


class Passages(NamedTuple):
    """Stretches of links, driven or to be driven."""

    link: np.ndarray
    next_link: np.ndarray  # BREAK where unknown
    length_m: np.ndarray
    hour: np.ndarray  # of the week
    taxi: np.ndarray


class Drives(NamedTuple):
    """The passages between fixes that follow each other."""

    passages: Passages
    drive: np.ndarray  # by passage
    trip: np.ndarray  # this and the rest by drive
    start_s: np.ndarray
    duration_s: np.ndarray

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The passages that enter their link, and about when: any wait came before the driving."""
        entering = np.flatnonzero(np.diff(self.drive, prepend=-1) == 0)
        time_s = self.start_s + self.duration_s - np.minimum(self.duration_s, 60) / 2
        return entering, time_s[self.drive[entering]]


class News(NamedTuple):
    """How passages compared with the usual, and when that became known."""

    link: np.ndarray
    known_s: np.ndarray
    actual_s: np.ndarray
    usual_s: np.ndarray


def drives_of(trips: Trips, roads: Roads, zone: str) -> Drives:
    links, fix = trips.links, np.flatnonzero(trips.fix_step >= 0)
    step = trips.fix_step[fix]
    link_end_m = np.cumsum(np.where(links != BREAK, roads.link_length_m[links], 0))
    link_start_m = link_end_m - roads.link_length_m[links]
    along_m = np.maximum.accumulate(link_start_m[step] + trips.flat("fix_offset_m")[fix])
    piece = np.cumsum(links == BREAK)[step]
    begins = np.diff(piece, prepend=-1) != 0
    used = begins | (np.diff(along_m, prepend=0) > STANDING_M)
    fix, step, along_m = fix[used], step[used], along_m[used]
    first = np.flatnonzero(~begins[used][1:])

    drive, at = spans(step[first], step[first + 1] + 1)
    from_m = np.maximum(link_start_m[at], along_m[first][drive])
    length_m = np.maximum(np.minimum(link_end_m[at], along_m[first + 1][drive]) - from_m, 0)
    time_s, trip = trips.tracks.time_s[fix], trips.fix_trip[fix[first]]
    hour = hour_of_week(time_s[first], zone)[drive]
    passages = Passages(links[at], links[at + 1], length_m, hour, trips.taxi[trip][drive])
    return Drives(passages, drive, trip, time_s[first], time_s[first + 1] - time_s[first])


def whole_links(roads: Roads, link: np.ndarray, hour: np.ndarray) -> Passages:
    """Passages from end to end, by any taxi and with any turn to follow."""
    unknown = np.full(len(link), BREAK)
    return Passages(link, unknown, roads.link_length_m[link], hour + 0 * link, 0 * unknown)


@dataclass(frozen=True, eq=False)
class Speeds:
    roads: Roads
    link_district: np.ndarray
    factors: dict[str, np.ndarray]

    def usual_s(self, passages: Passages) -> np.ndarray:
        seconds = self._free_s(passages)
        for name, group, _ in self._groups(passages):
            seconds *= self.factors[name][group]
        return np.maximum(seconds, passages.length_m / TOP_SPEED_MPS)

    def _free_s(self, passages: Passages) -> np.ndarray:
        return passages.length_m / self.roads.road_speed_mps[self.roads.link_road[passages.link]]

    def _groups(self, passages: Passages) -> Iterator[tuple[str, np.ndarray, int]]:
        """Each factor's name, each passage's index into it, and its size."""
        roads, link, hour = self.roads, self.roads.link_original[passages.link], passages.hour
        road_class, district = roads.link_class[link], self.link_district[link]
        hour_of_day = hour % 24 + 24 * (hour >= 120)
        is_motorway = road_class == MOTORWAY
        yield "road_class", road_class, ROAD_CLASSES
        yield "hour_of_day", 2 * hour_of_day + is_motorway, 96
        yield "link", link, roads.link_count
        yield "turn", roads.turn_between(passages.link, passages.next_link), len(roads.turn_to) + 1
        yield "hour_of_week", 2 * hour + is_motorway, 2 * WEEK_HOURS
        yield "district_hour", 48 * district + hour_of_day, 48 * DISTRICTS
        yield "link_period", PERIODS * link + PERIOD_OF_HOUR[hour], PERIODS * roads.link_count
        yield "taxi", passages.taxi % TAXI_SLOTS, TAXI_SLOTS

    def news(self, trips: Trips, zone: str) -> News:
        """A trip's match can change until it ends, so only then does it count as known."""
        passages, drive, trip, _, duration_s = drives_of(trips, self.roads, zone)
        usual_s = self.usual_s(passages)
        actual_s = usual_s * _slowness(drive, usual_s, duration_s)
        return News(passages.link, trips.end_s[trip][drive], actual_s, usual_s)

    def recent_slowness(
        self, news: News, link: np.ndarray, now_s: np.ndarray, window_s: float
    ) -> np.ndarray:
        """How much longer than usual each link has lately taken, judged from wide to narrow."""
        slowness = np.ones(len(link))
        scopes = np.zeros_like(self.link_district), self.link_district, self.roads.link_original
        for scope, inertia_s in zip(scopes, RECENT_INERTIA_S, strict=True):
            # One sorted key holds both the scope and the second.
            known = scope[news.link].astype(np.int64) << 33 | np.ceil(news.known_s).astype(int)
            order = np.argsort(known)
            now = scope[link].astype(np.int64) << 33 | now_s.astype(int)
            first, end = np.searchsorted(known[order], [now - int(window_s), now], side="right")
            actual_s, usual_s = (np.append(0, np.cumsum(sums[order])) for sums in news[2:])
            slowness = (actual_s[end] - actual_s[first] + inertia_s * slowness) / (
                usual_s[end] - usual_s[first] + inertia_s
            )
        return slowness


def fit_speeds(drives: Drives, roads: Roads, link_district: np.ndarray) -> Speeds:
    speeds = Speeds(roads, link_district, {})
    groups = {name: (group, size) for name, group, size in speeds._groups(drives.passages)}
    speeds.factors.update({name: np.ones(size, np.float32) for name, (_, size) in groups.items()})
    seconds = speeds._free_s(drives.passages)
    for _ in range(ROUNDS):
        for name, (group, size) in groups.items():
            factor, inertia_s = speeds.factors[name], INERTIA_S[name]
            actual_s = seconds * _slowness(drives.drive, seconds, drives.duration_s)
            change = (np.bincount(group, actual_s, size) + inertia_s) / (
                np.bincount(group, seconds, size) + inertia_s * factor
            )
            change[UNKNOWN.get(name, [])] = 1
            factor *= change
            seconds *= change[group]
    _centre(speeds, groups["turn"][0], groups["taxi"][0], seconds)
    return speeds


def _centre(speeds: Speeds, turn: np.ndarray, taxi: np.ndarray, seconds: np.ndarray) -> None:
    """Rescale so that a link's average turn and the average taxi have the unknown's factor of 1."""
    roads, factors = speeds.roads, speeds.factors
    turn_s = np.bincount(turn, seconds, len(factors["turn"]))[:-1] + 1e-6
    link = roads.link_original[roads.turn_from]
    with_turn_s, without_s = (
        np.bincount(link, each, roads.link_count) + 1e-9
        for each in (turn_s, turn_s / factors["turn"][:-1])
    )
    factors["link"] *= with_turn_s / without_s
    factors["turn"][:-1] /= np.where(turn_s > 1e-6, (with_turn_s / without_s)[link], 1)
    mean = (seconds.sum() + 1e-9) / ((seconds / factors["taxi"][taxi]).sum() + 1e-9)
    factors["road_class"] *= mean
    factors["taxi"][np.bincount(taxi, minlength=TAXI_SLOTS) > 0] /= mean
    factors["taxi"][UNKNOWN["taxi"]] = 1


def _slowness(drive: np.ndarray, expected_s: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
    """For each passage, its drive's actual over expected time. A parked taxi is no traffic jam."""
    ratio = duration_s / (np.bincount(drive, expected_s, len(duration_s)) + 1e-6)
    return np.clip(ratio, 1 / OUTLIER_RATIO, OUTLIER_RATIO)[drive]
