"""Scoring a version on the test vehicles, beside its other candidates and the baselines."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import pyarrow as pa

from trafficlib.accel.evaluation import panels
from trafficlib.accel.evaluation.scores import BASELINES, ZERO, Replay, Scores
from trafficlib.accel.forecaster import NAMES, named_ids
from trafficlib.accel.frames import HISTORY
from trafficlib.accel.inputs.tracks import COLUMNS
from trafficlib.accel.models.model import METRIC
from trafficlib.accel.models.storage import load_model
from trafficlib.accel.shards import shard_groups
from trafficlib.errors import InputError
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.store.versions import Version
from trafficlib.task import EvaluateRequest, Evaluation


def evaluate(run: Run, lake: Lake, version: Version, request: EvaluateRequest) -> Evaluation:
    model, name, sink = load_model(version.folder), request.model, request.sink
    replay = Replay(model, name, run.settings.accel.evaluate_every_frames, request.brief)
    if sink:
        names = (
            lake.read(shards=group, columns=list(NAMES.values())) for group in shard_groups(lake)
        )
        replay = replace(replay, keep_forecasts=True, named=set().union(*map(named_ids, names)))
    scores = Scores()
    for part, tables in run.stream(partial(_replay, lake, replay), shard_groups(lake), "Scoring"):
        scores.add(part)
        if sink and tables:
            sink(pa.concat_tables(tables))
    if not scores.errors or not (served := scores.errors[HISTORY, name]).count.any():
        raise InputError(
            "No test vehicle has an unbroken track of 7 s; 15% of the vehicles are kept for "
            "testing. Ingest more tracks."
        )
    worse = served.rmse > scores.errors[HISTORY, ZERO].rmse
    return Evaluation(
        metric=METRIC,
        error=served.rmse,
        baselines={each: scores.errors[HISTORY, each].rmse for each in BASELINES},
        scored=int(served.count.sum()),
        notes=panels.evaluation_notes(scores, name),
        warnings=[f"{name} is worse than predicting zero acceleration."] * worse,
        panels=[] if request.brief else panels.evaluation_panels(scores, model, name),
    )


def _replay(lake: Lake, replay: Replay, shards: list[int]) -> tuple[Scores, list[pa.Table]]:
    return replay(lake.read(shards=shards, columns=[*COLUMNS, *NAMES.values()]))
