"""Replaying one piece of the test data in a Spark task, and what is counted on the way."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa

from trafficlib.flow.evaluation.scores import SUMS, error_sums
from trafficlib.flow.inputs.features import inputs_at
from trafficlib.flow.inputs.scene import NEVER, Readings, Scene
from trafficlib.flow.models.stored import Models
from trafficlib.flow.output import forecast_table
from trafficlib.flow.pieces import Piece, batches
from trafficlib.flow.schema import HORIZONS
from trafficlib.store.lake import Lake

EXAMPLE_HORIZON = 5  # 30 minutes


@dataclass
class Tally:
    stations: list[str]
    sums: dict[str, np.ndarray]  # by model: (sum, horizon, station)
    covered: np.ndarray  # by horizon
    weeks: np.ndarray  # (2, station): flows with one a week before, and those equal to it
    status: dict[date, np.ndarray]  # each station's health, by local day
    unscored: Counter[str] = field(default_factory=Counter)  # forecasts, by why
    # By station and step: the forecast, its bounds and the actual flow.
    examples: dict[str, dict[int, list[float]]] = field(default_factory=dict)
    table: pa.Table | None = None


@dataclass(frozen=True)
class Replayer:
    lake: Lake
    models: Models
    names: list[str]  # the first is the one being evaluated
    min_observed_share: float
    example_stations: frozenset[str]
    examples_from: int
    with_table: bool

    def __call__(self, piece: Piece) -> Tally:
        readings = piece.read(self.lake, self.models.plan.reach)
        scene, targets = Scene(readings, piece.moments), readings.targets(self.min_observed_share)
        measured = readings.history.measured(self.min_observed_share)
        tally = self._begin(piece, readings)
        tables = [
            self._replay(tally, piece, scene, targets, measured, moments)
            for moments in batches(np.array(piece.moments), len(piece.group.stations))
        ]
        tally.table = pa.concat_tables(tables).combine_chunks() if self.with_table else None
        return tally

    def _begin(self, piece: Piece, readings: Readings) -> Tally:
        stations, flow = piece.group.stations, readings.history.flow
        rows = np.array(piece.moments) + 1 - readings.history.steps.start
        week_before = readings.clock.days_before(flow, 7)[rows]
        compared = (flow[rows] > 0) & (week_before > 0)
        targeted = range(piece.moments.start + 1, piece.moments.stop + 1)
        return Tally(
            stations,
            sums={name: np.zeros((len(SUMS), HORIZONS, len(stations))) for name in self.names},
            covered=np.zeros(HORIZONS),
            weeks=np.stack([compared, compared & (flow[rows] == week_before)]).sum(axis=1),
            status=readings.status_on_days_of(targeted, self.min_observed_share),
        )

    def _replay(
        self,
        tally: Tally,
        piece: Piece,
        scene: Scene,
        targets: np.ndarray,
        measured: np.ndarray,
        moments: np.ndarray,
    ) -> pa.Table | None:
        readings = scene.readings
        inputs = inputs_at(scene, moments, self.models.neighbours(piece.group))
        forecasts = self.models.forecasts(self.names, inputs, piece.group)
        flow = forecasts[self.names[0]]
        lower, upper = self.models.calibration(self.names[0]).around(flow, inputs)
        # A forecast is issued whenever a station reports a flow, healthy or not.
        reported = ~np.isnan(readings.history.flow[moments - readings.history.steps.start])
        issued = reported & (inputs.age < NEVER)
        actual = readings.ahead(readings.history.flow, moments)
        target = np.where(issued, readings.ahead(targets, moments), np.float32(np.nan))
        for name, forecast in forecasts.items():
            tally.sums[name] += error_sums(forecast, target)
        tally.covered += ((lower <= target) & (target <= upper)).sum(axis=(1, 2))
        observed = readings.ahead(measured, moments) == 1
        tally.unscored.update(_reasons(actual, observed, issued & np.isnan(target)))
        self._keep_examples(tally, moments, issued, [flow, lower, upper, actual])
        if not self.with_table:
            return None
        columns = {"flow_veh": flow, "lower": lower, "upper": upper, "actual": actual}
        columns["scored"] = ~np.isnan(target)
        return forecast_table(piece.group, moments, inputs, issued, columns)

    def _keep_examples(
        self, tally: Tally, moments: np.ndarray, issued: np.ndarray, columns: list[np.ndarray]
    ) -> None:
        shown = np.isin(tally.stations, list(self.example_stations))
        for at, station in zip(
            *np.nonzero(issued & shown & (moments >= self.examples_from)[:, None]), strict=True
        ):
            values = [float(column[EXAMPLE_HORIZON, at, station]) for column in columns]
            step = int(moments[at]) + EXAMPLE_HORIZON + 1
            tally.examples.setdefault(tally.stations[station], {})[step] = values


def _reasons(actual: np.ndarray, measured: np.ndarray, unscored: np.ndarray) -> dict[str, int]:
    given = unscored & ~np.isnan(actual)
    return {
        "the flow is missing": int((unscored & ~given).sum()),
        "too little of the interval was observed": int((given & ~measured).sum()),
        "the detector was dead, stuck or implausible": int((given & measured).sum()),
    }
