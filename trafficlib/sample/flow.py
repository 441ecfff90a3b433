"""A synthetic freeway, in the Clearinghouse's layout: daily files and the station metadata."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from trafficlib.sample.files import Sample

FIRST_DAY = "2024-04-01"
DAYS = 24
LANES = (4, 4, 3, 3, 4, 1)  # the last station is an on-ramp
IDS = [990101 + 10 * at for at in range(len(LANES))]
RECENT_STEPS = 96  # of the day after the history, up to 08:00


def write(folder: Path, seed: int) -> Sample:
    rows = freeway(DAYS + 1, seed)
    history = folder / "history"
    history.mkdir(parents=True, exist_ok=True)
    _metadata().to_csv(history / "d99_text_meta.txt", sep="\t", index=False)
    *days, (_, today) = rows.groupby(rows["time"].dt.strftime("%Y_%m_%d"))
    for day, part in days:
        path = history / f"d99_text_station_5min_{day}.txt.gz"
        path.write_bytes(gzip.compress(_as_text(part).encode(), mtime=0))
    recent = folder / "this_morning.txt"
    recent.write_text(_as_text(today.head(RECENT_STEPS * len(IDS))), encoding="utf-8")
    settings = [
        "flow.members=1",
        "flow.effort=0.4",
        "flow.search.trials=4",
        "flow.search.rows=12000",
    ]
    return Sample([history], [recent], settings=settings)


def freeway(days: int, seed: int) -> pd.DataFrame:
    """Rush hours, slow swings that all stations share, chance, and two faulty days."""
    random = np.random.default_rng(seed)
    times = pd.date_range(FIRST_DAY, periods=days * 288, freq="5min")
    swing = pd.Series(random.normal(0, 0.7, len(times))).ewm(halflife=24).mean().to_numpy()
    stations = []
    for at, (station, lanes) in enumerate(zip(IDS, LANES, strict=True)):
        per_lane = _usual_lane_flow(times, at) * np.exp(np.roll(swing, at // 2))
        flow = random.poisson(per_lane * (lanes if lanes > 1 else 0.3))
        speed_mph = 68 - 38 / (1 + np.exp((135 - per_lane) / 10)) + random.normal(0, 1, len(times))
        columns = {
            "time": times,
            "station": station,
            "district": 99,
            "freeway": 1,
            "direction": "N",
            "lane_type": "ML" if lanes > 1 else "OR",
            "length": 0.5,
            "samples": 10 * lanes,
            "observed": 100,
            "flow": flow,
            "occupancy": (flow / lanes / speed_mph / 20).round(4),
            "speed": speed_mph.round(1),
        }
        stations.append(pd.DataFrame(columns))
    day = np.arange(len(times)) // 288
    stations[1].loc[day == days - 3, ["observed", "samples"]] = 0
    stations[3].loc[day == days - 2, ["flow", "occupancy"]] = 0
    return pd.concat(stations).sort_values(["time", "station"])


def _usual_lane_flow(times: pd.DatetimeIndex, position: int) -> np.ndarray:
    hour = (times.hour + times.minute / 60).to_numpy()

    def peak(at_hour: float, width_h: float) -> np.ndarray:
        return np.exp(-(((hour - at_hour + 12) % 24 - 12) ** 2) / (2 * width_h**2))

    working = 75 * peak(13.5, 4.5) + (85 - 6 * position) * peak(7.5, 1.1) + 65 * peak(17.3, 1.5)
    return 5 + np.where(times.weekday < 5, working, 95 * peak(14.5, 4.2))


def _metadata() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "ID": IDS,
            "Fwy": 1,
            "Dir": "N",
            "District": 99,
            "Abs_PM": 10 + 0.5 * np.arange(len(IDS)),
            "Type": ["ML" if lanes > 1 else "OR" for lanes in LANES],
            "Lanes": LANES,
            "Name": [f"SYNTHETIC {at + 1}" for at in range(len(IDS))],
        }
    )


def _as_text(rows: pd.DataFrame) -> str:
    return rows.to_csv(header=False, index=False, date_format="%m/%d/%Y %H:%M:%S")
