"""Whole commands, timed with defaults: python benchmarks/accel_speed.py DATA_FOLDER

Times US-101, then US-101 repeated under new recordings to the size of all NGSIM. Memory is the
peak proportional set size of the command and all its children, which needs Linux.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from timing import measure, timed

from trafficlib.config import load_settings
from trafficlib.files.find import find_sources
from trafficlib.files.read import read_clean
from trafficlib.forecasting import Predictor
from trafficlib.store.registry import Registry
from trafficlib.task import ReadOptions, intake_of

PAPER = Path(__file__).parents[1] / "conf/paper.toml"
PEERS = Path(__file__).with_name("accel_peers.py")
ALL_OF_NGSIM_ROWS = 12_000_000
MANY_VEHICLES = 100_000
DAY_MS = 86_400_000


def repeat(rows: pa.Table, copies: int, path: Path) -> Path:
    """Each copy is a day later, and so in recordings of its own."""
    at = rows.column_names.index("Global_Time")
    with csv.CSVWriter(path, rows.schema) as writer:
        for copy in range(copies):
            writer.write(rows.set_column(at, "Global_Time", pc.add(rows[at], copy * DAY_MS)))
    return path


def first_frames(rows: pa.Table, frames: int) -> pa.Table:
    tracks = rows.to_pandas()
    recording = tracks["Global_Time"] - 100 * tracks["Frame_ID"]
    age = tracks.groupby([recording, "Vehicle_ID"])["Frame_ID"].rank()
    return rows.filter(age.to_numpy() <= frames)


def latency(home: Path, tracks: Path) -> None:
    settings = load_settings(home)
    version = Registry(settings, "accel").require_champion()
    vehicle = read_clean(intake_of("accel"), find_sources([tracks]), ReadOptions(settings))[0][:100]
    for name in version.trained.candidates:
        predictor = Predictor.load(version, name, ReadOptions(settings))
        times_ms = []
        for _ in range(500):
            began = time.perf_counter()
            predictor.from_rows(vehicle)
            times_ms.append(1000 * (time.perf_counter() - began))
        median, slow = np.quantile(times_ms, [0.5, 0.99])
        label = f"one vehicle, {name}{' (served)' * (name == version.trained.served)}"
        print(f"{label:<44}{median:8.2f} ms, 99th percentile {slow:.2f}", flush=True)


def main(data: Path, folder: Path) -> None:
    us101, small, large = data / "accel/us101.csv.gz", folder / "small", folder / "large"
    rows, output = csv.read_csv(us101), ("--output", folder / "forecast.parquet")
    timed("ingest US-101", small, "ingest", "accel", us101)
    timed("train", small, "train", "accel")
    timed("evaluate", small, "evaluate", "accel")
    timed("predict 427 vehicles", small, "predict", "accel", us101, *output)
    latency(small, us101)
    copies = -(-ALL_OF_NGSIM_ROWS // len(rows))
    everything = repeat(rows, copies, folder / "everything.csv")
    ours_s = timed(f"ingest {copies * len(rows):,} rows", large, "ingest", "accel", everything)
    for peer in "spark", "pandas":
        command: list[str | Path] = [sys.executable, PEERS, peer, everything, folder / peer]
        measure(f"  a {peer} script", command, against_s=ours_s)
    timed("train", large, "train", "accel")
    timed("evaluate", large, "evaluate", "accel")
    copies = -(-MANY_VEHICLES // 427)
    many = repeat(first_frames(rows, 100), copies, folder / "many.csv")
    timed(f"predict {copies * 427:,} vehicles", small, "predict", "accel", many, *output)
    timed("train as in the paper", small, "train", "accel", "--config", PAPER)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
