"""Inputs with their outcomes: all of a group's, and capped samples for the shared models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trafficlib.flow.health_panels import BadDay, bad_days
from trafficlib.flow.inputs.features import Inputs, Named, inputs_at
from trafficlib.flow.inputs.scene import Readings, Scene
from trafficlib.flow.models.recurrent import recurrent_inputs
from trafficlib.flow.models.tabular import MAX_TARGET, TARGET, table_of
from trafficlib.flow.pieces import batches
from trafficlib.flow.schema import HORIZONS, HOUR


@dataclass(frozen=True)
class Lessons:
    """A span of a group's readings, with the targets in it."""

    readings: Readings
    span: range
    targets: np.ndarray
    moments: np.ndarray  # those at which some station has a reading, and a target within the hour

    @classmethod
    def of(cls, readings: Readings, span: range, min_observed_share: float) -> "Lessons":
        targets = readings.targets(min_observed_share)
        moments = np.arange(span.start, span.stop)
        live = ~np.isnan(readings.trusted[moments - readings.history.steps.start]).all(axis=1)
        any_target = np.fmax.reduce(targets, axis=1, keepdims=True)
        followed = ~np.isnan(readings.ahead(any_target, moments)).all(axis=(0, 2))
        return cls(readings, span, targets, moments[live & followed])

    @classmethod
    def to_fit(cls, readings: Readings, span: range, min_observed_share: float) -> "Lessons":
        """Where next to nothing was measured, imputed values are all that there is to learn."""
        lessons = cls.of(readings, span, min_observed_share)
        return lessons if len(lessons.moments) >= len(span) / 20 else cls.of(readings, span, 0)

    def unhealthy(self, min_observed_share: float) -> set[BadDay]:
        status = self.readings.status_on_days_of(self.span, min_observed_share)
        return bad_days(self.readings.history.stations, status.items())

    def scaled_targets(self, inputs: Inputs, moments: np.ndarray) -> np.ndarray:
        """(horizon, moment, station), and NaN where the inputs are stale."""
        scaled = (self.readings.ahead(self.targets, moments) - inputs.level) / inputs.scale
        return np.where(inputs.age < HOUR, scaled, np.float32(np.nan))


class Windows(NamedTuple):
    """What the recurrent baselines train on, one row for each station and moment."""

    sequences: np.ndarray
    context: np.ndarray
    target: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class Sample:
    table: Named  # rows for H2O, with the target
    windows: Windows

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        table = {
            name: np.concatenate([sample.table[name] for sample in samples])
            for name in samples[0].table
        }
        parts = zip(*(sample.windows for sample in samples), strict=True)
        return cls(table, Windows(*map(np.concatenate, parts)))


def draw(
    lessons: Lessons,
    scene: Scene,
    neighbours: np.ndarray,
    *,
    rows: float,
    per_window: float,
    seed: int,
) -> list[Sample]:
    """About `rows` rows at most, in pieces. A row is kept as often as its anchor is in doubt."""
    random = np.random.default_rng(seed)
    stations = len(neighbours[0])
    count = min(len(lessons.moments), int(np.ceil(rows / per_window / stations)))
    pieces = []
    for moments in batches(np.sort(random.choice(lessons.moments, count, replace=False)), stations):
        inputs = inputs_at(scene, moments, neighbours)
        table, target = table_of(inputs), lessons.scaled_targets(inputs, moments)
        chance = table.trust / table.trust.max() * per_window / HORIZONS
        kept = np.nonzero(~np.isnan(target) & (random.random(target.shape) < chance))
        actual = inputs.level + inputs.scale * target
        columns = table.columns | {
            TARGET: np.clip((actual - table.anchor) / table.unit, -MAX_TARGET, MAX_TARGET)
        }
        windows = (*recurrent_inputs(inputs), target.reshape(HORIZONS, -1).T)
        useful = ~np.isnan(target).all(axis=0).ravel()
        pieces.append(
            Sample(
                {name: np.broadcast_to(each, target.shape)[kept] for name, each in columns.items()},
                Windows(*(each[useful] for each in (*windows, inputs.scale.reshape(-1, 1)))),
            )
        )
    return pieces
