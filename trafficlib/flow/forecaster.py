"""Forecasting from the end of the given rows, or of the lake."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import text_keys
from trafficlib.errors import InputError
from trafficlib.flow.grids import last_steps, read_history
from trafficlib.flow.inputs.features import inputs_at
from trafficlib.flow.inputs.scene import Readings, Scene
from trafficlib.flow.models.stored import Group, Models
from trafficlib.flow.output import NOTHING_KNOWN, STALE, forecast_table
from trafficlib.flow.schema import DAY, step_from, steps_of, time_of
from trafficlib.store.lake import Lake

NEW_STATION_SHARDS = 16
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
        if rows is None:  # a station that ended long before the lake did
            behind = pc.less(table["issued_at"], time_of(max(ends.values())))
            basis = pc.if_else(behind, STALE, table["basis"])
            table = table.set_column(table.column_names.index("basis"), "basis", basis)
        unknown = table["flow_veh"].is_null()
        return table.append_column("reason", pc.if_else(unknown, NOTHING_KNOWN, None))

    def shard_of(self, rows: pa.Table) -> pa.Array:
        """A group stays together, as its stations read each other. New stations read none."""
        groups = self.models.plan.groups
        number = {station: at for at, group in enumerate(groups) for station in group}
        coded = rows["station"].combine_chunks().dictionary_encode()
        others = len(groups) + text_keys(coded.dictionary) % NEW_STATION_SHARDS
        shards = map(number.get, coded.dictionary.to_pylist(), others.tolist())
        return pa.array(shards, pa.int64()).take(coded.indices)

    def _lake_ends(self, lake: Lake) -> dict[str, int]:
        """The lake's end, or a station's own if it ended further back than the model reads."""
        span = lake.span()
        if span is None:
            return {}
        end, days = step_from(span[1]), self.models.plan.reach.history_days + 1
        ends: dict[str, int] = {}
        for day in lake.shards()[-days - 1 :]:
            ends |= last_steps(lake, day)
        trained = {station: end for group in self.models.plan.groups for station in group}
        return trained | {
            name: own if end - own > days * DAY else end for name, own in ends.items()
        }

    def _forecast(
        self, ends: dict[str, int], rows: pa.Table | None, lake: Lake
    ) -> Iterator[pa.Table]:
        reach = self.models.plan.reach
        steps = reach.steps_behind(range(min(ends.values()), max(ends.values()) + 1))
        for group in self.models.groups_of(ends):
            history = read_history(lake, group.stations, steps)
            if rows is not None:
                history.add(rows.filter(pc.field("station").isin(group.stations)))
            own_ends = np.array([ends.get(station, -1) for station in group.stations])
            yield self._forecast_group(group, Readings(history, reach), own_ends)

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
