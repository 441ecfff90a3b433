"""The paper's recipe against the default: python benchmarks/accel_race.py DATA_FOLDER

Each starts from the same clean US-101 rows, on one core. Processor time counts for cutting
windows, clustering and fitting, but not for judging both on the same validation vehicles.
"""

import sys
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from trafficlib.accel.evaluation.panels import SPANS
from trafficlib.accel.frames import HISTORY, HORIZON
from trafficlib.accel.inputs.tracks import Tracks
from trafficlib.accel.inputs.windows import Windows, for_scoring
from trafficlib.accel.models.network import Kind
from trafficlib.accel.settings import AccelSettings
from trafficlib.accel.split import Part, part_of
from trafficlib.accel.training.examples import prepare
from trafficlib.accel.training.fit import Progress, fit_network
from trafficlib.accel.training.jobs import Job
from trafficlib.config import load_settings
from trafficlib.files.find import find_sources
from trafficlib.files.read import read_clean
from trafficlib.task import ReadOptions, intake_of

PAPER = Path(__file__).parents[1] / "conf/paper.toml"


def every_tracks_segments(tracks: Tracks) -> Windows:
    """Segments of 10 s and 5 s that do not overlap, from all training tracks, however short."""
    windows = for_scoring(tracks, HISTORY + HORIZON)
    fitted = part_of(windows.now("recording"), windows.now("vehicle_id"), fold=0) == Part.TRAIN
    return windows[fitted]


def race(
    rows: pa.Table, settings: AccelSettings, kind: Kind, *, all_tracks: bool = False
) -> pd.DataFrame:
    """The skill of one unclustered network at each check, by the seconds spent until then."""
    began, stopped_s, skills = time.process_time(), 0.0, {}
    examples = prepare(Tracks.of(rows), settings, seed=0)
    train, validation = examples.train, examples.validation
    judged = validation[::4]
    if settings.windows == "segments":
        # The bare recipe: every history is 10 s, and no time goes on validation.
        windows = every_tracks_segments(train.windows.tracks) if all_tracks else examples.whole
        train, validation = examples.encoder.encode(windows), validation[:1]
    actual, epochs = judged.windows.actual(), count(1)

    def judge(progress: Progress) -> None:
        nonlocal stopped_s
        # Judging is slow, and the paper's network is long past its best by then.
        if (epoch := next(epochs)) > 30 and epoch % 10 and kind != "mlp":
            return
        paused = time.process_time()
        unclustered = replace(judged, clusters=0 * judged.clusters)
        errors = progress.module.export()(unclustered)[0] - actual
        skills[paused - began - stopped_s] = {
            span: 1 - np.nansum(errors[:, :frames] ** 2) / np.nansum(actual[:, :frames] ** 2)
            for span, frames in SPANS.items()
        }
        stopped_s += time.process_time() - paused

    job = Job(kind, kind, settings.mlp if kind == "mlp" else settings.recurrent, seed=0)
    fit_network(job, train, validation, threads=1, watch=judge)
    return pd.DataFrame.from_dict(skills, orient="index")


def compare(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    reached = ours[(ours >= theirs.max()).all(axis=1)]
    moments = {
        "BiLSTM at its best epoch": theirs.loc[theirs["1 s"].idxmax()],
        "BiLSTM after 100 epochs": theirs.iloc[-1],
        "default MLP on passing that best": reached.iloc[0],
        "default MLP on stopping": ours.iloc[-1],
    }
    table = {name: {"seconds": skill.name, **skill} for name, skill in moments.items()}
    print(pd.DataFrame(table).T.round(3).to_string())
    print(f"Time to its best skill: {reached.index[0] / theirs.index[-1]:.3f} of its training time")


def main(data: Path) -> None:
    default, paper = load_settings(), load_settings(config=PAPER)
    sources = find_sources([data / "accel/us101.csv.gz"])
    rows = read_clean(intake_of("accel"), sources, ReadOptions(default))[0]
    with threadpool_limits(1):
        # Imports and first calls are paid for here, outside the race.
        race(rows[:30_000], load_settings(pairs=["accel.mlp.max_steps=1"]).accel, "mlp")
        ours = race(rows, default.accel, "mlp")
        for tracks, all_tracks in ("tracks of 60 s or more", False), ("all tracks", True):
            print(f"\nThe paper's BiLSTM on {tracks}")
            compare(ours, race(rows, paper.accel, "lstm", all_tracks=all_tracks))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
