"""Spark's passes over the stored trips: where to split them, their counts, and capped samples."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.route.counts import Counts
from trafficlib.route.matching.stored import TRIPS, shards_between, stored_matcher, stored_trips
from trafficlib.route.matching.trips import Trips, join_trips
from trafficlib.route.models.habits import count_trips
from trafficlib.route.traffic.load import count_load
from trafficlib.runtime.run import Run
from trafficlib.scoring.splits import TimeSplit, split_by_time
from trafficlib.store.lake import Lake
from trafficlib.task import TrainRequest

FEWEST_TRIPS = 10
THIN_SHARE = 0.02  # of the trips: a default validation or test period with fewer is no use


class Census(NamedTuple):
    """How many usable trips begin in each minute that has any, and their mean number of fixes."""

    start_s: np.ndarray
    trips: np.ndarray
    fixes_per_trip: float

    def between(self, since: datetime | None, until: datetime | None) -> int:
        since_s = since.timestamp() - 59 if since else -np.inf
        until_s = until.timestamp() if until else np.inf
        return int(self.trips[(self.start_s >= since_s) & (self.start_s < until_s)].sum())


class Tallies(NamedTuple):
    habits: Counts
    load: Counts


def usable(trips: Trips) -> Trips:
    """Those with a fare that drove from one link to another."""
    turned = np.bincount(trips.link_trip[trips.turn_steps], minlength=len(trips)) > 0
    return trips.take(trips.has_fare & turned)


def day_groups(run: Run, days: list[int]) -> list[list[int]]:
    tasks = min(len(days), 2 * run.slots)
    return [days[at::tasks] for at in range(tasks)]


def take_census(run: Run, lake: Lake) -> Census:
    groups = run.map(partial(_census, lake), day_groups(run, lake.shards(TRIPS)), "Surveying trips")
    days = [day for group in groups for day in group if len(day.trips)]
    if (total := sum(day.trips.sum() for day in days)) < FEWEST_TRIPS:
        raise InputError(
            f"Only {total} trips with a fare have matched the map, and training needs "
            f"{FEWEST_TRIPS}. Ingest more, and check that the map covers them."
        )
    start_s, trips = (np.concatenate([day[column] for day in days]) for column in (0, 1))
    order, fixes = np.argsort(start_s), sum(day.fixes_per_trip * day.trips.sum() for day in days)
    return Census(start_s[order], trips[order], fixes / total)


def _census(lake: Lake, days: list[int]) -> list[Census]:
    found = []
    for day in days:
        trips = usable(stored_trips(lake, [day]))
        minutes, count = np.unique(trips.start_s // 60, return_counts=True)
        found.append(Census(60 * minutes, count, len(trips.fix_trip) / max(len(trips), 1)))
    return found


def choose_split(lake: Lake, census: Census, request: TrainRequest) -> tuple[TimeSplit, list[str]]:
    """By time. If a few stray times leave a default period nearly empty, by the number of trips."""
    span = lake.span()
    assert span is not None
    split = split_by_time(span[0], span[1] + timedelta(seconds=1), request)
    edges = [None, split.validate_from, split.until, *([] if request.until else [None])]
    thinnest = min(census.between(*period) for period in pairwise(edges))
    if request.validate_from or thinnest >= THIN_SHARE * census.between(None, request.until):
        return split, []
    seen = (
        np.cumsum(census.trips)
        / census.between(None, request.until)
        * (0.9 if request.until else 1)
    )
    bounds = census.start_s[np.searchsorted(seen, [0.8, 0.9]).clip(max=len(seen) - 1)]
    validate_from, until = (datetime.fromtimestamp(bound, UTC) for bound in bounds)
    note = "The trips are spread unevenly over the stored time, so they were split by number."
    return TimeSplit(validate_from, request.until or until), [note]


def count_until(run: Run, lake: Lake, zone: str, until_s: float) -> Tallies:
    """Count the trips that had ended by then, each day apart, and add the days up in a tree."""
    groups = day_groups(run, shards_between(lake, until_s=until_s))
    if not groups:
        return _add([])
    days = run.context.parallelize(groups, len(groups))
    with run.stage("Counting trips"):
        return days.map(partial(_count_days, lake, zone, until_s)).treeReduce(
            lambda *two: _add(two)
        )


def _count_days(lake: Lake, zone: str, until_s: float, days: list[int]) -> Tallies:
    roads, total = stored_matcher(lake).roads, _add([])
    for day in days:
        trips = stored_trips(lake, [day], pc.field("end_s") < until_s)
        counted = Tallies(count_trips(usable(trips), roads, zone), count_load(trips, roads, zone))
        total = _add([total, counted])
    return total


def _add(parts: Iterable[Tallies]) -> Tallies:
    parts = list(parts)
    return Tallies(*(Counts.total(part[column] for part in parts) for column in (0, 1)))


def sample_between(run: Run, lake: Lake, since_s: float, until_s: float, share: float) -> Trips:
    """About this share of the usable trips that lie wholly in that time, oldest first."""
    groups = day_groups(run, shards_between(lake, since_s, until_s))
    work = partial(_sample_days, lake, since_s, until_s, share)
    trips = join_trips(run.map(work, groups, "Sampling trips"))
    return trips.take(np.lexsort([trips.fingerprint, trips.start_s]))


def _sample_days(
    lake: Lake, since_s: float, until_s: float, share: float, days: list[int]
) -> Trips:
    def samples() -> Iterator[Trips]:
        within = (pc.field("start_s") >= since_s) & (pc.field("end_s") < until_s)
        for day in days:
            trips = usable(stored_trips(lake, [day], within))
            yield trips.take(trips.fingerprint / 2**64 < share)

    return join_trips(samples())
