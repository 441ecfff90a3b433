"""Training one version: Spark tasks sample and join the tracks, and then fit the networks."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trafficlib.accel.inputs.tracks import COLUMNS, Tracks
from trafficlib.accel.models.model import METRIC, Model
from trafficlib.accel.models.storage import load_model, save_model
from trafficlib.accel.settings import AccelSettings
from trafficlib.accel.shards import shard_groups
from trafficlib.accel.split import Part, lot, part_of
from trafficlib.accel.training import panels
from trafficlib.accel.training.candidates import train_model
from trafficlib.accel.training.examples import Examples, prepare
from trafficlib.accel.training.jobs import Fitted, Job
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.store.versions import Version
from trafficlib.task import Trained, TrainRequest

if TYPE_CHECKING:
    from pyspark import Broadcast

SEEN_SHARE = 0.85  # of the vehicles: those for training and validation
GROWTH_BEFORE_REFIT = 1.25  # nights only top up until the data has grown this much


def train(run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
    settings, seed = run.settings.accel, run.settings.seed
    if request.model:
        settings = settings.model_copy(update={"models": (request.model,)})
    share = min(1, settings.max_rows / (SEEN_SHARE * lake.rows()))
    sample = partial(_sample_tracks, lake, settings.fold, share)
    tracks = Tracks.concat(run.map(sample, shard_groups(lake), "Joining vehicles to their leaders"))
    earlier = None if request.drifted else _to_start_from(request.previous, settings, lake)
    with run.stage("Cutting windows and clustering them"):
        examples = prepare(tracks, settings, seed, earlier.encoder if earlier else None)
    earlier = earlier if examples.reused else None
    threads = int(run.context.getConf().get("spark.task.cpus") or 1)
    with run.sharing(examples) as shared:
        fit_all = partial(run.map, partial(_fit, shared, threads))
        outcome = train_model(
            examples, settings, fit_all, seed=seed, stored_rows=lake.rows(), earlier=earlier
        )
    save_model(outcome.model, folder)
    return Trained(
        served=min(outcome.errors, key=lambda name: outcome.errors[name]),
        candidates=outcome.errors,
        metric=METRIC,
        notes=panels.training_notes(examples, share),
        panels=panels.training_panels(outcome),
    )


def _sample_tracks(lake: Lake, fold: int, share: float, shards: list[int]) -> Tracks:
    """That share of the training and validation vehicles. No test vehicle leaves the task."""
    clean = lake.read(shards=shards, columns=list(COLUMNS))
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
    from trafficlib.accel.training.fit import fit_network  # only training tasks need torch

    return fit_network(job, shared.value.train, shared.value.validation, threads=threads)
