"""Trips as one row each, with their fixes and the links they drove."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import batches, owners, spans, text_keys
from trafficlib.route.counts import mix
from trafficlib.route.matching.matcher import BREAK, Matcher, Tracks
from trafficlib.route.network.roads import Roads
from trafficlib.route.reading.clean import seconds

MATCH_BATCH_FIXES = 100_000
TRIP_SCHEMA = pa.schema(
    {
        "trip_id": pa.string(),
        "taxi_id": pa.string(),
        "occupied": pa.bool_(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "time_s": pa.list_(pa.float64()),
        "x_m": pa.list_(pa.float32()),
        "y_m": pa.list_(pa.float32()),
        "links": pa.list_(pa.int32()),
        "fix_step": pa.list_(pa.int32()),
        "fix_offset_m": pa.list_(pa.float32()),
        "fix_gap_m": pa.list_(pa.float32()),
        "fix_outcome": pa.list_(pa.int8()),
    }
)
NAMES = TRIP_SCHEMA.names[:3]


@dataclass(frozen=True, eq=False)
class Trips:
    """NumPy views of a table in `TRIP_SCHEMA`, or of its first columns before matching."""

    table: pa.Table

    def __len__(self) -> int:
        return self.table.num_rows

    def __reduce__(self) -> tuple[type, tuple[pa.Table]]:
        return Trips, (self.table,)

    def take(self, which: np.ndarray) -> "Trips":
        """By index or by mask."""
        return Trips(self.table.filter(which) if which.dtype == bool else self.table.take(which))

    def flat(self, column: str) -> np.ndarray:
        return pc.list_flatten(self.table[column]).to_numpy()

    def starts(self, column: str) -> np.ndarray:
        return np.r_[0, np.cumsum(pc.list_value_length(self.table[column]).to_numpy(), dtype=int)]

    @cached_property
    def tracks(self) -> Tracks:
        xy = np.column_stack([self.flat("x_m"), self.flat("y_m")]).astype(float)
        return Tracks(self.starts("time_s"), xy, self.flat("time_s").copy())

    @cached_property
    def start_s(self) -> np.ndarray:
        return self.table["start_s"].to_numpy()

    @cached_property
    def end_s(self) -> np.ndarray:
        return self.table["end_s"].to_numpy()

    @cached_property
    def has_fare(self) -> np.ndarray:
        """True also where the data has no such flag."""
        return self.table["occupied"].fill_null(True).to_numpy()

    @cached_property
    def taxi(self) -> np.ndarray:
        """A number for each trip's taxi; 0 where it is unknown."""
        return text_keys(self.table["taxi_id"])

    @cached_property
    def fingerprint(self) -> np.ndarray:
        """Equal for trips with the same names and fixes, and so with the same match."""
        first_fix, xy, time_s = self.tracks
        fixes = mix(mix(mix(0, time_s.view(np.int64)), xy[:, 0].view(np.int64)), xy[:, 1].view(int))
        key = mix(np.add.reduceat(fixes, first_fix[:-1]), self.taxi)
        return mix(mix(key, text_keys(self.table["trip_id"])), self.has_fare)

    @cached_property
    def links(self) -> np.ndarray:
        return self.flat("links")

    @cached_property
    def first_link(self) -> np.ndarray:
        return self.starts("links")

    @cached_property
    def link_trip(self) -> np.ndarray:
        return owners(self.first_link)

    @cached_property
    def fix_trip(self) -> np.ndarray:
        return owners(self.tracks.first_fix)

    @cached_property
    def fix_step(self) -> np.ndarray:
        """Each fix's index into `links`, or -1 if it did not match."""
        step = self.flat("fix_step")
        return np.where(step >= 0, step + self.first_link[self.fix_trip], -1)

    @cached_property
    def is_whole(self) -> np.ndarray:
        """Did the trip match in one piece, from its first fix to its last?"""
        pieces = np.bincount(self.link_trip[self.links == BREAK], minlength=len(self))
        first_fix, matched = self.tracks.first_fix, self.fix_step >= 0
        return (pieces == 1) & matched[first_fix[:-1]] & matched[first_fix[1:] - 1]

    def history(self, steps: np.ndarray, length: int) -> np.ndarray:
        """For each index into `links`, the `length` links that end there, back to a break."""
        links = self.links[np.maximum(steps[:, None] + np.arange(1 - length, 1), -1)]
        broken = np.logical_or.accumulate(links[:, ::-1] == BREAK, axis=1)[:, ::-1]
        links[broken] = BREAK
        return links

    @cached_property
    def turn_steps(self) -> np.ndarray:
        """The indices into `links` after which the drive goes on."""
        return np.flatnonzero((self.links[:-1] != BREAK) & (self.links[1:] != BREAK))

    def cut(self, trips: np.ndarray, end_fix: np.ndarray) -> "Trips":
        """The given trips as they were known before fix `end_fix`, not yet matched."""
        tracks = self.tracks.cut(self.tracks.first_fix[trips], end_fix)
        return _unmatched(self.table.select(NAMES).take(trips), tracks)

    def until(self, time_s: float) -> "Trips":
        """The trips begun by then as they were known then, not yet matched."""
        known = np.bincount(self.fix_trip[self.tracks.time_s <= time_s], minlength=len(self))
        begun = np.flatnonzero(known)
        return self.cut(begun, self.tracks.first_fix[begun] + known[begun])

    def moved_to(self, xy: np.ndarray) -> "Trips":
        """With other positions for the fixes, not yet matched."""
        return _unmatched(self.table.select(NAMES), self.tracks._replace(xy=xy))


