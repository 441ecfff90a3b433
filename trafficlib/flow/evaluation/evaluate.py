"""Scoring a version on the test data, beside its other candidates and the baselines."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from trafficlib.errors import InputError
from trafficlib.flow.evaluation import panels
from trafficlib.flow.evaluation.scores import SUMS, mae
from trafficlib.flow.evaluation.tally import Replayer, Tally
from trafficlib.flow.inputs.health import DEAD, IMPLAUSIBLE, NO_DATA, STATUSES, STUCK
from trafficlib.flow.models.stored import BASELINES, LAST_VALUE, METRIC, Models
from trafficlib.flow.pieces import census, divide, stored_steps
from trafficlib.flow.schema import DAY, HORIZONS, step_from, time_of
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.store.versions import Version
from trafficlib.task import EvaluateRequest, Evaluation
from trafficlib.times import show_time

PIECE_WINDOWS = 1_000_000
PIECE_WINDOWS_WITH_OUTPUT = 80_000  # each is twelve rows on the driver
EXAMPLE_STATIONS = 40
EXAMPLE_STEPS = 2 * DAY
NAMED_STATIONS = 8


def evaluate(run: Run, lake: Lake, version: Version, request: EvaluateRequest) -> Evaluation:
    """Every window whose twelve targets all lie from `since` on and within the stored time."""
    models = Models.load(version.folder)
    assert request.since is not None
    since, end = step_from(request.since), stored_steps(lake)[-1] + 1
    moments = range(since - 1, end - HORIZONS)
    if not moments:
        raise InputError(
            f"There is not an hour of flow from {show_time(request.since, models.plan.reach.zone)} "
            "on to evaluate. Ingest newer data, or train with an earlier --until."
        )
    seen = census(run, lake, range(since, end))
    others = [] if request.brief else list(version.trained.candidates)
    replayer = Replayer(
        lake,
        models,
        names=list(dict.fromkeys([request.model, *others, *BASELINES])),
        min_observed_share=run.settings.flow.min_observed_share,
        example_stations=frozenset([] if request.brief else _examples(seen)),
        examples_from=moments.stop - EXAMPLE_STEPS,
        with_table=request.sink is not None,
    )
    windows = PIECE_WINDOWS_WITH_OUTPUT if request.sink else PIECE_WINDOWS
    groups = models.groups_of(seen.index)
    pieces = divide(lake, groups, moments, end=end, windows=windows, slots=run.slots)
    total = _blank(list(seen.index), replayer.names)
    with run.sharing(replayer) as shared:
        for tally in run.stream(
            lambda piece: shared.value(piece), pieces, "Replaying the test data"
        ):
            if request.sink and tally.table:
                request.sink(tally.table)
            _add(total, tally)
    return _report(total, models, replayer, range(since, end), brief=request.brief)


def _examples(seen: pd.DataFrame) -> Iterable[str]:
    """An even spread of the stations that have a flow."""
    names = seen.query("flows > 0").index
    return names[:: 1 + (len(names) - 1) // EXAMPLE_STATIONS] if len(names) else []


def _blank(stations: list[str], names: list[str]) -> Tally:
    sums = {name: np.zeros((len(SUMS), HORIZONS, len(stations))) for name in names}
    return Tally(stations, sums, np.zeros(HORIZONS), np.zeros((2, len(stations))), {}, Counter())


def _add(total: Tally, tally: Tally) -> None:
    at = pd.Index(total.stations).get_indexer(tally.stations)
    own, at = at >= 0, at[at >= 0]
    for name, sums in tally.sums.items():
        total.sums[name][..., at] += sums[..., own]
    total.covered += tally.covered
    total.weeks[:, at] += tally.weeks[:, own]
    total.unscored.update(tally.unscored)
    for day, status in tally.status.items():
        total.status.setdefault(day, np.full(len(total.stations), NO_DATA, np.int8))[at] = status[
            own
        ]
    for station, points in tally.examples.items():
        total.examples.setdefault(station, {}).update(points)


def _report(
    total: Tally, models: Models, replayer: Replayer, steps: range, *, brief: bool
) -> Evaluation:
    name, zone = replayer.names[0], models.plan.reach.zone
    sums = total.sums[name]
    by_station = sums[0].sum(axis=0)
    unscored = _some(total, by_station == 0)
    if not by_station.any():
        raise InputError(
            f"Nothing can be scored: no healthy interval of the test data was at least "
            f"{replayer.min_observed_share:.0%} observed. Unscored: {unscored}. To score imputed "
            "values too, set flow.min_observed_share=0."
        )
    scored = int(by_station.sum())
    first, last = (show_time(time_of(step), zone) for step in (steps[0], steps[-1]))
    notes = [f"Scored from {first} to {last}, at {np.count_nonzero(by_station):,} of the stations."]
    notes += [
        f"Left out {count:,} forecasts: {why}." for why, count in total.unscored.items() if count
    ]
    notes.append(f"The 90% intervals held {total.covered.sum() / scored:.1%} of the flows.")
    repeats = total.weeks[1] > total.weeks[0] / 2
    if repeats.any() and by_station[~repeats].any():
        notes.append(
            f"Stations that mostly repeat last week's values, which flatters a model that reads "
            f"them: {repeats.sum():,}. On the other {(~repeats).sum():,}, the MAE is "
            f"{mae(sums[..., ~repeats]):.2f}."
        )
    warnings = _health_warnings(total)
    if unscored:
        warnings.append(f"Unscored, having no healthy and observed interval: {unscored}.")
    if mae(sums) > mae(total.sums[LAST_VALUE]):
        warnings.append(f"The model {name} does worse than repeating the last value.")
    return Evaluation(
        metric=METRIC,
        error=mae(sums),
        baselines={baseline: mae(total.sums[baseline]) for baseline in BASELINES},
        scored=scored,
        notes=notes,
        warnings=warnings,
        panels=[] if brief else panels.all_panels(total, name, models.plan),
    )


def _health_warnings(total: Tally) -> list[str]:
    day = max(total.status)
    return [
        f"On {day}, {STATUSES[status]}: {stations}."
        for status in (DEAD, STUCK, IMPLAUSIBLE)
        if (stations := _some(total, total.status[day] == status))
    ]


def _some(total: Tally, chosen: np.ndarray) -> str:
    names = [total.stations[at] for at in np.flatnonzero(chosen)]
    more = len(names) - NAMED_STATIONS
    listed = ", ".join(names[:NAMED_STATIONS]) + (f" and {more:,} more" if more > 0 else "")
    return f"station{'s' * (len(names) > 1)} {listed}" if names else ""
