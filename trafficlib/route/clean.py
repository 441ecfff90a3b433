"""From fixes sorted by taxi, trip and time to clean trips, as small named rules."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.files.block import set_aside
from trafficlib.files.merge import REPEAT
from trafficlib.route.ragged import owners, run_starts
from trafficlib.task import Rows

DAY_S = 86_400
EARTH_RADIUS_M = 6_371_000
TOP_SPEED_MPS = 55.0
JUMP_GRACE_M = 150.0  # what noise alone can add between two fixes
LONGEST_STRAY = 3  # fixes; a longer stay is taken for real
LONGEST_OVERNIGHT_S = 6 * 3600
ORDER = [(name, "ascending") for name in ("taxi_id", "trip_id", "time")]
COLUMNS = ["trip_id", "taxi_id", "occupied", "time", "lon", "lat", "cut_from_trace"]


def clean_fixes(rows: pa.Table, gap_s: float) -> Rows:
    aside = []

    def drop(unwanted: np.ndarray, reason: str) -> pa.Table:
        aside.append(set_aside(rows.filter(unwanted), reason))
        return rows.filter(~unwanted) if unwanted.any() else rows

    rows = drop(is_null_island(rows), "a fix at 0,0")
    rows = drop(is_renamed_copy(rows), REPEAT)
    rows = drop(is_stray(rows, gap_s), "an impossible jump")
    is_mixed = 0 < rows["trip_id"].null_count < len(rows)
    rows = name_trips(rows, gap_s)
    if is_mixed:  # our own clean table may have come back beside the trace that it was cut from
        rows = rows.sort_by([*ORDER, ("source", "ascending")])
        starts = run_starts(codes(rows["taxi_id"]), codes(rows["trip_id"]), seconds(rows))
        rows = drop(~np.isin(np.arange(len(rows)), starts), REPEAT)
    return Rows(rows.select([*COLUMNS, "source", "line"]), pa.concat_tables(aside))


def is_null_island(rows: pa.Table) -> np.ndarray:
    """Receivers report 0,0 while they have no position."""
    return (np.abs(rows["lon"].to_numpy()) < 1e-3) & (np.abs(rows["lat"].to_numpy()) < 1e-3)


def is_renamed_copy(rows: pa.Table) -> np.ndarray:
    """A file that names its taxi is a copy if most of its fixes are those of an earlier one."""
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
    lon, lat = np.radians(rows["lon"].to_numpy()), np.radians(rows["lat"].to_numpy())
    time_s = seconds(rows)

    def is_jump(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        east = ((lon[after] - lon[before] + np.pi) % (2 * np.pi) - np.pi) * np.cos(lat[before])
        distance_m = EARTH_RADIUS_M * np.hypot(east, lat[after] - lat[before])
        return distance_m > TOP_SPEED_MPS * (time_s[after] - time_s[before]) + JUMP_GRACE_M

    fix = np.arange(len(rows))
    track = owners(
        run_starts(codes(rows["taxi_id"]), codes(rows["trip_id"]), _spells(time_s, gap_s))
    )
    starts = run_starts(track, np.cumsum(is_jump(np.maximum(fix - 1, 0), fix)))
    first, end, size = starts[:-1], starts[1:], np.diff(starts)
    size_before, size_after = np.append(0, size[:-1]), np.append(size[1:], 0)
    has_before = np.diff(track[first], prepend=-1) == 0
    has_after = np.diff(track[first], append=-1) == 0
    returns = ~is_jump(first - 1, np.minimum(end, len(rows) - 1))
    stray = np.select(
        [has_before & has_after, has_before, has_after],
        [returns & (size <= size_before + size_after), size < size_before, size < size_after],
        default=False,
    )
    return np.repeat(stray & (size <= np.where(has_before & has_after, LONGEST_STRAY, 1)), size)


def name_trips(rows: pa.Table, gap_s: float) -> pa.Table:
    """Cut traces into trips named `taxi@start`. A trip that came with an id keeps it."""
    starts = trip_starts(rows, gap_s)
    first = rows.take(starts[:-1])
    start_s = pa.array(np.floor(seconds(first)).astype(np.int64)).cast(pa.string())
    names = pc.coalesce(
        first["trip_id"], pc.binary_join_element_wise(first["taxi_id"], start_s, "@")
    )
    rows = rows.append_column("cut_from_trace", rows["trip_id"].is_null())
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
