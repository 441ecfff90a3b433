"""PEMS08 with mlforecast and LightGBM: lightgbm_flow.py PEMS08.npz recursive|direct

Prints JSON: the seconds from reading the file to a fitted model, and the MAE on the standard test
windows with zero targets masked. Trees are added until the validation days stop improving.
"""

import json
import sys
import time
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

HORIZONS, DAY, WEEK = 12, 288, 2016
VALIDATE_FROM, TEST_FROM = 10_712, 14_279  # rows of the array
DIRECT_SHARE = 4  # neighbouring moments say much the same, so twelve models each take every fourth
TREES: dict[str, Any] = {"objective": "l1", "num_leaves": 127, "learning_rate": 0.1, "verbose": -1}


def time_of_day(dates: pd.DatetimeIndex) -> Any:
    return dates.hour * 12 + dates.minute // 5


def long_table(flow: np.ndarray) -> pd.DataFrame:
    steps, stations = flow.shape
    station = np.arange(stations).repeat(steps)
    times = np.tile(pd.date_range("2016-07-01", periods=steps, freq="5min"), stations)
    return pd.DataFrame(
        {"unique_id": station, "ds": times, "y": flow.T.ravel(), "station": station}
    )


def features(flow: np.ndarray, ahead: int) -> pd.DataFrame:
    """A row for each station and target, from what is known `ahead` steps before it."""
    recent = range(ahead, ahead + HORIZONS)
    # A day and a week before: the target's own time, and the level then, to compare today's with.
    older = [season + back for season in (DAY, WEEK) for back in (0, ahead)]
    smoothed = {season - 2: [RollingMean(5)] for season in (DAY, WEEK)}
    smoothed |= {season + ahead: [RollingMean(4)] for season in (DAY, WEEK)}
    forecaster = MLForecast(
        models=[],
        freq="5min",
        lags=[*recent, *older],
        lag_transforms={ahead: [RollingMean(4)], **smoothed},
        date_features=[time_of_day, "dayofweek"],
    )
    rows = forecaster.preprocess(long_table(flow), static_features=["station"])
    return rows.assign(step=rows.index % len(flow)).drop(columns=["unique_id", "ds"])


def inputs(rows: pd.DataFrame, ahead: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Flows relative to the recent level, which trees cannot subtract for themselves."""
    level = rows[f"rolling_mean_lag{ahead}_window_size4"].to_numpy()
    table = rows.drop(columns=["y", "step"])
    flows = [name for name in table if "lag" in name]
    changes = {
        f"{name}_change": table[name] - table[f"rolling_mean_lag{season + ahead}_window_size4"]
        for season in (DAY, WEEK)
        for name in (f"lag{season}", f"rolling_mean_lag{season - 2}_window_size5")
    }
    relative = {name: table[name] - level for name in flows}
    return table.assign(**relative, **changes, level=level), level


def fit(flow: np.ndarray, ahead: int, every: int) -> lightgbm.Booster:
    rows = features(flow[:TEST_FROM], ahead)

    def dataset(part: pd.DataFrame, **options: Any) -> lightgbm.Dataset:
        table, level = inputs(part, ahead)
        return lightgbm.Dataset(
            table, part["y"] - level, categorical_feature=["station"], **options
        )

    fitting = dataset(rows[rows["step"] < VALIDATE_FROM][::every])
    validation = dataset(rows[rows["step"] >= VALIDATE_FROM][::7], reference=fitting)
    stopping = lightgbm.early_stopping(10, verbose=False, min_delta=0.01)
    return lightgbm.train(TREES, fitting, 1000, valid_sets=[validation], callbacks=[stopping])


def errors_on_test(flow: np.ndarray, models: list[lightgbm.Booster]) -> np.ndarray:
    """(horizon, window), and NaN where the target is zero."""
    issued = np.arange(TEST_FROM - 1, len(flow) - HORIZONS)
    errors: list[np.ndarray] = []
    made: list[np.ndarray] = []
    for horizon in range(1, HORIZONS + 1):
        ahead = horizon if len(models) > 1 else 1
        if ahead == horizon:
            table = features(flow, ahead)
        rows = table[table["step"].isin(issued + horizon)].copy()
        if ahead < horizon:  # one model, fed its own forecasts
            for back, forecast in enumerate(reversed(made), 1):
                rows[f"lag{back}"] = forecast
            rows["rolling_mean_lag1_window_size4"] = rows[[f"lag{n}" for n in (1, 2, 3, 4)]].mean(1)
        values, level = inputs(rows, ahead)
        made.append(level + models[ahead - 1].predict(values))
        errors.append(np.where(rows["y"] > 0, made[-1] - rows["y"], np.nan))
    return np.array(errors)


if __name__ == "__main__":
    began = time.perf_counter()
    flow = np.load(sys.argv[1])["data"][..., 0].astype(np.float32)
    if sys.argv[2] == "direct":
        models = [fit(flow, ahead, DIRECT_SHARE) for ahead in range(1, HORIZONS + 1)]
    else:
        models = [fit(flow, 1, 1)]
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "mae": np.nanmean(np.abs(errors_on_test(flow, models)))}))
