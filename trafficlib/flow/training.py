"""Training one version: every candidate, then the blend and the intervals."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from trafficlib.flow import training_panels
from trafficlib.flow.choosing import Replay, calibrate, choose_blend, replay
from trafficlib.flow.course import Course, plan_course, too_little_data
from trafficlib.flow.h2o_training import Fitted, train_in_h2o
from trafficlib.flow.models import (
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
from trafficlib.flow.neighbours import neighbour_weights
from trafficlib.flow.pieces import Piece
from trafficlib.flow.recurrent import RECURRENT
from trafficlib.flow.sampling import Lessons, Sample, Windows, draw
from trafficlib.flow.scene import Scene
from trafficlib.flow.schema import HORIZONS, time_of
from trafficlib.flow.tabular import TARGET
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.task import Trained, TrainRequest

ROWS_PER_WINDOW = 3  # a window's twelve horizons say much the same
VALIDATION_ROWS_SHARE = 0.2  # of the rows that H2O trains on
VALIDATION_WINDOWS = 120_000
MIN_FIT_ROWS = 50
MIN_VALIDATION_ROWS = 10

Arrays = dict[str, np.ndarray]


def train(run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
    wanted = [name for name in CANDIDATES if request.model in (name, None, BLEND) and name != BLEND]
    course = plan_course(run, lake, request)
    models = Models(course.plan)
    fit, validation = draw_samples(run, course, models)
    _train_in_torch(run, course, models, wanted, fit.windows)
    fitted = Fitted()
    if set(wanted) & set(IN_H2O):
        earlier = course.previous.plan.chosen if course.previous else Chosen()
        fitted = train_in_h2o(run, wanted, fit.table, validation.table, earlier, folder)
    models.plan.chosen = fitted.chosen
    for name, model in fitted.models.items():
        models.plan.dense[name], models.arrays[name] = (
            (model.inputs, model.activation),
            model.weights,
        )
    errors = _choose(run, course, models, wanted)
    models.save(folder)
    candidates = {name: error for name, error in errors.items() if name not in BASELINES}
    return Trained(
        served=request.model or min(candidates, key=candidates.__getitem__),
        candidates=candidates,
        metric=METRIC,
        seen_until=time_of(course.validation.stop),
        notes=[*course.notes, *fitted.notes],
        panels=[training_panels.candidates(errors, models.plan), *fitted.panels],
    )


def draw_samples(run: Run, course: Course, models: Models) -> tuple[Sample, Sample]:
    """Also finds each group's neighbours, on which its samples depend."""
    with run.stage("Building the inputs"):
        drawn = run.map(partial(_study_group, course), course.groups, "")
        models.arrays["neighbours"] = {str(at): weights for at, (weights, _) in enumerate(drawn)}
        pieces = run.map(partial(_draw_piece, course, models), course.pieces, "")
    fit = [sample for _, samples in drawn for sample in samples]
    validation = [sample for samples in pieces for sample in samples]
    for part, samples, fewest in (
        ("train on", fit, MIN_FIT_ROWS),
        ("validate on", validation, MIN_VALIDATION_ROWS),
    ):
        if sum(len(sample.table[TARGET]) for sample in samples) < fewest:
            raise too_little_data(part)
    return Sample.join(fit), Sample.join(validation)


def _study_group(course: Course, group: Group) -> tuple[np.ndarray, list[Sample]]:
    lessons = course.lessons(group)
    scene = Scene(lessons.readings, lessons.span)
    if course.previous:  # its networks have learnt these
        neighbours = course.previous.arrays["neighbours"][str(group.number)]
    else:
        neighbours = neighbour_weights(scene, course.links)
    rows = course.settings.flow.search.rows / len(course.groups)
    seed = course.settings.seed
    return neighbours, draw(
        lessons, scene, neighbours, rows=rows, per_window=ROWS_PER_WINDOW, seed=seed
    )


def _draw_piece(course: Course, models: Models, piece: Piece) -> list[Sample]:
    readings = piece.read(course.lake, course.plan.reach)
    return draw(
        Lessons.of(readings, piece.moments, course.validation_min_observed_share),
        Scene(readings, piece.moments),
        models.arrays["neighbours"][str(piece.group.number)],
        rows=VALIDATION_ROWS_SHARE * course.settings.flow.search.rows / len(course.pieces),
        per_window=HORIZONS if course.validation_windows < 3000 else ROWS_PER_WINDOW,
        seed=course.settings.seed,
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
    from trafficlib.flow.mlp_training import train_member

    seed = 1000 * course.settings.seed + member
    return train_member(course.lessons(group), neighbours, start, course.settings.flow.effort, seed)


def _recurrent(course: Course, kind: str, windows: Windows, start: Arrays | None) -> Arrays:
    from trafficlib.flow.recurrent_training import train_recurrent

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
