"""Turns windows into the scaled inputs of the networks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trafficlib.accel.inputs.features import STATISTICS, motion, sequences, statistics
from trafficlib.accel.inputs.mixture import Mixture
from trafficlib.accel.inputs.roads import Profile, read_profiles
from trafficlib.accel.inputs.windows import Windows
from trafficlib.arrays import pieces

SCALER_ROWS = 20_000
FURTHEST_SD = 8  # no stray value may throw a network far outside what it learned from


@dataclass(frozen=True)
class Scaler:
    mean: np.ndarray
    factor: np.ndarray  # 0 for a column that never varied in training, which is then ignored

    @classmethod
    def fit(cls, values: np.ndarray) -> Scaler:
        sample = values[:: 1 + len(values) // SCALER_ROWS].astype(float)
        mean, sd = sample.mean(0), sample.std(0)
        factor = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-4)
        return cls(mean.astype(np.float32), factor.astype(np.float32))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled = values - self.mean
        scaled *= self.factor
        return scaled.clip(-FURTHEST_SD, FURTHEST_SD, out=scaled)


@dataclass(frozen=True)
class Inputs:
    windows: Windows
    clusters: np.ndarray  # (windows, clusters) probabilities
    context: np.ndarray  # (windows, features)
    frame_scaler: Scaler

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, rows: slice | np.ndarray) -> Inputs:
        return Inputs(
            self.windows[rows], self.clusters[rows], self.context[rows], self.frame_scaler
        )

    def sequences(self) -> np.ndarray:
        """Gathered only when a recurrent network asks, since they are large."""
        return self.frame_scaler(sequences(self.windows))


@dataclass(frozen=True)
class Encoder:
    mixture: Mixture
    profiles: list[Profile]
    context_scaler: Scaler
    frame_scaler: Scaler

    def encode(self, windows: Windows) -> Inputs:
        return self.scale(windows, raw_context(windows, read_profiles(self.profiles, windows)))

    def scale(self, windows: Windows, context: np.ndarray) -> Inputs:
        clusters = self.mixture.probabilities(context[:, : len(STATISTICS)])
        return Inputs(windows, clusters, self.context_scaler(context), self.frame_scaler)


def raw_context(windows: Windows, road: np.ndarray) -> np.ndarray:
    """The statistics, the motion and what the road profile expects, side by side."""
    return np.concatenate(
        [
            np.hstack([statistics(windows[piece]), motion(windows[piece]), road[piece]])
            for piece in pieces(len(windows), 1024)
        ]
    )
