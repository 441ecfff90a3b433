"""Training one version: every candidate, then the blend and the intervals."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from trafficlib.flow.health_panels import bad_days_notes, bad_days_table
from trafficlib.flow.models.recurrent import RECURRENT
from trafficlib.flow.models.stored import (
    BASELINES,
    BLEND,
    CANDIDATES,
    IN_H2O,
    METRIC,
    MLP,
    Chosen,
    Group,
    Models,
)
from trafficlib.flow.schema import time_of
from trafficlib.flow.training import panels
from trafficlib.flow.training.choosing import Replay, calibrate, choose_blend, replay
from trafficlib.flow.training.course import Course, plan_course
from trafficlib.flow.training.paper import Fitted, train_in_h2o
from trafficlib.flow.training.sampling import Windows
from trafficlib.flow.training.survey import survey
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.task import Trained, TrainRequest

VALIDATION_WINDOWS = 120_000

Arrays = dict[str, np.ndarray]


def train(run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
    wanted = [name for name in CANDIDATES if request.model in (name, None, BLEND) and name != BLEND]
    course = plan_course(run, lake, request)
    found = survey(run, course)
    models = Models(course.plan, {"neighbours": found.neighbours})
    _train_in_torch(run, course, models, wanted, found.fit.windows)
    fitted = Fitted()
    if set(wanted) & set(IN_H2O):
        earlier = course.previous.plan.chosen if course.previous else Chosen()
        fitted = train_in_h2o(run, wanted, found.fit.table, found.validation.table, earlier, folder)
    models.plan.chosen = fitted.chosen
    for name, model in fitted.models.items():
        models.plan.dense[name] = model.inputs, model.activation
        models.arrays[name] = model.weights
    errors = _choose(run, course, models, wanted)
    models.save(folder)
    candidates = {name: error for name, error in errors.items() if name not in BASELINES}
    return Trained(
        served=request.model or min(candidates, key=candidates.__getitem__),
        candidates=candidates,
        metric=METRIC,
        seen_until=time_of(course.validation.stop),
        notes=[*course.notes, *bad_days_notes(found.unhealthy, "training data"), *fitted.notes],
        panels=[
            panels.candidates(errors, models.plan),
            *fitted.panels,
            bad_days_table(found.unhealthy, "training data"),
        ],
    )


def _train_in_torch(
    run: Run, course: Course, models: Models, wanted: Sequence[str], windows: Windows
) -> None:
    """One Spark task a network, the longest first."""
    flow = course.settings.flow
    jobs: dict[str, Callable[[], Arrays]] = {}
    before = course.previous.arrays if course.previous else {}
    light = replace(course, previous=None)  # a task needs only its own starting weights
    if MLP in wanted:
        models.plan.members = flow.members
        for group in course.groups:
            for member in range(flow.members):
                owner = f"{MLP}/{group.number}/{member}"
                neighbours = models.arrays["neighbours"][str(group.number)]
                jobs[owner] = partial(_member, light, group, neighbours, before.get(owner), member)
    for kind in filter(wanted.__contains__, RECURRENT):
        jobs[kind] = partial(_recurrent, light, kind, windows, before.get(kind))
    trained = run.map(lambda job: job(), list(jobs.values()), "Training the torch networks")
    models.arrays.update(zip(jobs, trained, strict=True))


def _member(
    course: Course, group: Group, neighbours: np.ndarray, start: Arrays | None, member: int
) -> Arrays:
    from trafficlib.flow.training.mlp import train_member

    seed = 1000 * course.settings.seed + member
    return train_member(course.lessons(group), neighbours, start, course.settings.flow.effort, seed)


def _recurrent(course: Course, kind: str, windows: Windows, start: Arrays | None) -> Arrays:
    from trafficlib.flow.training.recurrent import train_recurrent

    return train_recurrent(kind, windows, start, course.settings.flow.effort, course.settings.seed)


def _choose(run: Run, course: Course, models: Models, names: list[str]) -> dict[str, float]:
    """Fill in the blend and the intervals, and return every validation error."""
    share = min(1, VALIDATION_WINDOWS / course.validation_windows)
    work = partial(replay, course.lake, models, names, course.validation_min_observed_share, share)
    with run.stage("Choosing on validation data"):
        parts = run.map(work, course.pieces, "")
        validation = Replay.join([part for each in parts for part in each])
        if len(names) > 1:
            models.plan.blend = choose_blend(validation)
            validation.forecasts[BLEND] = np.sum(
                [share * validation.forecasts[name] for name, share in models.plan.blend.items()], 0
            )
        for name in validation.forecasts.keys() - BASELINES:
            calibration = calibrate(validation, name, course.settings.seed)
            models.arrays[f"intervals/{name}"] = asdict(calibration)
    return {name: validation.error(name) for name in validation.forecasts}
