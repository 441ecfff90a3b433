"""What one training run covers: its split of the time, its groups, and where it starts from."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.flow.grids import read_history
from trafficlib.flow.inputs.clock import holiday_country
from trafficlib.flow.inputs.neighbours import Link, group_stations, read_links
from trafficlib.flow.inputs.scene import Reach, Readings
from trafficlib.flow.models.stored import CANDIDATES, Group, Models, Plan
from trafficlib.flow.pieces import Piece, census, divide, stored_steps
from trafficlib.flow.schema import DAY, HOUR, step_from, time_of
from trafficlib.flow.settings import FlowSettings
from trafficlib.flow.training.sampling import Lessons
from trafficlib.runtime.run import Run
from trafficlib.scoring.splits import TEST_SHARE, VALIDATION_SHARE, split_by_time
from trafficlib.store.lake import Lake
from trafficlib.task import TrainRequest
from trafficlib.times import show_time

MAX_FIT_STEPS = 730 * DAY
MAX_FIT_CELLS = 4_000_000  # of one group, which bounds a task's memory; the newest are used
PIECE_WINDOWS = 2_000_000
TOP_UP_STEPS = 7 * DAY  # at least, so that it has every weekday
# Until this much of the data is new, H2O's capped sample would be nearly what it was.
REFIT_SHARE, REFIT_STEPS = 0.25, 28 * DAY
MAX_NEW_STATION_SHARE = 0.05  # with more than this, last night's groups are drawn up afresh


@dataclass(frozen=True)
class Course:
    """Small enough to pass into Spark tasks."""

    lake: Lake
    settings: Settings
    plan: Plan
    links: list[Link]
    spans: list[range]  # that each group is fitted on
    validation: range
    validation_windows: int
    validation_min_observed_share: float
    pieces: list[Piece]  # of the validation data
    previous: Models | None
    tops_up: (
        bool  # only `previous`'s residual networks are trained on, and on the newest days alone
    )
    notes: list[str]

    @property
    def groups(self) -> list[Group]:
        return [Group(*each) for each in enumerate(self.plan.groups)]

    def lessons(self, group: Group) -> Lessons:
        span, reach = self.spans[group.number or 0], self.plan.reach
        steps = reach.steps_behind(span) if self.tops_up else range(span.start - DAY, span.stop)
        readings = Readings(read_history(self.lake, group.stations, steps), reach)
        return Lessons.to_fit(readings, span, self.settings.flow.min_observed_share)


def plan_course(run: Run, lake: Lake, request: TrainRequest) -> Course:
    flow = run.settings.flow
    country = holiday_country(flow.holidays, flow.zone)
    fit, validation = _split(lake, request)
    seen, later = _stations(run, lake, fit, validation)
    reach = Reach(
        zone=flow.zone, country=country, history_days=min(flow.history_days, _taught_days(seen))
    )
    links = read_links(lake)
    previous = _usable_previous(request, reach, seen, validation)
    stations = previous.plan.groups if previous else _new_groups(seen, links, flow.group_size)
    groups = [Group(*each) for each in enumerate(stations)]
    notes = [
        f"Fitted on the data before {show_time(time_of(fit.stop), flow.zone)}, and chose "
        f"on the data from then to {show_time(time_of(validation.stop), flow.zone)}."
    ]
    measured = later["measured"].sum() >= 2 * HOUR
    if not measured:
        notes.append("Next to no validation flow was measured, so errors are of imputed values.")
    plan = Plan(reach=reach, groups=stations, validate_from=time_of(validation.start))
    spans = [_fit_span(seen.reindex(group)) for group in stations]
    if previous and _needs_only_a_top_up(request, previous.plan, flow, fit):
        plan.fitted_in_full = previous.plan.fitted_in_full or previous.plan.validate_from
        new_steps = fit.stop - step_from(previous.plan.validate_from)
        spans = [span[-max(new_steps, TOP_UP_STEPS) :] for span in spans]
        notes.append(
            f"Trained the previous version's mlp on the newest days. The other models are as "
            f"fitted on the data before {show_time(plan.fitted_in_full, flow.zone)}."
        )
    elif previous:
        notes.append("Started from the previous version's weights and search.")
    return Course(
        lake=lake,
        settings=run.settings,
        plan=plan,
        links=links,
        spans=spans,
        validation=validation,
        validation_windows=int(later["flows"].sum()),
        validation_min_observed_share=flow.min_observed_share if measured else 0,
        pieces=divide(
            lake, groups, validation, end=validation.stop, windows=PIECE_WINDOWS, slots=run.slots
        ),
        previous=previous,
        tops_up=plan.fitted_in_full is not None,
        notes=notes,
    )


def too_little_data(purpose: str) -> InputError:
    return InputError(
        f"There is too little healthy flow to {purpose}. Ingest at least a day of 5-minute data "
        "from working detectors, or move --validate-from and --until to where there is some."
    )


def _split(lake: Lake, request: TrainRequest) -> tuple[range, range]:
    """The shares are of the stored days, so that missing days cannot leave a part empty."""
    stored = stored_steps(lake)
    start, end = time_of(stored[0]), time_of(stored[-1] + 1)
    until = request.until or time_of(stored[int((1 - TEST_SHARE) * len(stored))])
    seen = stored[stored < step_from(until)]
    if len(seen) < HOUR and (len(seen) or not request.until):
        raise too_little_data("train on")
    usual = time_of(seen[int((1 - VALIDATION_SHARE) * len(seen))]) if len(seen) else None
    split = split_by_time(
        start, end, replace(request, until=until, validate_from=request.validate_from or usual)
    )
    middle = step_from(split.validate_from)
    last_fitted = stored[stored < middle][-1]
    fit = range(max(stored[0], last_fitted - MAX_FIT_STEPS), middle)
    return fit, range(middle, step_from(split.until))


def _stations(
    run: Run, lake: Lake, fit: range, validation: range
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The census of the stations that can be fitted, in each part of the time."""
    seen = census(run, lake, fit).query("flows > 0")
    if not len(seen):
        raise too_little_data("train on")
    later = census(run, lake, validation).reindex(seen.index).fillna(0)
    if not later["flows"].sum():
        raise too_little_data("validate on")
    return seen, later


