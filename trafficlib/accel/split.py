"""Which vehicles are for training, validation and testing: a fixed hash, 70/15/15."""

from enum import IntEnum

import numpy as np

FOLDS = 5


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def lot(recording: np.ndarray, vehicle_id: np.ndarray, *, draw: int = 0) -> np.ndarray:
    """A number in [0, 1) that a vehicle keeps for ever. Each `draw` is independent."""
    state = np.full(len(recording), draw, dtype=np.uint64)
    for column in recording, vehicle_id:
        state = _splitmix64(state ^ column.astype(np.uint64))
    return (state >> np.uint64(11)) / 2.0**53


def part_of(recording: np.ndarray, vehicle_id: np.ndarray, fold: int) -> np.ndarray:
    return np.digitize((lot(recording, vehicle_id) + fold / FOLDS) % 1, [0.70, 0.85])


def _splitmix64(state: np.ndarray) -> np.ndarray:
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
