"""The Spark side of the task: it samples and joins tracks, fits networks and replays them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import pyarrow as pa

from trafficlib.accel import results
from trafficlib.accel.examples import Examples, prepare
from trafficlib.accel.forecaster import NAMES, AccelForecaster, named_ids
from trafficlib.accel.frames import HISTORY
from trafficlib.accel.jobs import Fitted, Job
from trafficlib.accel.model import Model
from trafficlib.accel.scores import BASELINES, ZERO, Replay, Scores
from trafficlib.accel.settings import AccelSettings, ModelName
from trafficlib.accel.split import Part, lot, part_of
from trafficlib.accel.storage import load_model, save_model
from trafficlib.accel.tracks import COLUMNS, Tracks
from trafficlib.accel.training import train_model
from trafficlib.errors import InputError
from trafficlib.task import EvaluateRequest, Evaluation, Pipeline, Trained, TrainRequest

if TYPE_CHECKING:
    from pyspark import Broadcast

    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Lake
    from trafficlib.store.versions import Version

METRIC = "RMSE over 5 s (m/s²)"
ROWS_PER_TASK = 500_000  # small recordings share a task
SEEN_SHARE = 0.85  # of the vehicles: those for training and validation
GROWTH_BEFORE_REFIT = 2  # a warm start keeps its clusters until the data has grown this much


class AccelPipeline(Pipeline):
    models = get_args(ModelName)
    split_by_time = False

    def train(self, run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
        settings, seed = run.settings.accel, run.settings.seed
        if request.model:
            settings = settings.model_copy(update={"models": (request.model,)})
        share = min(1, settings.max_rows / (SEEN_SHARE * lake.rows()))
        sample = partial(_sample_tracks, lake, settings.fold, share)
        tracks = Tracks.concat(run.map(sample, _groups(lake), "Joining vehicles to their leaders"))
        earlier = _to_start_from(request.previous, settings, lake)
        with run.stage("Cutting windows and clustering them"):
            examples = prepare(tracks, settings, seed, earlier.encoder if earlier else None)
        earlier = earlier if examples.reused else None
        threads = int(run.context.getConf().get("spark.task.cpus") or 1)
        shared = run.context.broadcast(examples)
        try:
            fit_all = partial(run.map, partial(_fit, shared, threads))
            outcome = train_model(
                examples, settings, fit_all, seed=seed, stored_rows=lake.rows(), earlier=earlier
            )
        finally:
            shared.destroy()
        save_model(outcome.model, folder)
        return Trained(
            served=min(outcome.errors, key=lambda name: outcome.errors[name]),
            candidates=outcome.errors,
            metric=METRIC,
            notes=results.training_notes(examples, share),
            panels=results.training_panels(outcome),
        )

    def evaluate(
        self, run: Run, lake: Lake, version: Version, request: EvaluateRequest
    ) -> Evaluation:
        model, name, sink = load_model(version.folder), request.model, request.sink
        replay = Replay(model, name, run.settings.accel.evaluate_every_frames, request.brief)
        if sink:
            names = (_read(lake, group, list(NAMES.values())) for group in _groups(lake))
            replay = replace(replay, keep_forecasts=True, named=set().union(*map(named_ids, names)))
        scores = Scores()
        for part, tables in run.stream(partial(_replay, lake, replay), _groups(lake), "Scoring"):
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
            notes=results.evaluation_notes(scores, name),
            warnings=[f"{name} is worse than predicting zero acceleration."] * worse,
            panels=[] if request.brief else results.evaluation_panels(scores, model, name),
        )

    def load(self, version: Version, model: str) -> AccelForecaster:
        return AccelForecaster(load_model(version.folder).only(model), model)


def _groups(lake: Lake) -> list[list[int]]:
    """Shards in order, gathered into tasks."""
    groups: list[list[int]] = []
    rows = ROWS_PER_TASK
    for shard, part in lake.parts().items():
        if rows + part.rows > ROWS_PER_TASK:
            groups.append([])
            rows = 0
        groups[-1].append(shard)
        rows += part.rows
    return groups


def _read(lake: Lake, shards: list[int], columns: list[str]) -> pa.Table:
    parts = lake.parts()
    return lake.read_files([parts[shard].path for shard in shards], columns=columns)


def _sample_tracks(lake: Lake, fold: int, share: float, shards: list[int]) -> Tracks:
    """That share of the training and validation vehicles. No test vehicle leaves the task."""
    clean = _read(lake, shards, list(COLUMNS))
    vehicle = clean["recording"].to_numpy(), clean["vehicle_id"].to_numpy()
    drawn = (part_of(*vehicle, fold) != Part.TEST) & (lot(*vehicle, draw=1) < share)
    return Tracks.of(clean, keep=drawn)


def _to_start_from(previous: Version | None, settings: AccelSettings, lake: Lake) -> Model | None:
    """Only equal settings give equal shapes, and the same vehicles to hold out."""
    if previous is None or settings.mlp.epochs or settings.recurrent.epochs:
        return None
    model = load_model(previous.folder)
    fresh = lake.rows() < GROWTH_BEFORE_REFIT * model.encoder_rows
    return model if fresh and model.settings == settings else None


def _fit(shared: Broadcast[Examples], threads: int, job: Job) -> Fitted:
    from trafficlib.accel.fit import fit_network  # only training tasks need torch

    return fit_network(job, shared.value.train, shared.value.validation, threads=threads)


def _replay(lake: Lake, replay: Replay, shards: list[int]) -> tuple[Scores, list[pa.Table]]:
    return replay(_read(lake, shards, [*COLUMNS, *NAMES.values()]))


PIPELINE = AccelPipeline()
