"""Accuracy on real data: python benchmarks/flow_accuracy.py DATA_FOLDER

Further arguments pick cases: pems08, pems08_1h, day_first, la_2018. PEMS08 is scored from the
written forecasts, as the literature scores it: raw targets, with only the zeros masked.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lives import PEMS08_SPLIT
from timing import timed

from trafficlib.home import Home
from trafficlib.panels import Table

PEMS08_TEST_FROM = 14_279
WEEK = 2016


def ingest_pems08(data: Path, home: Path) -> None:
    options: list[str | Path] = [
        "--start",
        "2016-07-01T00:00",
        "--links",
        data / "pems08/distance.csv",
    ]
    timed("ingest", home, "ingest", "flow", data / "pems08/PEMS08.npz", *options)


def pems08(data: Path, home: Path) -> None:
    ingest_pems08(data, home)
    timed("train", home, "train", "flow", *PEMS08_SPLIT)
    timed("evaluate", home, "evaluate", "flow")
    timed("predict", home, "predict", "flow")
    show_scores(home)
    for model in (None, "dnn"):
        show_standard_scores(data, home, model)


def pems08_1h(data: Path, home: Path) -> None:
    ingest_pems08(data, home)
    options = ["--model", "mlp", "--set", "flow.history_days=0", "--set", "flow.members=2"]
    timed("train", home, "train", "flow", *PEMS08_SPLIT, *options)
    show_standard_scores(data, home, None)


def day_first(data: Path, home: Path) -> None:
    timed("ingest", home, "ingest", "flow", data / "odd/day_first_*.csv")
    timed("train", home, "train", "flow", "--until", "2016-03-01")
    timed("evaluate", home, "evaluate", "flow")
    show_scores(home)


def la_2018(data: Path, home: Path) -> None:
    timed("ingest", home, "ingest", "flow", data / "la_2018")
    timed("train", home, "train", "flow")
    timed("evaluate", home, "evaluate", "flow")
    show_scores(home)


def show_scores(home: Path) -> None:
    version = Home(home).load("flow").version
    evaluation = version.evaluation()
    assert evaluation is not None
    for panel in [version.trained.panels[0], *evaluation.panels]:
        if isinstance(panel, Table) and (panel.printed or panel is version.trained.panels[0]):
            print(f"\n{panel.title}\n{pd.DataFrame(panel.rows).to_string(index=False)}")
    print(f"Served: {version.trained.served}", *evaluation.notes, sep="\n", flush=True)


def show_standard_scores(data: Path, home: Path, model: str | None) -> None:
    output = home / "forecasts.parquet"
    choice = ["--model", model] if model else []
    timed("evaluate with --output", home, "evaluate", "flow", *choice, "--output", output)
    flow = np.load(data / "pems08/PEMS08.npz")["data"][..., 0]
    repeats = (flow[WEEK:] == flow[:-WEEK])[PEMS08_TEST_FROM - WEEK :].mean(axis=0) > 0.5
    rows = pd.read_parquet(output, columns=["station", "flow_veh", "lower", "upper", "actual"])
    assert len(rows) == 3566 * 170 * 12, "the standard split has 3,566 windows"
    rows = rows[rows["actual"] > 0]
    live = ~rows["station"].isin([str(station) for station in np.flatnonzero(repeats)])
    for label, part in (("all 170", rows), (f"the {(~repeats).sum()} live", rows[live])):
        error = part["flow_veh"] - part["actual"]
        print(
            f"{model or 'served':<7}{label:<13} MAE {error.abs().mean():.3f}"
            f"  RMSE {np.sqrt((error**2).mean()):.3f}"
            f"  coverage {part['actual'].between(part['lower'], part['upper']).mean():.1%}",
            flush=True,
        )


CASES = {case.__name__: case for case in (pems08, pems08_1h, day_first, la_2018)}

if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](Path(sys.argv[1]) / "flow", Path(folder))
