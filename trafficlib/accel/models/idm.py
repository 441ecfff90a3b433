"""The Intelligent Driver Model (Treiber, Hennecke and Helbing, 2000), as a baseline."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trafficlib.accel.frames import FRAME_S, HORIZON, OPEN_ROAD_M
from trafficlib.accel.inputs.features import leader_gain_mps
from trafficlib.accel.inputs.windows import Windows

IDM = "Intelligent Driver Model"
HARDEST_BRAKING_MPS2 = 9
LEADER_FRAMES = 5  # the leader's speed is its mean over these, and is then held


class Situation(NamedTuple):
    speed_mps: np.ndarray
    leader_mps: np.ndarray
    spacing_m: np.ndarray  # infinite on an open road

    @classmethod
    def of(cls, windows: Windows) -> Situation:
        speed, spacing = (windows.past(n, LEADER_FRAMES + 1) for n in ("speed_mps", "spacing_m"))
        leader_mps = (speed + leader_gain_mps(spacing))[:, 1:].mean(1).clip(0)
        spacing_m = np.where(spacing[:, -1] < OPEN_ROAD_M, spacing[:, -1], np.inf)
        return cls(*(values.astype(float) for values in (speed[:, -1], leader_mps, spacing_m)))


class Driver(NamedTuple):
    desired_mps: float
    headway_s: float
    standstill_m: float  # front to front, so it includes the leader's length
    accel_mps2: float
    braking_mps2: float

    def forecast(self, situation: Situation) -> np.ndarray:
        """Drive through the horizon: (windows, frames) of acceleration."""
        speed, leader, spacing = situation
        frames = []
        for _ in range(HORIZON):
            closing = (speed - leader) / (2 * np.sqrt(self.accel_mps2 * self.braking_mps2))
            wanted_m = self.standstill_m + (speed * (self.headway_s + closing)).clip(0)
            urge = 1 - (speed / self.desired_mps) ** 4 - (wanted_m / spacing.clip(0.1)) ** 2
            accel = np.maximum(self.accel_mps2 * urge, -speed / FRAME_S).clip(-HARDEST_BRAKING_MPS2)
            speed = speed + accel * FRAME_S
            spacing = spacing + (leader - speed) * FRAME_S
            frames.append(accel)
        return np.stack(frames, axis=1)


def calibrate(windows: Windows) -> Driver:
    """The one driver whose forecasts have the least squared error on these windows."""
    from scipy.optimize import least_squares  # slow to import, and forecasts do not need it

    situation, actual = Situation.of(windows), windows.actual()
    fit = least_squares(
        lambda values: np.nan_to_num(Driver(*values).forecast(situation) - actual).ravel(),
        x0=Driver(25, 1, 6, 0.8, 1.5),
        bounds=(Driver(5, 0.1, 0.5, 0.05, 0.1), Driver(60, 4, 15, 5, HARDEST_BRAKING_MPS2)),
        ftol=1e-4,
    )
    return Driver(*fit.x.tolist())
