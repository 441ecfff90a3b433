"""Markov chains: first order over junctions, and eighth order over links with back-off."""

import numpy as np

from trafficlib.arrays import run_starts
from trafficlib.route.counts import Counts, with_slot
from trafficlib.route.models.habits import run_keys
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Choices, Paths
from trafficlib.route.network.roads import Roads

SMOOTHING = 8.0


class Markov(Model):
    """Leaves a junction as others did, whichever way they came, but does not turn back."""

    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        passes = self.habits.link_passes[choices.link] + self.habits.turn_prior[choices.turn]
        return passes * self.onward(choices)


class Backoff(Model):
    """Each order's counts, smoothed by `smoothing` imagined trips that follow the order below."""

    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        taken, offered = tally(self.habits.counts, self.roads, run_keys(paths.links), choices)
        prior = self.habits.turn_prior[choices.turn]
        smoothing = float(self.parameters.get("smoothing", SMOOTHING))
        return back_off(prior, taken, offered, smoothing)[:, -1]


def tally(
    counts: Counts, roads: Roads, keys: np.ndarray, choices: Choices
) -> tuple[np.ndarray, np.ndarray]:
    """For each choice and each of its path's keys: how often it was taken, and out of how many."""
    taken = counts[with_slot(keys[choices.path], roads.link_slot[choices.link, None])]
    starts = run_starts(choices.path)
    return taken, np.repeat(np.add.reduceat(taken, starts[:-1]), np.diff(starts), axis=0)


def back_off(
    prior: np.ndarray, taken: np.ndarray, offered: np.ndarray, smoothing: float
) -> np.ndarray:
    """The chances at each order, from the lowest up."""
    chances = np.empty_like(taken)
    for order in range(taken.shape[1]):
        prior = (taken[:, order] + smoothing * prior) / (offered[:, order] + smoothing)
        chances[:, order] = prior
    return chances
