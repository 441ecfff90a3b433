"""Modified Akima interpolation, for the gaps of all tracks at once."""

import numpy as np


def fill(
    frames: np.ndarray, values: np.ndarray, track: np.ndarray, before: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """The values at the frames `at`, each of which lies between row `before` and the next row.

    It reads three rows on either side of a gap, where the same track has them.
    """
    rows = before + np.arange(-2, 4)[:, None]
    inside = rows.clip(0, len(frames) - 1)
    knots = np.where((rows == inside) & (track[inside] == track[before]), values[inside], np.nan)
    secants = _extended(np.diff(knots, axis=0) / np.diff(frames[inside], axis=0).clip(1))
    start, end, secant = _slope(*secants[:4]), _slope(*secants[1:]), secants[2]
    into = at - frames[before]
    share = into / (frames[before + 1] - frames[before])
    bend = (3 * secant - 2 * start - end) * share + (start + end - 2 * secant) * share**2
    return values[before] + into * (start + bend)


def _extended(secants: np.ndarray) -> np.ndarray:
    """Akima's rule at a track's ends: the slopes go on changing as they last did."""
    for missing, near, far in (1, 2, 3), (3, 2, 1), (0, 1, 2), (4, 3, 2):
        guess = np.where(np.isnan(secants[far]), secants[near], 2 * secants[near] - secants[far])
        secants[missing] = np.where(np.isnan(secants[missing]), guess, secants[missing])
    return secants


def _slope(
    far_left: np.ndarray, left: np.ndarray, right: np.ndarray, far_right: np.ndarray
) -> np.ndarray:
    """The slope at a knot. The sums are the modification, which keeps a flat stretch flat."""
    left_weight = np.abs(far_right - right) + np.abs(far_right + right) / 2
    right_weight = np.abs(left - far_left) + np.abs(left + far_left) / 2
    total = left_weight + right_weight
    return (left_weight * left + right_weight * right) / np.where(total > 0, total, 1)
