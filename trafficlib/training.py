"""Training a task's next version, and scoring a version."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

from trafficlib.errors import InputError
from trafficlib.files.output import Sink, in_zone
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake, open_lake
from trafficlib.store.registry import Registry
from trafficlib.store.versions import Version
from trafficlib.task import EvaluateRequest, Evaluation, TrainRequest, intake_of, pipeline_of
from trafficlib.times import parse_time, show_time

Time = str | datetime | None


def train(
    run: Run, task: str, model: str | None = None, validate_from: Time = None, until: Time = None
) -> Version:
    """Train by hand: the new version becomes the champion."""
    pipeline, lake = pipeline_of(task), open_lake(run.settings, task)
    if model is not None and model not in pipeline.models:
        raise InputError(
            f"{task} has no model '{model}'. Choose from {', '.join(pipeline.models)}."
        )
    lake.require_data()
    request = TrainRequest(model, _time(run, lake, validate_from), _time(run, lake, until))
    version = train_version(run, lake, request)
    Registry(run.settings, task).promote(version.number, "promoted: trained by hand")
    return version


def train_version(run: Run, lake: Lake, request: TrainRequest) -> Version:
    """Train and register, but do not promote."""
    registry = Registry(run.settings, lake.task)
    registry.champion()  # an unreachable or too new registry should fail now, not after training
    pipeline = pipeline_of(lake.task)
    with registry.new_folder() as folder, ThreadPoolExecutor(1) as meanwhile:
        opened = meanwhile.submit(registry.connect)  # MLflow takes seconds to open
        trained = pipeline.train(run, lake, request, folder)
        opened.result()
        return registry.register(folder, trained, lake.fingerprint())


def evaluate(
    run: Run, task: str, model: str | None = None, since: Time = None, sink: Sink | None = None
) -> tuple[Version, Evaluation]:
    """Score the champion on stored data that its training did not use."""
    registry, lake = Registry(run.settings, task), open_lake(run.settings, task)
    version = registry.require_champion()
    lake.require_data()
    zone, seen_until = intake_of(task).zone(run.settings, lake), version.trained.seen_until
    request = EvaluateRequest(version.candidate(model), _time(run, lake, since) or seen_until)
    if request.since and seen_until and request.since < seen_until:
        raise InputError(
            f"Version {version.number} was trained on data up to {show_time(seen_until, zone)}. "
            "Give a --since from then on, or train again with --until."
        )
    if sink is not None:
        request = replace(request, sink=lambda table: sink(in_zone(table, zone)))
    evaluation = pipeline_of(task).evaluate(run, lake, version, request)
    if request.model == version.trained.served:
        registry.record_scores(version, evaluation)
    return version, evaluation


def _time(run: Run, lake: Lake, time: Time) -> datetime | None:
    if time is None:
        return None
    if not pipeline_of(lake.task).split_by_time:
        raise InputError(f"{lake.task} is not split by time, so leave out the time options.")
    return parse_time(time, intake_of(lake.task).zone(run.settings, lake))
