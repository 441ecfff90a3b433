"""Fits each candidate, and chooses its settings on validation data. One Spark task each."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trafficlib.route.baselines import fit_tpmo
from trafficlib.route.city import model_class
from trafficlib.route.exam import Exam, Marks, calibrate, mark
from trafficlib.route.habits import Habits, count_trips
from trafficlib.route.places import neighbour_sets
from trafficlib.route.ragged import spread
from trafficlib.route.settings import RouteSettings
from trafficlib.route.trips import Trips

TUNING_QUESTIONS = 2000
CURVE_QUESTIONS = 800
Parameters = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """All that the candidates learn from."""

    habits: Habits
    sample: Trips  # of the trips counted in `habits`
    exam: Exam
    settings: RouteSettings
    seed: int
    earlier: Mapping[str, Any]  # the previous version's ranker, if there is one


@dataclass(frozen=True)
class Candidate:
    name: str
    parameters: Parameters
    marks: Marks
    query_ms: float

    @property
    def choices(self) -> str:
        """The settings that validation chose."""
        scalars = {key: value for key, value in self.parameters.items() if np.ndim(value) == 0}
        return ", ".join(f"{key} {value:g}" for key, value in scalars.items())


def fit_candidate(study: Study, name: str) -> Candidate:
    if name == "ranker":
        parameters = _fit_ranker(study)
    else:
        exam, parameters = study.exam.at_most(TUNING_QUESTIONS), {}
        for options in _options(study, name):
            parameters = _best(study, name, parameters, options, exam.from_junctions)
        trusts = [{"trust": trust} for trust in (0, 0.5, 1)]
        parameters = _best(study, name, parameters, trusts, exam.from_gps)
    model = model_class(name)(study.habits, parameters)
    outlook = study.exam.outlook(model)
    timed, began = study.exam.at_most(CURVE_QUESTIONS), time.process_time()
    timed.from_junctions(model)
    query_ms = 1000 * (time.process_time() - began) / len(timed.moments)
    parameters["calibration"] = calibrate(outlook, study.exam.answers)
    return Candidate(name, parameters, mark(outlook, study.exam.answers), query_ms)


def _fit_ranker(study: Study) -> Parameters:
    from trafficlib.route.ranker_training import fit_ranker

    return fit_ranker(
        study.habits,
        study.sample,
        study.exam.matcher,
        study.exam.zone,
        updates=study.settings.ranker_updates,
        seed=study.seed,
        earlier=study.earlier,
    )


def _options(study: Study, name: str) -> list[Iterable[Parameters]]:
    """The settings to try, as rounds that each build on the best so far."""
    rounds: dict[str, list[Iterable[Parameters]]] = {
        "markov": [],
        "backoff": [[{"smoothing": 2.0**power} for power in range(8)]],
        "naive": [[{"cell_m": size} for size in (25, 50, 100, 200, 400)]],
        "tpmo": [(fit_tpmo(study.habits, study.sample, radius) for radius in (100, 200, 400))],
        "dhmtp": [
            (_dhmtp(study.habits, epsilon_m) for epsilon_m in study.settings.epsilons_m),
            [
                {"decay": decay, "place_power": power}
                for decay in (0.1, 0.5)
                for power in (0.1, 0.5)
            ],
        ],
    }
    return rounds[name]


def _dhmtp(habits: Habits, epsilon_m: float) -> Parameters:
    link_state = neighbour_sets(habits.roads, epsilon_m)
    return {"epsilon_m": epsilon_m, "link_state": link_state, "decay": 0.5, "place_power": 0.5}


def _best(
    study: Study,
    name: str,
    so_far: Parameters,
    options: Iterable[Parameters],
    score: Callable[[Any], Marks],
) -> Parameters:
    return min(
        (so_far | option for option in options),
        key=lambda parameters: score(model_class(name)(study.habits, parameters)).error,
    )


def learning_curve(study: Study, trip_count: int) -> dict[str, Marks]:
    """The paper's Figures 6 and 7: its three methods on this many trips, DHMTP at each ε."""
    roads, exam = study.habits.roads, study.exam.at_most(CURVE_QUESTIONS)
    trips = study.sample.take(spread(len(study.sample), trip_count))
    habits = Habits(roads, count_trips(trips, roads, exam.zone))
    models = {
        "naive": model_class("naive")(habits, {"cell_m": 50}),
        "tpmo": model_class("tpmo")(habits, fit_tpmo(habits, trips, 100)),
    }
    marks = {name: exam.from_junctions(model) for name, model in models.items()}
    for epsilon_m in study.settings.epsilons_m:
        model = model_class("dhmtp")(habits, _dhmtp(habits, epsilon_m))
        marks[f"dhmtp, ε = {epsilon_m:g} m"] = exam.from_junctions(model)
    return marks
