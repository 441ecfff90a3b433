"""Fits each candidate, and chooses its settings on validation data. One Spark task each."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trafficlib.arrays import spread
from trafficlib.route.city import MODELS
from trafficlib.route.evaluation.exam import Exam, Marks, calibrate, mark
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.baselines import fit_tpmo
from trafficlib.route.models.habits import Habits, count_trips
from trafficlib.route.models.model import Model
from trafficlib.route.network.places import neighbour_sets
from trafficlib.route.settings import RouteSettings

TUNING_QUESTIONS = 2000
CURVE_QUESTIONS = 800
Parameters = dict[str, Any]
# Each model's rounds of settings to try. DHMTP's first round, of ε, comes from the user's settings.
SEARCH: dict[str, list[list[Parameters]]] = {
    "markov": [],
    "backoff": [[{"smoothing": 2.0**power} for power in range(8)]],
    "naive": [[{"cell_m": size} for size in (25, 50, 100, 200, 400)]],
    "tpmo": [[{"radius_m": radius} for radius in (50, 100, 200, 400)]],
    "dhmtp": [
        [{"decay": decay, "place_power": power} for decay in (0.1, 0.5) for power in (0.1, 0.5)]
    ],
}
DHMTP_START: Parameters = {"decay": 0.5, "place_power": 0.5}
TRUSTS = [{"trust": trust} for trust in (0, 0.5, 1)]


@dataclass(frozen=True)
class Study:
    """All that the candidates learn from."""

    habits: Habits
    sample: Trips  # of the trips counted in `habits`
    exam: Exam
    settings: RouteSettings
    seed: int
    earlier: Mapping[str, Parameters]  # the previous version's settings and weights, by model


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
    elif name in study.earlier:
        parameters = _fitted(study, name, study.earlier[name])
    else:
        parameters = _search(study, name)
    model = MODELS[name](study.habits, parameters)
    outlook = study.exam.outlook(model)
    timed, began = study.exam.at_most(CURVE_QUESTIONS), time.process_time()
    timed.from_junctions(model)
    query_ms = 1000 * (time.process_time() - began) / len(timed.moments)
    parameters["calibration"] = calibrate(outlook, study.exam.answers)
    return Candidate(name, parameters, mark(outlook, study.exam.answers), query_ms)


def _fit_ranker(study: Study) -> Parameters:
    from trafficlib.route.training.ranker import fit_ranker

    return fit_ranker(
        study.habits,
        study.sample,
        study.exam.matcher,
        study.exam.zone,
        updates=study.settings.ranker_updates,
        seed=study.seed,
        earlier=study.earlier.get("ranker", {}),
    )


def _search(study: Study, name: str) -> Parameters:
    """Each round of options builds on the best so far."""
    exam, best = study.exam.at_most(TUNING_QUESTIONS), DHMTP_START if name == "dhmtp" else {}
    epsilons = [{"epsilon_m": epsilon_m} for epsilon_m in study.settings.epsilons_m]
    rounds = [epsilons, *SEARCH[name]] if name == "dhmtp" else SEARCH[name]

    def error(parameters: Parameters, score: Callable[[Model], Marks]) -> float:
        return score(MODELS[name](study.habits, parameters)).error

    for options in rounds:
        tried = (_fitted(study, name, best | option) for option in options)
        best = min(tried, key=partial(error, score=exam.from_junctions))
    return min((best | option for option in TRUSTS), key=partial(error, score=exam.from_gps))


def _fitted(study: Study, name: str, settings: Parameters) -> Parameters:
    """A model's settings, with the arrays that follow from them."""
    if name == "dhmtp":
        return settings | {"link_state": neighbour_sets(study.habits.roads, settings["epsilon_m"])}
    if name == "tpmo":
        return settings | fit_tpmo(study.habits, study.sample, settings["radius_m"])
    return dict(settings)


def learning_curve(study: Study, trip_count: int) -> dict[str, Marks]:
    """The paper's Figures 6 and 7: its three methods on this many trips, DHMTP at each ε."""
    roads, exam = study.habits.roads, study.exam.at_most(CURVE_QUESTIONS)
    trips = study.sample.take(spread(len(study.sample), trip_count))
    few = replace(study, habits=Habits(roads, count_trips(trips, roads, exam.zone)), sample=trips)

    def score(name: str, settings: Parameters) -> Marks:
        return exam.from_junctions(MODELS[name](few.habits, _fitted(few, name, settings)))

    marks = {"naive": score("naive", {"cell_m": 50}), "tpmo": score("tpmo", {"radius_m": 100})}
    for epsilon_m in study.settings.epsilons_m:
        marks[f"dhmtp, ε = {epsilon_m:g} m"] = score(
            "dhmtp", DHMTP_START | {"epsilon_m": epsilon_m}
        )
    return marks