def join_trips(parts: Iterable[Trips]) -> Trips:
    return Trips(pa.concat_tables([TRIP_SCHEMA.empty_table(), *(part.table for part in parts)]))


def trips_from_fixes(fixes: pa.Table, roads: Roads, first_fix: np.ndarray) -> Trips:
    """Group clean rows, at the bounds that `clean.trip_starts` finds."""
    xy = roads.to_metres(fixes["lon"].to_numpy(), fixes["lat"].to_numpy())
    names = fixes.select(NAMES).take(first_fix[:-1])
    return _unmatched(names, Tracks(first_fix, np.clip(xy, -1e8, 1e8), seconds(fixes)))


def _unmatched(names: pa.Table, tracks: Tracks) -> Trips:
    first_fix, xy, time_s = tracks
    lists = [_lists(first_fix, values) for values in (time_s, *xy.T.astype(np.float32))]
    columns = [*names.columns, time_s[first_fix[:-1]], time_s[first_fix[1:] - 1], *lists]
    return Trips(pa.table(columns, schema=pa.schema(list(TRIP_SCHEMA)[: len(columns)])))


def match_trips(trips: Trips, matcher: Matcher) -> Trips:
    parts = []
    for first, end in pairwise(batches(trips.starts("time_s"), MATCH_BATCH_FIXES)):
        batch = Trips(trips.table.slice(first, end - first))
        first_link, links, *by_fix = matcher.match(batch.tracks)
        lists = [_lists(batch.tracks.first_fix, values) for values in by_fix]
        columns = [*batch.table.columns, _lists(first_link, links), *lists]
        parts.append(Trips(pa.table(columns, schema=TRIP_SCHEMA)))
    return join_trips(parts)


def junctions_ahead(trips: Trips, roads: Roads, steps: np.ndarray, count: int) -> np.ndarray:
    """From each index into `links`, the next `count` junctions driven to; -1 after the last."""
    is_break = trips.links == BREAK
    arrivals = np.flatnonzero(roads.link_ends_in_junction[trips.links] & ~is_break)
    breaks = np.flatnonzero(is_break)
    first = np.searchsorted(arrivals, steps)
    end = np.searchsorted(arrivals, breaks[np.searchsorted(breaks, steps)])
    row, arrival = spans(first, np.minimum(end, first + count))
    junctions = np.full((len(steps), count), -1)
    junctions[row, arrival - first[row]] = roads.link_head[trips.links[arrivals[arrival]]]
    return junctions


def _lists(starts: np.ndarray, values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(starts.astype(np.int32), values)
