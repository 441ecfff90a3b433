"""Training one version: every candidate, then the blend and the intervals."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trafficlib.flow.health_panels import BadDay, bad_days_notes, bad_days_table
from trafficlib.flow.models.stored import (
    BASELINES,
    BLEND,
    CANDIDATES,
    IN_H2O,
    METRIC,
    MLP,
    MOJO,
    Chosen,
    Models,
)
from trafficlib.flow.schema import time_of
from trafficlib.flow.training import panels
from trafficlib.flow.training.choosing import choose
from trafficlib.flow.training.course import Course, plan_course
from trafficlib.flow.training.networks import train_networks
from trafficlib.flow.training.paper import Fitted, train_in_h2o
from trafficlib.flow.training.survey import survey
from trafficlib.panels import Panel
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.store.versions import Version
from trafficlib.task import Trained, TrainRequest


@dataclass(frozen=True)
class Fit:
    models: Models
    unhealthy: set[BadDay]
    panels: list[Panel]
    notes: list[str]


def train(run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
    wanted = [name for name in CANDIDATES if request.model in (name, None, BLEND) and name != BLEND]
    course = plan_course(run, lake, request)
    if course.tops_up and request.previous:
        fit = _top_up(run, course, request.previous, folder)
    else:
        fit = _fit(run, course, wanted, folder)
    fit.models.plan.members = run.settings.flow.members if MLP in wanted else 0
    errors = choose(run, course, fit.models, wanted)
    fit.models.save(folder)
    candidates = {name: error for name, error in errors.items() if name not in BASELINES}
    return Trained(
        served=request.model or min(candidates, key=candidates.__getitem__),
        candidates=candidates,
        metric=METRIC,
        seen_until=time_of(course.validation.stop),
        notes=[*course.notes, *bad_days_notes(fit.unhealthy, "training data"), *fit.notes],
        panels=[
            panels.candidates(errors, fit.models.plan),
            *fit.panels,
            bad_days_table(fit.unhealthy, "training data"),
        ],
    )


def _fit(run: Run, course: Course, wanted: Sequence[str], folder: Path) -> Fit:
    found = survey(run, course)
    in_torch = [name for name in wanted if name not in IN_H2O]
    networks = train_networks(run, course, found.neighbours, in_torch, found.fit.windows)
    models = Models(course.plan, {"neighbours": found.neighbours, **networks.arrays})
    fitted = Fitted()
    if set(wanted) & set(IN_H2O):
        earlier = course.previous.plan.chosen if course.previous else Chosen()
        fitted = train_in_h2o(run, wanted, found.fit.table, found.validation.table, earlier, folder)
    models.plan.chosen = fitted.chosen
    for name, model in fitted.models.items():
        models.plan.dense[name] = model.inputs, model.activation
        models.arrays[name] = model.weights
    return Fit(models, found.unhealthy, fitted.panels, fitted.notes)


def _top_up(run: Run, course: Course, version: Version, folder: Path) -> Fit:
    """The models that learn from a capped sample are carried over, so H2O is not started."""
    previous = course.previous
    assert previous is not None
    networks = train_networks(run, course, previous.arrays["neighbours"], [MLP], None)
    plan = course.plan.model_copy(
        update={"dense": previous.plan.dense, "chosen": previous.plan.chosen}
    )
    shutil.copy(version.folder / MOJO, folder)
    h2o_panels = version.trained.panels[1:-1]
    return Fit(Models(plan, previous.arrays | networks.arrays), networks.unhealthy, h2o_panels, [])
