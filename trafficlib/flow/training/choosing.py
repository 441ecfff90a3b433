"""Choosing on validation data: the blend, each candidate's error, and its intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from trafficlib.arrays import spread
from trafficlib.flow.inputs.features import inputs_at
from trafficlib.flow.inputs.references import Earlier, no_past, true_past
from trafficlib.flow.inputs.scene import Scene
from trafficlib.flow.models.intervals import (
    OLD_VALUE_ONLY,
    PROFILE_ONLY,
    Calibration,
    situation_of,
    unrest_of,
)
from trafficlib.flow.models.stored import BASELINES, BLEND, LAST_VALUE, WEEKLY_PROFILE, Models
from trafficlib.flow.pieces import Piece, batches
from trafficlib.flow.schema import HOUR
from trafficlib.flow.training.course import Course
from trafficlib.flow.training.sampling import Lessons
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake

VALIDATION_WINDOWS = 120_000
STAND_IN_WINDOWS = 20_000
GOLDEN_RATIO = 1.618
BLEND_ROUNDS = 20
BLEND_WINDOWS = 40_000
REHEARSED_SHARE = 0.25  # of the moments, forecast once more as if there were no older history


@dataclass(frozen=True)
class Replay:
    """Forecasts and their outcomes, as (horizon, window)."""

    forecasts: dict[str, np.ndarray]
    actual: np.ndarray
    situation: np.ndarray
    unrest: np.ndarray
    real: np.ndarray  # false where history was withheld, only to calibrate that situation

    @classmethod
    def join(cls, parts: Sequence["Replay"]) -> "Replay":
        return cls(
            {
                name: np.concatenate([part.forecasts[name] for part in parts], axis=1)
                for name in parts[0].forecasts
            },
            np.concatenate([part.actual for part in parts], axis=1),
            np.concatenate([part.situation for part in parts]),
            np.concatenate([part.unrest for part in parts]),
            np.concatenate([part.real for part in parts]),
        )

    def some_real(self, most: int) -> np.ndarray:
        windows = np.flatnonzero(self.real)
        return windows[spread(len(windows), most)]

    def error(self, name: str) -> float:
        return float(
            np.nanmean(np.abs(self.forecasts[name] - self.actual)[:, self.real], dtype=float)
        )


def choose(run: Run, course: Course, models: Models, names: list[str]) -> dict[str, float]:
    """Fill in the blend and the intervals, and return every validation error."""
    share = min(1, VALIDATION_WINDOWS / course.validation_windows)
    work = partial(replay, course.lake, models, names, course.validation_min_observed_share, share)
    with run.stage("Choosing on validation data"):
        parts = run.map(work, course.pieces, "")
        validation = Replay.join([part for each in parts for part in each])
        if len(names) > 1:
            models.plan.blend = choose_blend(validation)
            validation.forecasts[BLEND] = np.sum(
                [share * validation.forecasts[name] for name, share in models.plan.blend.items()], 0
            )
        for name in validation.forecasts.keys() - BASELINES:
            calibration = calibrate(validation, name, course.settings.seed)
            models.arrays[f"intervals/{name}"] = asdict(calibration)
    return {name: validation.error(name) for name in validation.forecasts}


def replay(
    lake: Lake,
    models: Models,
    names: Sequence[str],
    min_observed_share: float,
    share: float,
    piece: Piece,
) -> list[Replay]:
    """Forecast an evenly spread `share` of the piece's moments."""
    lessons = Lessons.of(piece.read(lake, models.plan.reach), piece.moments, min_observed_share)

    def run(earlier: Earlier, share: float) -> Iterator[Replay]:
        scene = Scene(lessons.readings, piece.moments, earlier)
        # Each group begins elsewhere, so that between them they have every time of day.
        phase = (piece.group.number or 0) * GOLDEN_RATIO % 1 * min(1 / share, len(lessons.moments))
        chosen = np.arange(phase, len(lessons.moments), 1 / share).astype(int)
        for moments in batches(lessons.moments[chosen], len(piece.group.stations)):
            inputs = inputs_at(scene, moments, models.neighbours(piece.group))
            forecasts = models.forecasts([*names, *BASELINES], inputs, piece.group)
            actual = lessons.readings.ahead(lessons.targets, moments)
            kept = (inputs.age < HOUR) & ~np.isnan(actual).all(axis=0)
            yield Replay(
                {name: forecast[:, kept] for name, forecast in forecasts.items()},
                actual[:, kept],
                situation_of(inputs)[kept],
                unrest_of(inputs)[kept],
                np.full(kept.sum(), earlier is true_past),
            )

    return [*run(true_past, share), *run(no_past, share * REHEARSED_SHARE)]


def choose_blend(validation: Replay) -> dict[str, float]:
    """Add whichever candidate lowers the error most, again and again, and keep the best mix."""
    windows = validation.some_real(BLEND_WINDOWS)
    actual = validation.actual[:, windows]
    scored = ~np.isnan(actual)
    errors = np.stack(
        [(each[:, windows] - actual)[scored] for each in validation.forecasts.values()]
    )
    counts = np.zeros(len(errors), np.float32)
    mixes = []
    for size in range(1, BLEND_ROUNDS + 1):
        error = np.abs(counts @ errors + errors).mean(axis=1) / size
        counts[error.argmin()] += 1
        mixes.append((error.min(), counts / size))
    shares = min(mixes, key=lambda mix: mix[0])[1]
    return {
        name: float(share)
        for name, share in zip(validation.forecasts, shares, strict=True)
        if share
    }


def calibrate(validation: Replay, name: str, seed: int) -> Calibration:
    """Stale forecasts are rare in validation data, so the baselines stand in for them."""
    real = validation.some_real(STAND_IN_WINDOWS)
    actual = validation.actual[:, real]
    any_old_value = np.random.default_rng(seed).permutation(
        validation.forecasts[LAST_VALUE][:, real], axis=1
    )
    profile = validation.forecasts[WEEKLY_PROFILE][:, real]
    return Calibration.fit(
        np.concatenate([validation.forecasts[name], profile, any_old_value], axis=1),
        np.concatenate([validation.actual, actual, actual], axis=1),
        np.r_[validation.situation, np.repeat([PROFILE_ONLY, OLD_VALUE_ONLY], len(real))],
        np.r_[validation.unrest, np.ones(2 * len(real))],
    )
