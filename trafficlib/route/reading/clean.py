"""From fixes sorted by taxi, trip and time to clean trips, as small named rules."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import owners, run_starts
from trafficlib.files.block import set_aside
from trafficlib.files.merge import REPEAT
from trafficlib.task import Rows
from trafficlib.units import DAY_S

EARTH_RADIUS_M = 6_371_000
TOP_SPEED_MPS = 55.0
JUMP_GRACE_M = 150.0  # what noise alone can add between two fixes
LONGEST_STRAY = 3  # fixes; a longer stay is taken for real
LONGEST_OVERNIGHT_S = 6 * 3600
ORDER = [(name, "ascending") for name in ("taxi_id", "trip_id", "time")]
COLUMNS = ["trip_id", "taxi_id", "occupied", "time", "lon", "lat", "cut_from_trace"]


class Fixes(NamedTuple):
    track: np.ndarray
    time_s: np.ndarray
    lon: np.ndarray  # radians
    lat: np.ndarray

    def is_jump(self, before: np.ndarray | slice, after: np.ndarray | slice) -> np.ndarray:
        turned = (self.lon[after] - self.lon[before] + np.pi) % (2 * np.pi) - np.pi
        angle = np.hypot(turned * np.cos(self.lat[before]), self.lat[after] - self.lat[before])
        reach_m = TOP_SPEED_MPS * (self.time_s[after] - self.time_s[before]) + JUMP_GRACE_M
        return EARTH_RADIUS_M * angle > reach_m


def clean_fixes(rows: pa.Table, gap_s: float) -> Rows:
    aside = []

    def drop(unwanted: np.ndarray, reason: str) -> pa.Table:
        if not unwanted.any():
            return rows
        aside.append(set_aside(rows.filter(unwanted), reason))
        return rows.filter(~unwanted)

    rows = drop(is_null_island(rows), "a fix at 0,0")
    rows = drop(is_renamed_copy(rows), REPEAT)
    rows = drop(is_stray(rows, gap_s), "an impossible jump")
    is_mixed = 0 < rows["trip_id"].null_count < len(rows)
    rows = name_trips(rows, gap_s)
    if is_mixed:  # our own clean table may have come back beside the trace that it was cut from
        rows = rows.sort_by([*ORDER, ("source", "ascending")])
        starts = run_starts(codes(rows["taxi_id"]), codes(rows["trip_id"]), seconds(rows))
        rows = drop(~np.isin(np.arange(len(rows)), starts), REPEAT)
    return Rows(
        rows.select([*COLUMNS, "source", "line"]), pa.concat_tables(aside) if aside else None
    )


def is_null_island(rows: pa.Table) -> np.ndarray:
    """Receivers report 0,0 while they have no position."""
    return (np.abs(rows["lon"].to_numpy()) < 1e-3) & (np.abs(rows["lat"].to_numpy()) < 1e-3)


def is_renamed_copy(rows: pa.Table) -> np.ndarray:
    """A file that names its taxi is a copy if most of its fixes are those of an earlier one."""
    if rows["named_by_file"].null_count == len(rows):
        return np.zeros(len(rows), bool)
    named = np.flatnonzero(rows["named_by_file"].fill_null(False).to_numpy())
    source, time_s = rows["source"].to_numpy()[named], seconds(rows)[named]
    place = rows["lon"].to_numpy()[named] + 1000 * np.pi * rows["lat"].to_numpy()[named]
    order = np.lexsort([source, time_s + place])
    repeats = np.zeros(len(named), bool)
    repeats[order[1:]] = (np.diff(time_s[order]) == 0) & (np.diff(place[order]) == 0)
    copies = np.zeros(len(rows), bool)
    copies[named] = repeats & (2 * np.bincount(source, repeats) > np.bincount(source))[source]
    return copies


def is_stray(rows: pa.Table, gap_s: float) -> np.ndarray:
    """Short stays that a track could reach and leave only at an impossible speed.

    A jump that the track never returns from is kept: matching splits the trip there.
    """
    time_s = seconds(rows)
    names = codes(rows["taxi_id"]), codes(rows["trip_id"])
    track = owners(run_starts(*names, _spells(time_s, gap_s)))
    fixes = Fixes(track, time_s, *(np.radians(rows[name].to_numpy()) for name in ("lon", "lat")))
    jumps = fixes.is_jump(slice(None, -1), slice(1, None)) & (np.diff(track) == 0)
    suspects = np.flatnonzero(np.isin(track, track[1:][jumps]))
    stray = np.zeros(len(rows), bool)
    # Single fixes go first, or the good ones between two of them would look like a stay.
    for longest in range(1, LONGEST_STRAY + 1) if len(suspects) else ():
        left = suspects[~stray[suspects]]
        stray[left] = _short_stays(Fixes(*(column[left] for column in fixes)), longest)
    return stray


def _short_stays(fixes: Fixes, longest: int) -> np.ndarray:
    jumps = np.append(False, fixes.is_jump(slice(None, -1), slice(1, None)))[: len(fixes.track)]
    starts = run_starts(fixes.track, np.cumsum(jumps))
    first, end, size = starts[:-1], starts[1:], np.diff(starts)
    size_before, size_after = np.roll(size, 1), np.roll(size, -1)
    has_before = np.diff(fixes.track[first], prepend=-1) == 0
    has_after = np.diff(fixes.track[first], append=-1) == 0
    returns = ~fixes.is_jump(first - 1, np.minimum(end, len(jumps) - 1))
    stray = np.select(
        [has_before & has_after, has_before, has_after],
        [
            returns & (size <= longest) & (size <= size_before + size_after),
            (size == 1) & (size_before > 1),
            (size == 1) & (size_after > 1),
        ],
        default=False,
    )
    return np.repeat(stray, size)


def name_trips(rows: pa.Table, gap_s: float) -> pa.Table:
    """Cut traces into trips named `taxi@start`. A trip that came with an id keeps it."""
    rows = rows.append_column("cut_from_trace", rows["trip_id"].is_null())
    if not rows["trip_id"].null_count:
        return rows
    starts = trip_starts(rows, gap_s)
    first = rows.take(starts[:-1])
    start_s = pa.array(np.floor(seconds(first)).astype(np.int64)).cast(pa.string())
    names = pc.coalesce(
        first["trip_id"], pc.binary_join_element_wise(first["taxi_id"], start_s, "@")
    )
    return rows.drop_columns("trip_id").append_column("trip_id", names.take(owners(starts)))


def trip_starts(rows: pa.Table, gap_s: float) -> np.ndarray:
    """Where the ids or the fare change, or the fixes pause; and lastly the number of rows.

    What has run for hours also ends at midnight UTC, so that no trip spans more than two shards.
    """
    time_s = seconds(rows)
    flags = [codes(rows[name]) for name in ("taxi_id", "trip_id", "occupied")]
    starts = run_starts(*flags, _spells(time_s, gap_s))
    day = time_s // DAY_S
    midnights = 1 + np.flatnonzero(np.diff(day))
    began_s = time_s[starts[np.searchsorted(starts, midnights, side="right") - 1]]
    return np.union1d(starts, midnights[day[midnights] * DAY_S - began_s > LONGEST_OVERNIGHT_S])


def _spells(time_s: np.ndarray, gap_s: float) -> np.ndarray:
    return np.cumsum(np.diff(time_s, prepend=0) > gap_s)


def seconds(rows: pa.Table) -> np.ndarray:
    return rows["time"].cast(pa.int64()).to_numpy() / 1e6


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers that are equal where the values are, nulls included."""
    return column.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()
