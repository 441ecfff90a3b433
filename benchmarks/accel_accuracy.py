"""Skill on unseen US-101 vehicles in five folds: python benchmarks/accel_accuracy.py DATA_FOLDER

Further arguments are settings, such as accel.road_profile=false.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from trafficlib import training
from trafficlib.accel.split import FOLDS
from trafficlib.config import load_settings
from trafficlib.files.find import find_sources
from trafficlib.runtime.run import Run, shut_down
from trafficlib.store.ingest import ingest
from trafficlib.task import ReadOptions, intake_of


def score_fold(run: Run) -> pd.DataFrame:
    """The skill tables of one fold, with the served candidate also under the name "served"."""
    served = training.train(run, "accel").trained.served
    _, evaluation = training.evaluate(run, "accel")
    print(f"Fold {run.settings.accel.fold} serves {served}.", *evaluation.notes)
    rows = pd.concat(
        pd.DataFrame(panel.rows).assign(table=panel.title, fold=run.settings.accel.fold)
        for panel in evaluation.panels
        if panel.kind == "table" and panel.title.startswith("Skill")
    )
    own = rows[rows["model"].isin([served, f"{served} without the road profile"])]
    named = own.assign(model=own["model"].str.replace(served, "served", n=1))
    return pd.concat([named, rows[~rows["model"].str.endswith("profile")]])


def main(data: Path, pairs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as home:
        runs = [
            Run(load_settings(home, pairs=[*pairs, f"accel.fold={fold}"])) for fold in range(FOLDS)
        ]
        sources = find_sources([data / "accel/us101.csv.gz"])
        try:
            ingest(runs[0], intake_of("accel"), sources, ReadOptions(runs[0].settings))
            rows = pd.concat(map(score_fold, runs)).set_index(["table", "model", "fold"])
        finally:
            shut_down()
    print(rows.xs("served", level="model").sort_index().to_string(), end="\n\n")
    means = rows.astype(float).groupby(["table", "model"], sort=False).mean()
    print(means.sort_index(level="table", sort_remaining=False).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
