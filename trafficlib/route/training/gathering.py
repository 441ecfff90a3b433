"""Spark's passes over the stored trips: where to split them, and capped samples."""

from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.route.matching.stored import TRIPS, shards_between, stored_trips
from trafficlib.route.matching.trips import Trips, join_trips
from trafficlib.runtime.run import Run
from trafficlib.scoring.splits import TEST_SHARE, VALIDATION_SHARE, TimeSplit, split_by_time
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


def usable(trips: Trips) -> Trips:
    """Those with a fare that drove from one link to another."""
    turned = np.bincount(trips.link_trip[trips.turn_steps], minlength=len(trips)) > 0
    return trips.take(trips.has_fare & turned)


def take_census(run: Run, lake: Lake) -> Census:
    surveyed = run.map_many(partial(_census, lake), lake.shards(TRIPS), "Surveying trips")
    days = [day for day in surveyed if len(day.trips)]
    if (total := sum(day.trips.sum() for day in days)) < FEWEST_TRIPS:
        raise InputError(
            f"Only {total} trips with a fare have matched the map, and training needs "
            f"{FEWEST_TRIPS}. Ingest more, and check that the map covers them."
        )
    start_s, trips = (np.concatenate([day[column] for day in days]) for column in (0, 1))
    order, fixes = np.argsort(start_s), sum(day.fixes_per_trip * day.trips.sum() for day in days)
    return Census(start_s[order], trips[order], fixes / total)


def _census(lake: Lake, day: int) -> Census:
    trips = usable(stored_trips(lake, [day]))
    minutes, count = np.unique(trips.start_s // 60, return_counts=True)
    return Census(60 * minutes, count, len(trips.fix_trip) / max(len(trips), 1))


def choose_split(lake: Lake, census: Census, request: TrainRequest) -> tuple[TimeSplit, list[str]]:
    """By time. If a few stray times leave a default period nearly empty, by the number of trips."""
    span = lake.span()
    assert span is not None
    split = split_by_time(span[0], span[1] + timedelta(seconds=1), request)
    edges = [None, split.validate_from, split.until, *([] if request.until else [None])]
    thinnest = min(census.between(*period) for period in pairwise(edges))
    if request.validate_from or thinnest >= THIN_SHARE * census.between(None, request.until):
        return split, []
    shares = np.array([1 - VALIDATION_SHARE, 1]) * (1 if request.until else 1 - TEST_SHARE)
    seen = np.cumsum(census.trips) / census.between(None, request.until)
    bounds = census.start_s[np.searchsorted(seen, shares).clip(max=len(seen) - 1)]
    validate_from, until = (datetime.fromtimestamp(bound, UTC) for bound in bounds)
    note = "The trips are spread unevenly over the stored time, so they were split by number."
    return TimeSplit(validate_from, request.until or until), [note]


def sample_between(run: Run, lake: Lake, since_s: float, until_s: float, share: float) -> Trips:
    """About this share of the usable trips that lie wholly in that time, oldest first."""
    work = partial(_sample, lake, since_s, until_s, share)
    trips = join_trips(run.map_many(work, shards_between(lake, since_s, until_s), "Sampling trips"))
    return trips.take(np.lexsort([trips.fingerprint, trips.start_s]))


def _sample(lake: Lake, since_s: float, until_s: float, share: float, day: int) -> Trips:
    within = (pc.field("start_s") >= since_s) & (pc.field("end_s") < until_s)
    trips = usable(stored_trips(lake, [day], within))
    return trips.take(trips.fingerprint / 2**64 < share)
