"""The questions that every model is scored on: the exact junction at each of the next steps.

They are put in two ways. *From raw GPS*, a model gets a trip's fixes up to a moment, as in use.
*From known junctions*, as in the paper, it gets the junctions passed by that moment.
Either way the answer comes from matching the whole trip.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trafficlib.arrays import ranks, spread
from trafficlib.route.counts import mix
from trafficlib.route.matching.matcher import BREAK, Matcher
from trafficlib.route.matching.trips import Trips, junctions_ahead
from trafficlib.route.models.beam import Odds, Outlook, best_paths, look_ahead
from trafficlib.route.models.habits import context_of
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Paths, Whereabouts, driven_paths, locate

STEPS = 4
METRIC = "share of wrong junctions, steps 1 to 4"
FIXES_PER_QUESTION, MOST_QUESTIONS = 8, 5  # of one trip


@dataclass(frozen=True)
class Marks:
    """By step."""

    right: np.ndarray
    asked: np.ndarray

    def __add__(self, other: "Marks") -> "Marks":
        return Marks(self.right + other.right, self.asked + other.asked)

    @property
    def accuracy(self) -> list[float | None]:
        pairs = zip(self.right.tolist(), self.asked.tolist(), strict=True)
        return [round(right / asked, 4) if asked else None for right, asked in pairs]

    @property
    def error(self) -> float:
        return float(1 - self.right.sum() / max(self.asked.sum(), 1))


def choose_moments(trips: Trips) -> np.ndarray:
    """A few matched fixes of each trip, never its first or last. A trip always gets the same."""
    trip, first_fix = trips.fix_trip, trips.tracks.first_fix
    position = np.arange(len(trip)) - first_fix[trip]
    size = np.diff(first_fix)[trip]
    fix = np.flatnonzero((trips.fix_step >= 0) & (position > 0) & (position < size - 1))
    lot = mix(mix(0, trips.tracks.time_s[fix].astype(np.int64)), trips.taxi[trip[fix]])
    fix = fix[np.lexsort([lot, trip[fix]])]
    wanted = np.clip(size[fix] // FIXES_PER_QUESTION, 1, MOST_QUESTIONS)
    return np.sort(fix[ranks(trip[fix]) < wanted])


@dataclass(frozen=True, eq=False)
class Exam:
    trips: Trips
    moments: np.ndarray  # indices of fixes
    matcher: Matcher
    zone: str

    def at_most(self, questions: int) -> "Exam":
        return replace(self, moments=self.moments[spread(len(self.moments), questions)])

    @cached_property
    def prefixes(self) -> Trips:
        return self.trips.cut(self.trips.fix_trip[self.moments], self.moments + 1)

    @cached_property
    def whereabouts(self) -> Whereabouts:
        return locate(self.prefixes.tracks, context_of(self.prefixes, self.zone), self.matcher)

    @cached_property
    def answers(self) -> np.ndarray:
        """By question and step; -1 where the trip has ended or its match breaks off."""
        steps = self.trips.fix_step[self.moments]
        return junctions_ahead(self.trips, self.matcher.roads, steps, STEPS)

    @cached_property
    def _passed(self) -> tuple[Paths, np.ndarray]:
        """The links driven to their end, and which questions have any."""
        steps = self.trips.fix_step[self.moments] - 1
        known = self.trips.links[steps] != BREAK
        return driven_paths(self.trips, context_of(self.trips, self.zone), steps[known]), known

    def outlook(self, model: Model) -> Outlook:
        return look_ahead(model, self.whereabouts.paths, model.weigh(self.whereabouts), STEPS)

    def from_gps(self, model: Model) -> Marks:
        return mark(self.outlook(model), self.answers)

    def from_junctions(self, model: Model) -> Marks:
        paths, known = self._passed
        outlook = look_ahead(model, paths, np.ones(len(paths)), STEPS, at_junction=True)
        return mark(outlook, self.answers[known])


def mark(outlook: Outlook, answers: np.ndarray) -> Marks:
    """No forecast counts as a wrong one."""
    best, _ = best_paths(outlook)
    given = np.full_like(answers, -2)
    given[outlook.paths.trip[best]] = outlook.junctions[best]
    return Marks(((given == answers) & (answers >= 0)).sum(axis=0), (answers >= 0).sum(axis=0))


def calibrate(outlook: Outlook, answers: np.ndarray) -> np.ndarray:
    """For each step, the `Odds.calibrated` arguments under which the answers are likeliest."""
    pairs = zip(outlook.odds, answers.T, strict=True)
    return np.array([_calibrate_step(odds, answer) for odds, answer in pairs])


def _calibrate_step(odds: Odds, answer: np.ndarray) -> tuple[float, float]:
    trip = np.flatnonzero(answer >= 0)
    foreseen = trip[odds.of(trip, answer[trip]) > 0]

    def surprise(power: float) -> float:
        chance = odds.calibrated(power, 1).of(foreseen, answer[foreseen])
        return -np.log(chance + 1e-12).sum() + 20 * np.log(power) ** 2  # few answers change little

    expected = odds.chance[answer[odds.trip] >= 0].sum()
    total = min((len(foreseen) + 10) / (expected + 10), 0.999)
    return min(np.geomspace(0.3, 2, 39), key=surprise), total
