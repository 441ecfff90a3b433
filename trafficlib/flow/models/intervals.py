"""90% intervals, from validation errors by horizon, level and situation."""

from dataclasses import dataclass

import numpy as np

from trafficlib.flow.inputs.features import Inputs
from trafficlib.flow.inputs.record import noise_scale
from trafficlib.flow.schema import HORIZONS, HOUR
from trafficlib.scoring.intervals import error_bounds

# What a forecast had to go on. Their errors differ too much to share an interval.
ORDINARY, REPEATING, NO_PROFILE, PROFILE_ONLY, OLD_VALUE_ONLY = SITUATIONS = range(5)
REPEAT_MISS_VEH = 0.05
MAX_LEVELS = 8
MIN_WINDOWS = 300  # neighbouring windows share their errors, so a bin needs this many


def situation_of(inputs: Inputs) -> np.ndarray:
    stale = inputs.age >= HOUR
    repeating = (inputs.miss.min(axis=0) < REPEAT_MISS_VEH) & (inputs.level > 1)
    return np.select(
        [stale & inputs.has_profile, stale, ~inputs.has_profile, repeating],
        [PROFILE_ONLY, OLD_VALUE_ONLY, NO_PROFILE, REPEATING],
        ORDINARY,
    )


def unrest_of(inputs: Inputs) -> np.ndarray:
    """About 1 for a station that behaves as usual, and more after an erratic hour."""
    roughness = np.abs(np.diff(inputs.recent, axis=0)).mean(axis=0)
    unrest = 0.4 + 1.2 * inputs.miss.min(axis=0) / inputs.scale + 0.6 * roughness
    return np.where(inputs.age < HOUR, unrest, np.float32(1))


@dataclass(frozen=True)
class Calibration:
    edges: np.ndarray  # of the levels, in vehicles
    bounds: np.ndarray  # (situation, level, horizon, 2), in units of chance variation times unrest

    @classmethod
    def fit(
        cls, forecast: np.ndarray, actual: np.ndarray, situation: np.ndarray, unrest: np.ndarray
    ) -> "Calibration":
        """From (horizon, window) arrays. A bin with few windows borrows from a wider one."""
        errors = ((actual - forecast) / (noise_scale(forecast) * unrest)).T
        scored = ~np.isnan(errors)
        ordinary = np.isin(situation, (ORDINARY, NO_PROFILE))[:, None] & scored
        levels = np.clip((situation == ORDINARY).sum() // MIN_WINDOWS, 1, MAX_LEVELS)
        edges = np.quantile(forecast.T[scored], np.arange(1, levels) / levels)
        level = np.searchsorted(edges, forecast.T)
        widest = error_bounds(errors[ordinary if ordinary.any() else scored])
        bounds = np.empty((len(SITUATIONS), levels, HORIZONS, 2), np.float32)
        for kind in SITUATIONS:
            alike = scored & (situation == kind)[:, None]
            enough = alike.sum() >= (MIN_WINDOWS * HORIZONS if kind == REPEATING else HORIZONS)
            pooled = error_bounds(errors[alike]) if enough else widest
            for horizon in range(HORIZONS):
                own, own_level = (each[alike[:, horizon], horizon] for each in (errors, level))
                any_level = _bounds_or(own, pooled)
                for at in range(levels):
                    bounds[kind, at, horizon] = _bounds_or(own[own_level == at], any_level)
        return cls(edges, bounds)

    def around(self, forecast: np.ndarray, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        # After a gap, each target is that much further from the last reading.
        behind = np.where(inputs.age < HOUR, inputs.age, 0)
        horizon = np.minimum(np.arange(HORIZONS)[:, None, None] + behind, HORIZONS - 1)
        bounds = self.bounds[situation_of(inputs), np.searchsorted(self.edges, forecast), horizon]
        unit = noise_scale(forecast) * unrest_of(inputs)
        lower, upper = forecast + unit * np.moveaxis(bounds, -1, 0)
        return np.maximum(lower, 0), upper


def _bounds_or(errors: np.ndarray, wider: np.ndarray) -> np.ndarray:
    return error_bounds(errors) if len(errors) >= MIN_WINDOWS / 2 else wider
