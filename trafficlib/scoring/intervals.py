"""Prediction intervals from the errors that a model made on validation data."""

import numpy as np

COVERAGE = 0.9


def error_bounds(errors: np.ndarray) -> np.ndarray:
    """What to add to a forecast for its lower and upper bound: (2, ...) from errors (n, ...).

    An error is actual minus forecast, and NaN where there is no actual. The bounds always hold the
    forecast itself.
    """
    tail = (1 - COVERAGE) / 2
    lower, upper = np.nanquantile(errors, [tail, 1 - tail], axis=0)
    return np.stack([np.minimum(lower, 0), np.maximum(upper, 0)])