def _new_groups(seen: pd.DataFrame, links: list[Link], size: int) -> list[list[str]]:
    """The one with the most measured flow goes first, since the others start from its networks."""
    groups = group_stations(seen.index, links, size)
    return sorted(
        groups, key=lambda group: (-seen.loc[group, ["measured", "flows"]].sum()).tolist()
    )


def _taught_days(seen: pd.DataFrame) -> int:
    """No model reads further back than training can teach it to. Days within a week read alike."""
    days = int(seen["last"].max() - seen["first"].min() + 1) // DAY
    return max(days - 1, 6) if days >= 2 else 0


def _fit_span(seen: pd.DataFrame) -> range:
    end = int(seen["last"].max()) + 1
    return range(max(int(seen["first"].min()), end - MAX_FIT_CELLS // len(seen)), end)


def _usable_previous(
    request: TrainRequest, reach: Reach, seen: pd.DataFrame, validation: range
) -> Models | None:
    """The previous version, if it read the same stations in the same way."""
    if request.previous is None:
        return None
    previous = Models.load(request.previous.folder)
    plan = previous.plan
    usable = (
        step_from(plan.validate_from) <= validation.start  # else it has learnt the answers
        and (plan.reach.zone, plan.reach.country) == (reach.zone, reach.country)
        and 0 <= reach.history_days - plan.reach.history_days <= 7
        and all(seen.index.isin(group).any() for group in plan.groups)
        and (~seen.index.isin(np.concatenate(plan.groups))).mean() <= MAX_NEW_STATION_SHARE
    )
    return previous if usable else None


def _needs_only_a_top_up(request: TrainRequest, plan: Plan, flow: FlowSettings, fit: range) -> bool:
    assert request.previous is not None
    is_whole = set(request.previous.trained.candidates) == set(CANDIDATES)
    new_steps = fit.stop - step_from(plan.fitted_in_full or plan.validate_from)
    little_is_new = new_steps < min(REFIT_SHARE * len(fit), REFIT_STEPS)
    return is_whole and plan.members == flow.members and little_is_new and not request.drifted
