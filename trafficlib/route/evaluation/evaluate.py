"""Replays a version over stored trips that its training did not use."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from trafficlib.errors import InputError
from trafficlib.panels import Map
from trafficlib.route.city import MODELS, City, open_habits, open_model
from trafficlib.route.evaluation import maps, panels
from trafficlib.route.evaluation.exam import METRIC, STEPS, Exam, Marks, choose_moments
from trafficlib.route.forecaster import RouteForecaster
from trafficlib.route.matching.stored import TRIPS, shards_between
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.model import Model
from trafficlib.route.traffic.travel import journeys, relative_errors
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake
from trafficlib.store.versions import Version
from trafficlib.task import EvaluateRequest, Evaluation
from trafficlib.units import DAY_S

if TYPE_CHECKING:
    from pyspark import Broadcast

PLAIN_BASELINES = ("markov", "backoff")  # these need only the counts, so every version has them
BASELINES = (*PLAIN_BASELINES, "naive", "tpmo")
TASK_TRIPS = 4000
CHANCE_BINS = 10


@dataclass(frozen=True)
class Replay:
    city: City
    models: dict[str, Model]  # the one under test comes first
    lake: Lake
    recent_s: float
    brief: bool
    keeps_forecasts: bool

    @property
    def forecaster(self) -> RouteForecaster:
        return RouteForecaster(self.city, next(iter(self.models.values())))


@dataclass
class Scores:
    """Sums over trips, so that those of several tasks add up."""

    from_gps: dict[str, Marks] = field(default_factory=dict)
    from_junctions: dict[str, Marks] = field(default_factory=dict)
    # By bin of stated probability: forecasts, their probabilities, and how many were right.
    reliability: np.ndarray = field(default_factory=lambda: np.zeros((3, CHANCE_BINS)))
    sums: Counter[str] = field(default_factory=Counter)

    def absorb(self, other: "Scores") -> None:
        for mine, theirs in (
            (self.from_gps, other.from_gps),
            (self.from_junctions, other.from_junctions),
        ):
            mine |= {
                name: mine[name] + marks if name in mine else marks
                for name, marks in theirs.items()
            }
        self.reliability += other.reliability
        self.sums.update(other.sums)


def evaluate(run: Run, lake: Lake, version: Version, request: EvaluateRequest) -> Evaluation:
    assert request.since is not None
    city, since_s = City.open(version.folder), request.since.timestamp()
    recent_s = 60 * run.settings.route.recent_min
    models = _models(version, city, request)
    replay = Replay(city, models, lake, recent_s, request.brief, request.sink is not None)
    with run.sharing(replay) as shared:
        return _evaluate(run, shared, _periods(lake, since_s), request, request.since)


def _evaluate(
    run: Run,
    shared: "Broadcast[Replay]",
    periods: list[tuple[float, float]],
    request: EvaluateRequest,
    since: datetime,
) -> Evaluation:
    scores = Scores()
    for part, forecasts in run.stream(partial(_score_period, shared), periods, "Scoring"):
        scores.absorb(part)
        if request.sink and forecasts:
            request.sink(forecasts)
    marks = scores.from_gps.get(request.model)
    if marks is None or not marks.asked.any():
        raise InputError(
            f"No matched trip with a fare begins after {since.isoformat()}, so there is "
            "nothing to score. Ingest newer trips, or train with an earlier --until."
        )
    compared = [name for name in BASELINES if name in scores.from_gps and name != request.model]
    baselines = {name: scores.from_gps[name].error for name in compared}
    evaluation = Evaluation(
        metric=METRIC, error=marks.error, baselines=baselines, scored=int(marks.asked.sum())
    )
    if not request.brief:
        evaluation.notes = _notes(scores.sums, marks)
        evaluation.warnings = _warnings(scores.sums, evaluation)
        evaluation.panels = [
            run.call(partial(_draw_map, shared, since.timestamp()), "Drawing the map"),
            *panels.evaluation_panels(
                scores.from_gps, scores.from_junctions, scores.reliability, scores.sums
            ),
        ]
    return evaluation


def _models(version: Version, city: City, request: EvaluateRequest) -> dict[str, Model]:
    habits, stored = open_habits(version.folder, city.roads), version.trained.candidates
    others = ["markov"] if request.brief else [*stored, *PLAIN_BASELINES]
    return {
        name: open_model(version.folder, name, habits)
        if name in stored
        else MODELS[name](habits, {})
        for name in dict.fromkeys([request.model, *others])
    }


def _periods(lake: Lake, since_s: float) -> list[tuple[float, float]]:
    """The time from `since_s` on, in pieces of a few thousand trips."""
    periods = []
    for day in shards_between(lake, since_s):
        pieces = -(-lake.parts(TRIPS)[day].rows // TASK_TRIPS)
        bounds = np.linspace(day * DAY_S, (day + 1) * DAY_S, pieces + 1).tolist()
        periods += [(max(first, since_s), end) for first, end in pairwise(bounds) if end > since_s]
    return periods


def _draw_map(shared: "Broadcast[Replay]", since_s: float) -> Map:
    replay = shared.value
    return maps.city_map(replay.forecaster, replay.lake, since_s, replay.recent_s)


def _score_period(
    shared: "Broadcast[Replay]", period: tuple[float, float]
) -> tuple[Scores, pa.Table | None]:
    replay = shared.value
    city, (since_s, until_s) = replay.city, period
    around = city.trips_during(replay.lake, since_s - replay.recent_s, until_s)
    trips = around.take((around.start_s >= since_s) & (around.start_s < until_s))
    fares = trips.take(trips.has_fare)
    exam = Exam(fares, choose_moments(fares), city.matcher, city.facts.zone)
    scores = Scores()
    asked = len(np.unique(fares.fix_trip[exam.moments]))
    scores.sums.update(vacant=len(trips) - len(fares), fares=len(fares), asked=asked)
    if not asked:
        return scores, None
    scores.sums.update(moments=len(exam.moments), whole=int(fares.is_whole.sum()))
    scores.from_gps = {name: exam.from_gps(model) for name, model in replay.models.items()}
    if replay.brief:
        return scores, None
    scores.from_junctions = {
        name: exam.from_junctions(model) for name, model in replay.models.items()
    }
    scores.sums.update(_time_errors(replay, fares, around))
    forecasts = _with_actual(replay.forecaster, exam)
    scores.reliability = _reliability(forecasts.filter(forecasts["actual"].is_valid()))
    return scores, forecasts if replay.keeps_forecasts else None


def _with_actual(forecaster: RouteForecaster, exam: Exam) -> pa.Table:
    table, moment = forecaster.forecast(exam.prefixes, STEPS, top=1)
    answer = exam.answers[moment, table["step"].fill_null(1).to_numpy() - 1]
    actual = pa.array(forecaster.city.roads.vertex_id[answer], mask=answer < 0)
    return table.append_column("actual", actual)


def _reliability(forecasts: pa.Table) -> np.ndarray:
    chance = forecasts["probability"].fill_null(0).to_numpy()
    right = forecasts["junction"].fill_null(0).to_numpy() == forecasts["actual"].to_numpy()
    bins = np.minimum(chance * CHANCE_BINS, CHANCE_BINS - 1).astype(int)
    return np.array([np.bincount(bins, values, CHANCE_BINS) for values in (None, chance, right)])


def _time_errors(replay: Replay, trips: Trips, around: Trips) -> dict[str, Any]:
    facts = replay.city.facts
    timed = journeys(replay.city.speeds, trips, around, facts.zone, replay.recent_s)
    learned_s = facts.trip_scale * timed.links_s + facts.trip_overhead_s
    hourly_s = np.array(facts.hourly_pace_s_per_m)[timed.hour] * timed.length_m
    return {
        "timed": len(timed.hour),
        "learned_error": relative_errors(learned_s, timed.actual_s).sum(),
        "hourly_error": relative_errors(hourly_s, timed.actual_s).sum(),
    }


def _notes(sums: Counter[str], marks: Marks) -> list[str]:
    return [
        f"Scored at {sums['moments']:,} moments of {sums['asked']:,} trips. Left out: "
        f"{sums['vacant']:,} vacant trips, {sums['fares'] - sums['asked']:,} with no matched fix "
        f"between their ends, and {STEPS * sums['moments'] - marks.asked.sum():,} steps that lie "
        "past the end of a trip or of its match.",
        "The true route is the matcher's, from the whole trip. The sparser the fixes, the more of "
        "it is inference.",
    ]


def _warnings(sums: Counter[str], evaluation: Evaluation) -> list[str]:
    warnings = []
    if evaluation.error > evaluation.baselines.get("markov", 1):
        warnings.append("The model does worse than a first-order Markov chain.")
    if 2 * sums["whole"] < sums["fares"]:
        warnings.append(f"Only {sums['whole']:,} of {sums['fares']:,} fares match the map whole.")
    return warnings
