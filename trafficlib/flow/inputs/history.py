"""Stations' values side by side on an unbroken grid of time, with NaN where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.flow.schema import LANE_FLOWS, steps_of

# What else a file may say about an interval. Half precision is ample for these.
DETAILS = ("speed_mps", "occupancy", "observed_share", "lanes", LANE_FLOWS[0])
COLUMNS: dict[str, type] = {"flow_veh": np.float32} | dict.fromkeys(DETAILS, np.float16)


@dataclass(frozen=True)
class History:
    stations: list[str]
    steps: range
    columns: dict[str, np.ndarray]  # each (step, station); a detail that no row has is left out

    @classmethod
    def blank(cls, stations: Sequence[str], steps: range) -> "History":
        flow = np.full((len(steps), len(stations)), np.nan, np.float32)
        return cls(list(stations), steps, {"flow_veh": flow})

    @property
    def flow(self) -> np.ndarray:
        return self.columns["flow_veh"]

    def column(self, name: str) -> np.ndarray:
        """To write into: blank, if the history has none of that detail yet."""
        if name not in self.columns:
            self.columns[name] = np.full(self.flow.shape, np.nan, COLUMNS[name])
        return self.columns[name]

    def add(self, rows: pa.Table) -> None:
        """Write in those of the clean rows that lie on the grid, over what is there."""
        row = steps_of(rows["time"]) - self.steps.start
        column = pc.index_in(rows["station"], pa.array(self.stations)).fill_null(-1).to_numpy()
        on_grid = (row >= 0) & (row < len(self.steps)) & (column >= 0)
        cell = row * len(self.stations) + column
        for name in COLUMNS:
            if name not in rows.column_names or rows[name].null_count == len(rows):
                continue
            values = rows[name].to_numpy()
            given = on_grid & ~np.isnan(values)
            with np.errstate(over="ignore"):  # only a lane's flow far beyond the plausible
                self.column(name).put(cell[given], values[given])

    def measured(self, min_observed_share: float) -> np.ndarray:
        """Where enough was observed. A file that does not say is taken at its word."""
        if "observed_share" not in self.columns:
            return np.ones(self.flow.shape, bool)
        return ~(self.columns["observed_share"] < np.float16(min_observed_share))
