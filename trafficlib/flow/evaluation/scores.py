"""Error measures, kept as sums so that the pieces of an evaluation add up."""

import numpy as np

SUMS = ("count", "absolute", "squared", "squared_log", "relative", "positive", "actual", "actual2")


def error_sums(forecast: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """(sum, horizon, station) from (horizon, moment, station), where `actual` is not NaN."""
    scored = ~np.isnan(actual)
    forecast, actual = np.where(scored, forecast, 0), np.where(scored, actual, 0)
    error = np.abs(forecast - actual)
    terms = [
        scored,
        error,
        error**2,
        (np.log1p(forecast) - np.log1p(actual)) ** 2,
        np.divide(error, actual, out=np.zeros_like(error), where=actual > 0),
        actual > 0,
        actual,
        actual**2,
    ]
    return np.stack([term.sum(axis=1, dtype=float) for term in terms])


def measures(sums: np.ndarray) -> dict[str, float | None]:
    """From sums of any shape after the first axis. MAPE leaves out actual zeros."""
    totals = sums.reshape(len(SUMS), -1).sum(axis=1).tolist()
    count, absolute, squared, squared_log, relative, positive, actual, actual2 = totals
    if not count:
        return dict.fromkeys(("MAE", "RMSE", "MSE", "RMSLE", "R²", "MAPE (%)"))
    variation = actual2 - actual**2 / count
    return {
        "MAE": absolute / count,
        "RMSE": (squared / count) ** 0.5,
        "MSE": squared / count,
        "RMSLE": (squared_log / count) ** 0.5,
        "R²": 1 - squared / variation if variation > 1e-6 * actual2 else None,
        "MAPE (%)": 100 * relative / positive if positive else None,
    }


def mae(sums: np.ndarray) -> float:
    return float(sums[1].sum() / sums[0].sum())
