"""Fits a version: the shared networks first, then each cluster's, then the intervals."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from trafficlib.accel.inputs.encoder import Inputs
from trafficlib.accel.models.idm import calibrate
from trafficlib.accel.models.model import Candidate, Experts, Model, cluster_name
from trafficlib.accel.models.network import CELLS
from trafficlib.accel.settings import AccelSettings
from trafficlib.accel.training.examples import Examples
from trafficlib.accel.training.jobs import Fitted, Job
from trafficlib.scoring.intervals import error_bounds

IDM_WINDOWS = 3000
TOP_UP_SHARE = 0.2  # of the steps that fine-tuning may take

# Runs jobs side by side, under a label for the progress bar.
FitAll = Callable[[list[Job], str], list[Fitted]]


@dataclass(frozen=True)
class Outcome:
    model: Model
    errors: dict[str, float]  # each candidate's validation RMSE, in m/s²
    curves: dict[str, np.ndarray]  # of the shared networks


def train_model(
    examples: Examples,
    settings: AccelSettings,
    fit_all: FitAll,
    *,
    seed: int,
    stored_rows: int,
    earlier: Model | None = None,
) -> Outcome:
    """`earlier` is a model with the same encoder. Its shared networks are then topped up, and its
    clusters' are carried over: they take most of the time, and a little new data hardly moves them.
    """
    jobs = _shared_jobs(settings, seed)
    if earlier:
        jobs = [_top_up(job, earlier) for job in jobs]
    fits = shared = _run(fit_all, jobs, "Training the shared networks")
    if not earlier:
        jobs = _cluster_jobs(jobs, shared, examples, settings)
        fits = shared | _run(fit_all, jobs, "Training each cluster's networks")
    networks = {name: fit.network for name, fit in fits.items()}
    model = Model(
        settings=settings,
        encoder=examples.encoder,
        encoder_rows=earlier.encoder_rows if earlier else stored_rows,
        networks=earlier.networks | networks if earlier else networks,
        candidates={},
        driver=calibrate(examples.whole.sample(IDM_WINDOWS, np.random.default_rng(seed))),
    )
    candidates: dict[str, Candidate] = {}
    errors: dict[str, float] = {}
    for name in settings.models:
        experts = _experts(name, model, examples.validation)
        candidates[name], errors[name] = _calibrated(model, experts, examples.validation)
    curves = {name: fit.curve for name, fit in shared.items()}
    return Outcome(replace(model, candidates=candidates), errors, curves)


def _run(fit_all: FitAll, jobs: list[Job], label: str) -> dict[str, Fitted]:
    return {job.name: fit for job, fit in zip(jobs, fit_all(jobs, label), strict=True)}


def _top_up(job: Job, earlier: Model) -> Job:
    steps = math.ceil(TOP_UP_SHARE * job.settings.max_steps)
    settings = job.settings.model_copy(update={"max_steps": steps})
    return replace(job, settings=settings, start=earlier.networks[job.name])


def _members(settings: AccelSettings) -> list[str]:
    return [f"mlp {member + 1}" for member in range(settings.mlp.members)]


def _shared_jobs(settings: AccelSettings, seed: int) -> list[Job]:
    wanted, jobs = set(settings.models), []
    if wanted & {"mlp", "mlp_clusters"}:
        members = enumerate(_members(settings), start=seed)
        jobs += [Job(name, "mlp", settings.mlp, own_seed) for own_seed, name in members]
    return jobs + [
        Job(cell, cell, settings.recurrent, seed) for cell in CELLS if wanted & {cell, "hybrid"}
    ]


def _cluster_jobs(
    shared_jobs: list[Job], shared: dict[str, Fitted], examples: Examples, settings: AccelSettings
) -> list[Job]:
    clusters, jobs = _trainable_clusters(examples, settings.min_cluster_vehicles), []
    for job in shared_jobs:
        if ("mlp_clusters" if job.kind == "mlp" else "hybrid") not in settings.models:
            continue
        fine_tune = job.kind == "mlp" or settings.recurrent.fine_tune
        start = shared[job.name].network if fine_tune else None
        jobs += [
            replace(job, name=cluster_name(job.name, cluster), cluster=cluster, start=start)
            for cluster in clusters
        ]
    return jobs


def _trainable_clusters(examples: Examples, fewest_vehicles: int) -> list[int]:
    """Those with enough vehicles to fit on, and a fifth as many to choose on."""

    def vehicles(inputs: Inputs, cluster: int) -> int:
        return inputs.windows[inputs.clusters.argmax(1) == cluster].vehicles()

    return [
        cluster
        for cluster in range(len(examples.encoder.mixture))
        if vehicles(examples.train, cluster) >= fewest_vehicles
        and vehicles(examples.validation, cluster) >= fewest_vehicles / 5
    ]


def _experts(candidate: str, model: Model, validation: Inputs) -> Experts:
    clusters, members = len(model.encoder.mixture), _members(model.settings)
    match candidate:
        case "mlp":
            return [members] * clusters
        case "mlp_clusters":
            teams = zip(*map(model.by_cluster, members), strict=True)
            return [[name for [name] in team] for team in teams]
        case "hybrid":
            return _better_cells(model, validation)
        case _:
            return [[candidate]] * clusters


def _better_cells(model: Model, validation: Inputs) -> Experts:
    """For each cluster, its LSTM or its GRU: whichever errs less on its validation windows."""
    choices = [model.by_cluster(cell) for cell in CELLS]
    likeliest, actual = validation.clusters.argmax(1), validation.windows.actual()
    errors = []
    for experts in choices:
        squares = np.square(actual - model.consult(experts, validation, mix=False)[0])
        errors.append(np.bincount(likeliest, np.nansum(squares, 1), minlength=len(experts)))
    return [choices[cell][cluster] for cluster, cell in enumerate(np.argmin(errors, axis=0))]


def _calibrated(model: Model, experts: Experts, validation: Inputs) -> tuple[Candidate, float]:
    accel, spread = model.consult(experts, validation, mix=model.settings.mix_clusters)
    errors = validation.windows.actual() - accel
    bounds = error_bounds(errors / spread).astype(np.float32)
    return Candidate(experts, bounds), float(np.sqrt(np.nanmean(np.square(errors))))
