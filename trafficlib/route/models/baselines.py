"""The two methods that the paper compares itself with: Naive and TPMO."""

from functools import cached_property
from typing import Any

import numpy as np

from trafficlib.route.counts import Counts, mix, with_slot
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.chains import back_off, tally
from trafficlib.route.models.habits import COUNT_BATCH, ORDER, Habits, cell_of
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Choices, Paths
from trafficlib.route.network.roads import Roads

HOT_SHARE = 0.9  # of all traffic, which the hot spots hold between them
HOT_SPOT_ORDER = 2
SMOOTHING = 2.0


class Naive(Model):
    """Moves between grid cells of `cell_m` as others did, but does not turn back."""

    @cached_property
    def link_weight(self) -> np.ndarray:
        cell = cell_of(self.roads.vertex_xy, float(self.parameters["cell_m"]))
        move = _numbered(mix(mix(0, cell[self.roads.link_tail]), cell[self.roads.link_head]))
        # Links from one junction into the same cell share that cell's chance.
        siblings = _numbered(mix(mix(0, move), self.roads.link_tail))
        return np.bincount(move, self.habits.link_passes)[move] / np.bincount(siblings)[siblings]

    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        moves = self.link_weight[choices.link] + self.habits.turn_prior[choices.turn]
        return moves * self.onward(choices)


class Tpmo(Model):
    """Leaves a junction as others did who came through the same hot spots."""

    @cached_property
    def counts(self) -> Counts:
        return Counts(self.parameters["keys"], self.parameters["counts"])

    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        keys = _hot_spot_keys(self.roads, self.parameters["hot_spot"], paths.links[:, -ORDER:])
        taken, offered = tally(self.counts, self.roads, keys, choices)
        chances = back_off(self.habits.turn_prior[choices.turn], taken, offered, SMOOTHING)
        return chances[:, -1] * self.onward(choices)


def fit_tpmo(habits: Habits, trips: Trips, radius_m: float) -> dict[str, Any]:
    roads, hot_spot = habits.roads, mine_hot_spots(habits, radius_m)
    parts = []
    for first in range(0, len(trips.turn_steps), COUNT_BATCH):
        steps = trips.turn_steps[first : first + COUNT_BATCH]
        keys = _hot_spot_keys(roads, hot_spot, trips.history(steps, ORDER))
        parts.append(Counts.of(with_slot(keys, roads.link_slot[trips.links[steps + 1], None])))
    counts = Counts.total(parts)
    return {
        "hot_spot": hot_spot,
        "keys": counts.keys,
        "counts": counts.counts,
    }


def mine_hot_spots(habits: Habits, radius_m: float) -> np.ndarray:
    """Each vertex's hot spot, or -1. The busiest free vertex takes all free ones around it."""
    from scipy.spatial import KDTree

    xy = habits.roads.vertex_xy
    visits = np.bincount(habits.roads.link_head, habits.link_passes, len(xy))
    tree, hot_spot = KDTree(xy), np.full(len(xy), -1, np.int32)
    wanted = HOT_SHARE * visits.sum()
    for vertex in np.argsort(-visits, kind="stable"):
        if wanted <= 0:
            break
        if hot_spot[vertex] < 0:
            around = np.array(tree.query_ball_point(xy[vertex], radius_m))
            members = around[hot_spot[around] < 0]
            hot_spot[members] = vertex
            wanted -= visits[members].sum()
    return hot_spot


def _hot_spot_keys(roads: Roads, hot_spot: np.ndarray, history: np.ndarray) -> np.ndarray:
    """Keys for the junction reached, alone and with each hot spot visited before its own."""
    vertex = roads.link_head[history[:, -1]]
    visited = np.where(history != BREAK, hot_spot[roads.link_tail[history]], -1)[:, ::-1]
    keys, current, rows = [mix(0, vertex)], hot_spot[vertex], np.arange(len(vertex))
    for _ in range(HOT_SPOT_ORDER):
        visited = np.where(visited == current[:, None], -1, visited)
        current = visited[rows, np.argmax(visited >= 0, axis=1)]
        keys.append(mix(keys[-1], current))
    return np.column_stack(keys)


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]
