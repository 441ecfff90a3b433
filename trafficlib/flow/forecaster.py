"""Forecasting from the end of the given rows, or of the lake."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.flow.features import inputs_at
from trafficlib.flow.history import History, shards_of
from trafficlib.flow.models import Group, Models
from trafficlib.flow.output import NOTHING_KNOWN, forecast_table
from trafficlib.flow.scene import Readings, Scene
from trafficlib.flow.schema import DAY, step_from, steps_of
from trafficlib.store.lake import Lake

MAX_SPREAD_STEPS = 7 * DAY  # stations that end within this of each other share one reading


@dataclass(frozen=True)
class FlowForecaster:
    models: Models
    name: str

    def predict(self, rows: pa.Table | None, lake: Lake, *, steps: int, top: int) -> pa.Table:
        ends = self._lake_ends(lake) if rows is None else _ends_of(rows)
        if not ends:
            raise InputError("There is no flow to forecast from. Give files, or ingest some.")
        tables = [table for near in _by_week(ends) for table in self._forecast(near, rows, lake)]
        table = pa.concat_tables(tables).sort_by("station")
        unknown = table["flow_veh"].is_null()
        return table.append_column("reason", pc.if_else(unknown, NOTHING_KNOWN, None))

    def _lake_ends(self, lake: Lake) -> dict[str, int]:
        """Every station that was trained, or has a row within the history that the model reads."""
        span = lake.span()
        if span is None:
            return {}
        end = step_from(span[1])
        recent = range(end - (self.models.plan.reach.history_days + 1) * DAY, end + 1)
        ends = {station: end for group in self.models.plan.groups for station in group}
        for shard in shards_of(lake, recent):
            names = lake.read_files([lake.parts()[shard].path], columns=["station"])["station"]
            ends |= dict.fromkeys(names.unique().to_pylist(), end)
        return ends

    def _forecast(
        self, ends: dict[str, int], rows: pa.Table | None, lake: Lake
    ) -> Iterator[pa.Table]:
        reach = self.models.plan.reach
        groups = self.models.groups_of(ends)
        stations = [station for group in groups for station in group.stations]
        steps = reach.steps_behind(range(min(ends.values()), max(ends.values()) + 1))
        history = History.read(lake, stations, steps)
        if rows is not None:
            history.add(rows)
        for group in groups:
            own_ends = np.array([ends.get(station, -1) for station in group.stations])
            yield self._forecast_group(group, Readings(history.of(group.stations), reach), own_ends)

    def _forecast_group(self, group: Group, readings: Readings, ends: np.ndarray) -> pa.Table:
        moments = np.unique(ends[ends >= 0])
        scene = Scene(readings, range(moments[0], moments[-1] + 1))
        inputs = inputs_at(scene, moments, self.models.neighbours(group))
        flow = self.models.forecasts([self.name], inputs, group)[self.name]
        lower, upper = self.models.calibration(self.name).around(flow, inputs)
        columns = {"flow_veh": flow, "lower": lower, "upper": upper}
        return forecast_table(group, moments, inputs, moments[:, None] == ends, columns)


def _ends_of(rows: pa.Table) -> dict[str, int]:
    last = rows.group_by("station").aggregate([("time", "max")])
    return dict(zip(last["station"].to_pylist(), steps_of(last["time_max"]).tolist(), strict=True))


def _by_week(ends: dict[str, int]) -> Iterator[dict[str, int]]:
    while ends:
        limit = min(ends.values()) + MAX_SPREAD_STEPS
        yield {station: end for station, end in ends.items() if end <= limit}
        ends = {station: end for station, end in ends.items() if end > limit}
