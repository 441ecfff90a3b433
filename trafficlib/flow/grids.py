"""Each stored day once more, as one row a station, which is how the models read it.

A group's stations lie scattered among a district's, so reading them from the clean table would
cost as much as reading the whole district, and that for every group.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.flow.inputs.history import COLUMNS, History
from trafficlib.flow.schema import DAY, steps_of, time_of

if TYPE_CHECKING:
    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Draft, Lake
    from trafficlib.store.manifest import Part

GRIDS = "grids"
LAYOUT = {"compression": "none", "row_group_size": 512, "write_statistics": ["station"]}


def update_grids(run: Run, draft: Draft, changed: list[int]) -> None:
    """Of the days that changed, and of any that a lake of format 1 brought without one."""
    days = sorted({*changed, *(draft.parts().keys() ^ draft.parts(GRIDS).keys())})
    parts = run.map_many(partial(_write_grid, draft), days, "Laying out the days")
    for day, part in zip(days, parts, strict=True):
        draft.put(GRIDS, day, part)


def read_history(lake: Lake, stations: Sequence[str], steps: range) -> History:
    history, names = History.blank(stations, steps), pa.array(stations, pa.string())
    # Rows are sorted by station, and a district's ids are a range, so this skips other districts.
    near = (pc.field("station") >= min(stations)) & (pc.field("station") <= max(stations))
    for day in days_of(lake, steps):
        grid = _grid(lake, day, where=near)
        position = pc.index_in(grid["station"], names)
        grid, position = grid.filter(position.is_valid()), position.drop_null().to_numpy()
        first, stop = max(steps.start, day * DAY), min(steps.stop, (day + 1) * DAY)
        for name, values in _unpacked(grid).items():
            rows = history.column(name)[first - steps.start : stop - steps.start]
            rows[:, position] = values[first - day * DAY : stop - day * DAY]
    return history


def read_day(lake: Lake, day: int) -> History:
    """Of all the stations that have a row on that day."""
    grid = _grid(lake, day)
    return History(grid["station"].to_pylist(), _steps(day), _unpacked(grid))


def last_steps(lake: Lake, day: int) -> dict[str, int]:
    """Of each station's rows on that day, with a flow or without."""
    grid = _grid(lake, day, columns=["station", "last_step"])
    return dict(zip(grid["station"].to_pylist(), grid["last_step"].to_pylist(), strict=True))


def days_of(lake: Lake, steps: range) -> list[int]:
    return lake.shards(since=time_of(steps.start), until=time_of(steps.stop))


def _steps(day: int) -> range:
    return range(day * DAY, (day + 1) * DAY)


def _grid(
    lake: Lake, day: int, *, columns: list[str] | None = None, where: pc.Expression | None = None
) -> pa.Table:
    """`columns` and `where` only save time."""
    if day in lake.parts(GRIDS):
        return lake.read(GRIDS, [day], columns=columns, where=where)
    return _grid_from_clean_rows(lake, day)


def _write_grid(draft: Draft, day: int) -> Part | None:
    if day not in draft.parts():
        return None
    return draft.write(GRIDS, day, _grid_from_clean_rows(draft, day), **LAYOUT)


def _grid_from_clean_rows(lake: Lake, day: int) -> pa.Table:
    rows = lake.read(shards=[day], columns=["station", "time", *COLUMNS])
    last = rows.group_by("station").aggregate([("time", "max")]).sort_by("station")
    history = History.blank(last["station"].to_pylist(), _steps(day))
    history.add(rows)
    cells = {name: _packed(values) for name, values in history.columns.items()}
    return pa.table({"station": last["station"], "last_step": steps_of(last["time_max"])} | cells)


def _packed(values: np.ndarray) -> pa.Array:
    """(step, station) as a cell of bytes for each station, which Parquet need not decode."""
    kind = pa.binary(DAY * values.itemsize)
    return pa.Array.from_buffers(kind, values.shape[1], [None, pa.py_buffer(values.T.tobytes())])


def _unpacked(grid: pa.Table) -> dict[str, np.ndarray]:
    columns = {}
    for name in filter(grid.column_names.__contains__, COLUMNS):
        cells = grid[name].combine_chunks()
        values: np.ndarray = np.frombuffer(cells.buffers()[1] or b"", COLUMNS[name]).reshape(
            -1, DAY
        )
        columns[name] = values[cells.offset : cells.offset + len(cells)].T
    return columns
