"""From merged rows to tracks: spacing capped, short gaps filled, long gaps ending a track."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.accel.frames import FRAME_MS, OPEN_ROAD_M
from trafficlib.accel.reading import akima
from trafficlib.arrays import changes, latest, rows_since

LONGEST_FILLED_GAP = 9  # frames
CLOSEST_SPACING_M = 0.1
# The columns that vary smoothly, with the range that their filled values must stay in.
SMOOTH = {
    "speed_mps": (0, np.inf),
    "accel_mps2": (-np.inf, np.inf),
    "spacing_m": (CLOSEST_SPACING_M, OPEN_ROAD_M),
    "along_m": (-np.inf, np.inf),
    "across_m": (-np.inf, np.inf),
}
COLUMNS = (
    *("site", "recording", "vehicle_id", "frame", "time"),
    *("speed_mps", "accel_mps2", "spacing_m", "interpolated"),
    *("track", "along_m", "across_m", "lane", "leader_id", "recording_name", "vehicle_name"),
)


def clean_tracks(rows: pa.Table) -> pa.Table:
    """`rows` are sorted by recording, vehicle and frame. `track` counts from 1 in each vehicle."""
    recording, frames = rows["recording"].to_numpy(), rows["frame"].to_numpy()
    new_vehicle = changes(recording, rows["vehicle_id"].to_numpy())
    missing_before = np.diff(frames, prepend=frames[:1]) - 1
    new_track = new_vehicle | (missing_before > LONGEST_FILLED_GAP)
    track = new_track.cumsum()
    columns = {
        "site": _site_of_recording(rows["site"], recording),
        "spacing_m": _spacing(rows),
        "interpolated": rows["interpolated"].fill_null(False),
        "track": (track - track[latest(new_vehicle)] + 1).astype(np.int32),
    }
    table = pa.table({name: columns[name] if name in columns else rows[name] for name in COLUMNS})
    missing_after = np.roll(np.where(new_track, 0, missing_before), -1)
    return _filled(table, track, missing_after) if missing_after.any() else table


def _site_of_recording(sites: pa.ChunkedArray, recording: np.ndarray) -> pa.ChunkedArray:
    """A layout that names no site takes it from other rows of the same recording."""
    if sites.null_count in (0, len(sites)):
        return sites
    named = np.flatnonzero(sites.is_valid().to_numpy())
    nearest = named[np.searchsorted(recording[named], recording).clip(max=len(named) - 1)]
    borrowed = sites.take(pa.array(nearest, mask=recording[nearest] != recording))
    return pc.coalesce(sites, borrowed)


def _spacing(rows: pa.Table) -> pa.Array:
    """NGSIM writes zero when there is no leader, but sometimes also when it lost the spacing."""
    spacing_m, leader_id = rows["spacing_m"].to_numpy(), rows["leader_id"].to_numpy()
    alone = np.where(np.isnan(leader_id), spacing_m == 0, leader_id == 0)
    unmeasured = np.where(alone, OPEN_ROAD_M, np.nan)
    capped = np.where(spacing_m > 0, np.minimum(spacing_m, OPEN_ROAD_M), unmeasured)
    return pa.array(capped, from_pandas=True)


def _filled(table: pa.Table, track: np.ndarray, missing_after: np.ndarray) -> pa.Table:
    """Insert the missing frames. Each starts as a copy of the row before its gap."""
    frames = table["frame"].to_numpy()
    source = np.arange(len(table)).repeat(missing_after + 1)
    offset = rows_since(changes(source))
    new = offset > 0
    before, at = source[new], frames[source[new]] + offset[new]
    filled = table.take(source)
    columns = {name: filled[name] for name in COLUMNS}
    columns["frame"] = frames[source] + offset
    columns["time"] = pc.add(filled["time"], (offset * FRAME_MS).astype("timedelta64[ms]"))
    columns["interpolated"] = filled["interpolated"].to_numpy() | new
    for name, limits in SMOOTH.items():
        known, values = table[name].to_numpy(), filled[name].to_numpy().copy()
        values[new] = akima.fill(frames, known, track, before, at).clip(*limits)
        columns[name] = pa.array(values, from_pandas=True)
    # Where the lane or the leader changed within a gap, nothing says in which frame.
    following = np.minimum(source + 1, len(table) - 1)
    for name, cause in ("lane", "lane"), ("leader_id", "leader_id"), ("spacing_m", "leader_id"):
        changed = pc.not_equal(filled[cause], table[cause].take(following)).fill_null(False)
        columns[name] = pc.if_else(new & changed.to_numpy(), None, columns[name])
    return pa.table(columns)
