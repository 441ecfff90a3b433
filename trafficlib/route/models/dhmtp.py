"""The paper's method: two hidden layers over the junctions passed.

In the first layer a state is a set of known routes: those that reach a junction by the same link.
In the second it is a set of named places. Both have counted parameters and are decoded by Viterbi.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

# The core of `CategoricalHMM.decode`, without the checks that would take most of the time.
from hmmlearn._hmmc import viterbi
from scipy.sparse import csr_array

from trafficlib.arrays import PairIndex
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.models.chains import SMOOTHING, back_off, tally
from trafficlib.route.models.habits import ORDER, Habits, run_keys
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Choices, Paths

VOTERS = 3  # how many of the last states have a say in the next
UNSEEN = 0.01  # the count given to what the map allows and no trip did


class Probabilities:
    """Counts normalised by row, as a sparse matrix with quick look-up of scattered entries."""

    def __init__(self, matrix: csr_array) -> None:
        matrix.sum_duplicates()
        self.matrix = matrix
        entries = matrix.tocoo()
        self._index = PairIndex(entries.row, entries.col)
        self._values = np.r_[entries.data, 0]

    @classmethod
    def counted(
        cls, row: np.ndarray, column: np.ndarray, count: np.ndarray, shape: tuple[int, int]
    ) -> "Probabilities":
        return cls(csr_array((count / np.bincount(row, count)[row], (row, column)), shape))

    def at(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return self._values[self._index.find(row, column)]

    def then(self, other: "Probabilities") -> "Probabilities":
        """The matrix product, without the entries too small to matter."""
        product = self.matrix @ other.matrix
        product.data[product.data < 1e-3] = 0
        product.eliminate_zeros()
        return Probabilities(product)


class HiddenLayer:
    """A hidden Markov model in which driving a link means being in the state `link_state`."""

    def __init__(self, habits: Habits, link_state: np.ndarray) -> None:
        roads, states = habits.roads, int(link_state.max()) + 1
        passes = habits.link_passes.astype(float) + UNSEEN
        turns = habits.turn_passes.astype(float) + UNSEEN * habits.turn_prior
        before, after = link_state[roads.turn_from], link_state[roads.turn_to]
        self.initial = np.bincount(link_state, passes) / passes.sum()
        self.transition = Probabilities.counted(before, after, turns, (states, states))
        self.emission = Probabilities.counted(
            link_state, roads.link_head, passes, (states, len(roads.vertex_id))
        )
        self._emitters = self.emission.matrix.tocsc()

    def decode(self, junctions: np.ndarray) -> np.ndarray:
        """The likeliest states. Viterbi is dense, so it gets only those that can emit these."""
        first, emitters = self._emitters.indptr, self._emitters.indices
        states = np.unique(np.concatenate([emitters[first[j] : first[j + 1]] for j in junctions]))
        transitions = self.transition.at(states[:, None], states)
        with np.errstate(divide="ignore"):
            emitted = np.log(self.emission.at(states[:, None], junctions).T)
        return states[viterbi(self.initial[states], transitions, emitted)[1]]


class Dhmtp(Model):
    """`link_state` numbers the sets of places, and each older state's say shrinks by `decay`."""

    @cached_property
    def routes(self) -> HiddenLayer:
        return HiddenLayer(self.habits, np.arange(self.roads.link_count))

    @cached_property
    def places(self) -> HiddenLayer:
        return HiddenLayer(self.habits, self.parameters["link_state"])

    @cached_property
    def multi_step(self) -> list[Probabilities]:
        """The second layer's transitions over one step, two steps, and so on."""
        powers = [self.places.transition]
        while len(powers) < VOTERS:
            powers.append(powers[-1].then(powers[0]))
        return powers

    @cached_property
    def _can_be_entered(self) -> np.ndarray:
        return np.bincount(self.roads.turn_to, minlength=self.roads.link_count) > 0

    def prepare(self, paths: Paths) -> Paths:
        """Decode both layers from the junctions passed."""
        histories, which = np.unique(paths.links[:, -ORDER:], axis=0, return_inverse=True)
        decoded = np.full((len(histories), 2, ORDER), BREAK)
        for history, layers in zip(histories, decoded, strict=True):
            links = history[history != BREAK]
            junctions = self.roads.link_head[links]
            if self._can_be_entered[links[0]]:  # one junction alone would show no direction
                junctions = np.append(self.roads.link_tail[links[0]], junctions)
            for states, layer in zip(layers, (self.routes, self.places), strict=True):
                states[-len(links) :] = layer.decode(junctions)[-len(links) :]
        return replace(paths, memory=decoded[which.ravel()])

    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        route_states, place_states = self._states(paths)
        state, decay = self.parameters["link_state"][choices.link], self.parameters["decay"]
        votes = sum(
            decay**age * transition.at(place_states[choices.path, -1 - age], state)
            for age, transition in enumerate(self.multi_step)
        )
        by_places = votes * self.places.emission.at(state, self.roads.link_head[choices.link])
        # The first layer narrows the second to where the routes that agree so far went on.
        taken, offered = tally(self.habits.counts, self.roads, run_keys(route_states), choices)
        prior = self.habits.turn_prior[choices.turn]
        by_routes = back_off(prior, taken, offered, SMOOTHING)[:, -1]
        return by_routes * (by_places + 1e-9) ** self.parameters["place_power"]

    def _states(self, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
        """Each layer's last states: as decoded, followed by those of the links predicted since."""
        assert paths.memory is not None
        links, column = paths.links[:, -ORDER:], np.arange(ORDER) + paths.depth[:, None]
        decoded = paths.memory[paths.source[:, None], :, np.minimum(column, ORDER - 1)]
        return (
            np.where(column < ORDER, decoded[..., 0], links),
            np.where(column < ORDER, decoded[..., 1], self.parameters["link_state"][links]),
        )
