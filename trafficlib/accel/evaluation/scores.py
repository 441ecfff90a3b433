"""Replays a model over test vehicles, keeping only sums, which add up across shards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from trafficlib.accel.forecaster import forecast_table, identities
from trafficlib.accel.frames import HISTORY, SHORTEST_HISTORY
from trafficlib.accel.inputs.encoder import Inputs
from trafficlib.accel.inputs.tracks import Tracks
from trafficlib.accel.inputs.windows import PIECE_WINDOWS, Input, Windows, for_scoring
from trafficlib.accel.models.idm import IDM, Situation
from trafficlib.accel.models.model import Forecast, Model
from trafficlib.accel.models.network import CELLS
from trafficlib.accel.split import Part, part_of
from trafficlib.arrays import pieces

ZERO, LAST_VALUE = "zero", "last value"
BASELINES = ZERO, LAST_VALUE, IDM
BEST_COMBINATION = "best combination"
EXAMPLES = 6


def by_cluster(cell: str) -> str:
    return f"{cell} by cluster"


def off_road(name: str) -> str:
    return f"{name} without the road profile"


@dataclass(frozen=True)
class Errors:
    """Sums over windows, each (clusters, horizon)."""

    count: np.ndarray
    squared: np.ndarray
    absolute: np.ndarray
    covered: np.ndarray  # NaN for a forecast with no interval

    @classmethod
    def of(cls, forecast: Forecast, inputs: Inputs) -> Errors:
        actual = inputs.windows.actual()
        known, errors = np.isfinite(actual), np.nan_to_num(actual - forecast.accel)
        covered = (forecast.lower <= actual) & (actual <= forecast.upper)
        covered = np.where(np.isnan(forecast.lower), np.nan, covered)
        members = np.eye(inputs.clusters.shape[1])[inputs.clusters.argmax(1)].T
        return cls(*(members @ values for values in (known, errors**2, np.abs(errors), covered)))

    def __add__(self, other: Errors) -> Errors:
        return Errors(*(vars(self)[name] + vars(other)[name] for name in vars(self)))

    def __getitem__(self, which: slice | tuple[slice, slice]) -> Errors:
        return Errors(*(values[which] for values in vars(self).values()))

    @property
    def rmse(self) -> float:
        return self._mean(self.squared) ** 0.5

    @property
    def mae(self) -> float:
        return self._mean(self.absolute)

    @property
    def coverage(self) -> float:
        return self._mean(self.covered)

    def skill(self, zero: Errors) -> float:
        return 1 - (self.rmse / zero.rmse) ** 2 if zero.rmse else np.nan

    def _mean(self, sums: np.ndarray) -> float:
        return float(sums.sum() / self.count.sum()) if self.count.any() else np.nan


@dataclass(frozen=True)
class Example:
    label: str
    past: np.ndarray
    actual: np.ndarray
    forecast: Forecast


@dataclass
class Scores:
    # By frames of history, and then by the forecast's name.
    errors: dict[tuple[int, str], Errors] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    examples: list[Example] = field(default_factory=list)

    def add(self, other: Scores) -> None:
        for key, errors in other.errors.items():
            self.errors[key] = self.errors[key] + errors if key in self.errors else errors
        self.counts.update(other.counts)
        self.examples = (self.examples + other.examples)[:EXAMPLES]


@dataclass(frozen=True)
class Replay:
    model: Model
    name: str
    every_frames: int
    brief: bool = False  # only this candidate and the baselines, on the full history
    keep_forecasts: bool = False
    named: set[str] = field(default_factory=set)  # the ids that the forecasts give as text

    def __call__(self, clean: pa.Table) -> tuple[Scores, list[pa.Table]]:
        """Score the test vehicles among these rows."""
        vehicle = clean["recording"].to_numpy(), clean["vehicle_id"].to_numpy()
        tested = part_of(*vehicle, self.model.settings.fold) == Part.TEST
        tracks = Tracks.of(clean, keep=tested)
        windows = for_scoring(tracks, self.every_frames)
        scores, tables = Scores(counts=_counts(windows)), []
        for piece in pieces(len(windows), PIECE_WINDOWS) if len(windows) else []:
            inputs = self.model.encoder.encode(windows[piece])
            forecast = self.model.forecast(self.name, inputs)
            scores.add(Scores(dict(self._errors(inputs)), examples=_examples(inputs, forecast)))
            if self.keep_forecasts:
                vehicles = identities(
                    clean.take(np.flatnonzero(tested)[inputs.windows.ends]), self.named
                )
                table = forecast_table(self.model, vehicles, inputs, forecast)
                actual = pa.array(inputs.windows.actual().ravel(), from_pandas=True)
                tables.append(table.append_column("actual", actual))
        return scores, tables

    def _errors(self, full: Inputs) -> Iterator[tuple[tuple[int, str], Errors]]:
        histories = {HISTORY: full}
        if not self.brief:
            short = full.windows.cut_to(SHORTEST_HISTORY)
            histories[SHORTEST_HISTORY] = self.model.encoder.encode(short)
        for frames, inputs in histories.items():
            for name, forecast in self._forecasts(inputs):
                yield (frames, name), Errors.of(forecast, inputs)

    def _forecasts(self, inputs: Inputs) -> Iterator[tuple[str, Forecast]]:
        model, windows = self.model, inputs.windows
        yield ZERO, _point(np.zeros((len(windows), 1)))
        yield LAST_VALUE, _point(windows.past("accel_mps2", 1))
        yield IDM, _point(model.driver.forecast(Situation.of(windows)))
        for name in [self.name] if self.brief else model.candidates:
            yield name, model.forecast(name, inputs)
        if self.brief:
            return
        if model.encoder.profiles:
            elsewhere = model.encoder.encode(windows.without(Input.ROAD))
            yield off_road(self.name), model.forecast(self.name, elsewhere)
        if "hybrid" in model.candidates:
            papers = {BEST_COMBINATION: model.candidates["hybrid"].experts}
            papers |= {by_cluster(cell): model.by_cluster(cell) for cell in CELLS}
            for cell in set(CELLS) - set(model.candidates):
                papers[cell] = [[cell]] * len(model.encoder.mixture)
            for name, experts in papers.items():
                yield name, _point(model.consult(experts, inputs, mix=False)[0])


def _point(accel: np.ndarray) -> Forecast:
    return Forecast(accel, np.array(np.nan), np.array(np.nan))


def _counts(windows: Windows) -> Counter[str]:
    return Counter(
        vehicles=windows.vehicles(),
        unscored_vehicles=int(windows.tracks.vehicle_starts.sum()) - windows.vehicles(),
        windows=len(windows),
        short_windows=int((windows.lengths < HISTORY).sum()),
    )


def _examples(inputs: Inputs, forecast: Forecast) -> list[Example]:
    """Evenly spaced, so that they are typical rather than flattering."""
    windows = inputs.windows
    rows = np.unique(np.linspace(0, len(windows) - 1, EXAMPLES + 2).astype(int)[1:-1])
    chosen = windows[rows]
    return [
        Example(
            label=f"vehicle {chosen.now('vehicle_id')[n]}, frame {chosen.now('frame')[n]}",
            past=chosen.past("accel_mps2")[n, -chosen.lengths[n] :],
            actual=chosen.actual()[n],
            forecast=Forecast(*(values[row] for values in forecast)),
        )
        for n, row in enumerate(rows)
    ]
