"""Counting all stored trips in Spark. Days are counted apart, and shuffled by range of key."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from trafficlib.route.counts import Counts
from trafficlib.route.matching.stored import shards_between, stored_matcher, stored_trips
from trafficlib.route.models.habits import count_trips
from trafficlib.route.traffic.load import count_load
from trafficlib.route.training.gathering import usable
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake

MOST_HABITS = 12_000_000  # keys in a model; beyond this, the rarest are left out
FIXES_PER_RANGE = 2_000_000
HIGHEST_FLOOR = 10_000


class Tallies(NamedTuple):
    habits: Counts
    load: Counts


def count_until(run: Run, lake: Lake, zone: str, until_s: float) -> Tallies:
    """Of the trips that had ended by then."""
    days = shards_between(lake, until_s=until_s)
    ranges = max(run.slots, lake.rows() // FIXES_PER_RANGE)
    totals = (
        run.context.parallelize(days, min(len(days), 4 * run.slots))
        .flatMap(partial(_count_day, lake, zone, until_s, ranges))
        .partitionBy(ranges, int)
        .mapPartitions(lambda pairs: [_total(tallies for _, tallies in pairs)])
        .cache()
    )
    try:
        with run.stage("Counting trips"):
            at_least = totals.map(_keys_counted_at_least).reduce(np.add)
            floor = 1 + int(np.sum(at_least[1:] > MOST_HABITS))
            kept = totals.map(lambda each: each._replace(habits=each.habits.at_least(floor)))
            return Tallies(*map(Counts.joined, zip(*kept.collect(), strict=True)))
    finally:
        totals.unpersist()


def _count_day(
    lake: Lake, zone: str, until_s: float, ranges: int, day: int
) -> Iterator[tuple[int, Tallies]]:
    roads = stored_matcher(lake).roads
    trips = stored_trips(lake, [day], pc.field("end_s") < until_s)
    habits, load = count_trips(usable(trips), roads, zone), count_load(trips, roads, zone)
    return enumerate(map(Tallies, habits.split(ranges), load.split(ranges)))


def _total(parts: Iterable[Tallies]) -> Tallies:
    parts = list(parts)
    return Tallies(*(Counts.total(part[column] for part in parts) for column in (0, 1)))


def _keys_counted_at_least(tallies: Tallies) -> np.ndarray:
    """How many habits were seen at least 0 times, once, twice and so on."""
    exactly = np.bincount(tallies.habits.counts.clip(max=HIGHEST_FLOOR), None, HIGHEST_FLOOR + 1)
    return exactly[::-1].cumsum()[::-1]
