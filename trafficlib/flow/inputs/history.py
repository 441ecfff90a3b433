"""Stations' values side by side on an unbroken grid of time, with NaN where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.flow.schema import LANE_FLOWS, steps_of, time_of
from trafficlib.store.lake import Lake

# What else a file may say about an interval. Half precision is ample for these.
DETAILS = ("speed_mps", "occupancy", "observed_share", "lanes", LANE_FLOWS[0])
COLUMNS = ("flow_veh", *DETAILS)


@dataclass(frozen=True)
class History:
    stations: list[str]
    steps: range
    columns: dict[str, np.ndarray]  # each (step, station); a detail that no row has is left out

    @classmethod
    def blank(cls, stations: Sequence[str], steps: range) -> "History":
        flow = np.full((len(steps), len(stations)), np.nan, np.float32)
        return cls(list(stations), steps, {"flow_veh": flow})

    @classmethod
    def read(cls, lake: Lake, stations: Sequence[str], steps: range) -> "History":
        history = cls.blank(stations, steps)
        # Shards are sorted by station, so a range of names skips most of each file.
        near = (pc.field("station") >= min(stations)) & (pc.field("station") <= max(stations))
        for shard in shards_of(lake, steps):
            history.add(
                lake.read(shards=[shard], columns=["station", "time", *COLUMNS], where=near)
            )
        return history

    @property
    def flow(self) -> np.ndarray:
        return self.columns["flow_veh"]

    def add(self, rows: pa.Table) -> None:
        """Write in those of the clean rows that lie on the grid, over what is there."""
        row = steps_of(rows["time"]) - self.steps.start
        column = pc.index_in(rows["station"], pa.array(self.stations)).fill_null(-1).to_numpy()
        on_grid = (row >= 0) & (row < len(self.steps)) & (column >= 0)
        cell = row * len(self.stations) + column
        for name in COLUMNS:
            if name not in rows.column_names or rows[name].null_count == len(rows):
                continue
            if name not in self.columns:
                self.columns[name] = np.full(self.flow.shape, np.nan, np.float16)
            values = rows[name].to_numpy()
            given = on_grid & ~np.isnan(values)
            with np.errstate(over="ignore"):  # only a lane's flow far beyond the plausible
                self.columns[name].put(cell[given], values[given])

    def of(self, stations: Sequence[str]) -> "History":
        position = {station: at for at, station in enumerate(self.stations)}
        chosen = [position[station] for station in stations]
        columns = {name: values.take(chosen, axis=1) for name, values in self.columns.items()}
        return History(list(stations), self.steps, columns)

    def measured(self, min_observed_share: float) -> np.ndarray:
        """Where enough was observed. A file that does not say is taken at its word."""
        if "observed_share" not in self.columns:
            return np.ones(self.flow.shape, bool)
        return ~(self.columns["observed_share"] < np.float16(min_observed_share))


def shards_of(lake: Lake, steps: range) -> list[int]:
    return lake.shards(since=time_of(steps.start), until=time_of(steps.stop))
