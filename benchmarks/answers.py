"""How soon a forecast comes: from a whole command, and from a model that is loaded already."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import lives
import numpy as np
import pyarrow as pa
from lives import Lives
from timing import Row

from trafficlib.forecasting import Predictor
from trafficlib.home import Home
from trafficlib.route.city import City
from trafficlib.store.lake import open_lake
from trafficlib.task import ReadOptions


def predict(bench: Lives) -> Iterator[Row]:
    flow, accel, route = (task(bench, 1) for task in (lives.flow, lives.accel, lives.route))
    district, us101 = lives.flow(bench, 10), bench.inputs.data / "accel/us101.csv.gz"
    timings = {
        "240 stations, from a day's file": flow.timings["predict, a day's file"],
        "427 vehicles": accel.ask("accel", us101),
        "10 trips": route.ask("route", bench.inputs.trips(10)),
        "2,400 stations, from the lake": district.timings["predict"],
        "2,400 stations, from a day's file": district.timings["predict, a day's file"],
        "102,480 vehicles": lives.accel(bench, 10).timings["predict, many vehicles"],
        "100,000 trips": route.ask("route", bench.inputs.trips(100_000)),
    }
    for what, timing in timings.items():
        yield {"`predict`": what, "Time": str(timing), "JVM": "yes" if timing.used_java else "no"}


def latency(bench: Lives) -> Iterator[Row]:
    home = Home(lives.accel(bench, 1).home)
    predictor = Predictor.load(home.load("accel").version, None, ReadOptions(home.settings))
    tracks = _clean(home, "accel", bench.inputs.tracks(range(1)))[:100]
    yield _latency("One vehicle, from clean Arrow rows", predictor.from_rows, [tracks] * 500)

    home = Home(lives.route(bench, 1).home)
    model, trips = home.load("route"), _clean(home, "route", bench.inputs.trips(300))
    frames = [trip for _, trip in trips.to_pandas().groupby("trip_id")]
    yield _latency("One trip, from a tidy pandas frame", model.predict, frames)

    roads, span = City.open(model.version.folder).roads, open_lake(home.settings, "route").span()
    assert span is not None
    junctions = roads.to_degrees(roads.vertex_xy[roads.is_junction])[:, ::-1]
    ends = np.random.default_rng(0).choice(junctions, (60, 2)).tolist()
    recommend = partial(home.recommend, at=span[1] - timedelta(hours=8))
    yield _latency("One recommendation, across the city", lambda pair: recommend(*pair), ends)


def _clean(home: Home, task: str, path: Path) -> pa.Table:
    return pa.Table.from_pandas(home.check(task, path)[0])


def _latency(what: str, answer: Callable[[Any], object], questions: Sequence[Any]) -> Row:
    answer(questions[0])
    times_ms = []
    for question in questions:
        began = time.perf_counter()
        answer(question)
        times_ms.append(1000 * (time.perf_counter() - began))
    median, slow = np.percentile(times_ms, [50, 95])
    return {"Loaded model": what, "Median": f"{median:.1f} ms", "95% within": f"{slow:.1f} ms"}
