"""The task's clock and sizes, and where a track begins."""

import numpy as np

FRAME_MS = 100
FRAME_S = FRAME_MS / 1000
HISTORY = 100  # frames that a forecast reads, if it has them
SHORTEST_HISTORY = 20
HORIZON = 50
HORIZONS_S = np.arange(1, HORIZON + 1) * FRAME_MS / 1000
OPEN_ROAD_M = 80.0  # a leader this far ahead is as good as none


def changes(*columns: np.ndarray) -> np.ndarray:
    """True at the first row, and wherever a column differs from the row before."""
    changed = np.ones(len(columns[0]), dtype=bool)
    changed[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return changed


def latest(marked: np.ndarray) -> np.ndarray:
    """For each row, the nearest marked row at or before it."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), 0))


def rows_since(starts: np.ndarray) -> np.ndarray:
    """How many rows of the same run come before each row."""
    return np.arange(len(starts)) - latest(starts)


def rows_left(starts: np.ndarray) -> np.ndarray:
    """How many rows of the same run come after each row."""
    return rows_since(np.roll(starts, -1)[::-1])[::-1]
