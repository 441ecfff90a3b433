"""Whole commands and single answers, timed: python benchmarks/route_speed.py DATA_FOLDER [HOMES]

Uses San Francisco and default settings, and needs `fastmm` for the peer. With HOMES, the trained
home stays in that folder as `sf`.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from timing import measure, timed

from trafficlib.arrays import spans
from trafficlib.home import Home
from trafficlib.route.clean import ORDER, trip_starts
from trafficlib.route.forecaster import lake_end_s
from trafficlib.route.pipeline import PIPELINE
from trafficlib.store.lake import Lake, open_lake

PEER = Path(__file__).with_name("route_peer.py")
MANY_TRIPS = 100_000


def half_driven(lake: Lake, count: int) -> pa.Table:
    """The first halves of the newest fares."""
    fares = lake.read(where=pc.field("occupied"))
    assert fares is not None
    rows = fares.sort_by(ORDER)
    starts = trip_starts(rows, 300)
    first, size = starts[:-1], np.diff(starts)
    longer = np.flatnonzero(size >= 3)
    newest = np.sort(longer[np.argsort(rows["time"].to_numpy()[first[longer]])[-count:]])
    rows = rows.take(spans(first[newest], first[newest] + size[newest] // 2 + 1)[1])
    return rows.drop_columns("cut_from_trace").append_column(
        "cut_from_trace", [[False] * len(rows)]
    )


def latency(label: str, answer: Callable[[Any], object], questions: Sequence[Any]) -> None:
    answer(questions[0])
    times_ms = []
    for question in questions:
        began = time.perf_counter()
        answer(question)
        times_ms.append(1000 * (time.perf_counter() - began))
    median, slow = np.percentile(times_ms, [50, 95])
    print(f"{label:<44}{median:8.1f} ms, 95% within {slow:.1f} ms", flush=True)


def single_answers(home: Home, lake: Lake) -> None:
    rows, model = half_driven(lake, 300), home.load("route")
    trips = [rows.slice(a, b - a) for a, b in pairwise(trip_starts(rows, 300))]
    forecaster = PIPELINE.load(model.version, model.version.trained.served)
    latency(
        "one trip, as Arrow rows",
        lambda trip: forecaster.predict(trip, lake, steps=4, top=1),
        trips,
    )
    latency("one trip, pandas in and out", model.predict, [trip.to_pandas() for trip in trips])
    roads, at = forecaster.city.roads, datetime.fromtimestamp(lake_end_s(lake) - 8 * 3600, UTC)
    junctions = roads.to_degrees(roads.vertex_xy[roads.is_junction])[:, ::-1]
    ends = np.random.default_rng(0).choice(junctions, (60, 2)).tolist()
    latency("one recommendation, across the city", lambda pair: home.recommend(*pair, at=at), ends)


def main(data: Path, homes: Path | None = None) -> None:
    city = data / "route" / "sf"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        home = (homes or scratch) / "sf"
        ours_s = timed(
            "ingest", home, "ingest", "route", city / "cabs", "--roads", city / "roads.osm.pbf"
        )
        measure("fastmm script", [sys.executable, PEER, data], against_s=ours_s)
        timed("train", home, "train", "route")
        timed("evaluate", home, "evaluate", "route")
        lake = open_lake(Home(home).settings, "route")
        for count in (10, MANY_TRIPS):
            pq.write_table(half_driven(lake, count), scratch / "trips.parquet")
            files = scratch / "trips.parquet", "--output", scratch / "forecast.parquet"
            timed(f"predict, {count:,} trips", home, "predict", "route", *files)
        timed("congestion", home, "congestion")
        single_answers(Home(home), lake)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
