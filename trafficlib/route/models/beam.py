"""Grows paths along legal turns, and picks the ones to forecast."""

from typing import NamedTuple

import numpy as np

from trafficlib.arrays import PairIndex, best_of, ranks, shares
from trafficlib.route.counts import mix
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Paths

BEAM_WIDTH = 16  # paths kept for each trip
NEGLIGIBLE = 0.01  # as a share of the chance of the trip's likeliest path
TIE_BREAK = 1e-3  # so that the likelier path wins a tie, not the rounding errors of a batch
LINKS_PER_STEP = 6  # the most between two junctions: dead ends and changes of rules add links


class Odds(NamedTuple):
    """The chance of each junction at one step, sorted by trip and junction."""

    trip: np.ndarray
    junction: np.ndarray
    chance: np.ndarray

    def calibrated(self, power: float, total: float) -> "Odds":
        """Sharpened or flattened. The chance of the paths that were dropped stays unassigned."""
        kept = np.bincount(self.trip, self.chance)[self.trip]
        return self._replace(chance=total * kept * shares(self.trip, self.chance**power))

    def of(self, trip: np.ndarray, junction: np.ndarray) -> np.ndarray:
        return np.append(self.chance, 0)[PairIndex(self.trip, self.junction).find(trip, junction)]


class Outlook(NamedTuple):
    paths: Paths
    start: np.ndarray  # the row of the first paths that each grew from
    chance: np.ndarray
    junctions: np.ndarray  # by path and step; -1 once the path has left the map
    odds: list[Odds]  # by step


def look_ahead(
    model: Model,
    paths: Paths,
    chance: np.ndarray,
    steps: int,
    *,
    top: int = 1,
    at_junction: bool = False,
) -> Outlook:
    """Step 1 is the end of each path's last link, unless the taxi is there `at_junction`."""
    roads, start = model.roads, _worth_keeping(paths.trip, chance, top)
    paths = Paths.starting(paths.context, paths.trip[start], paths.links[start])
    paths, chance = model.prepare(paths.widened(LINKS_PER_STEP * steps + 1)), chance[start]
    junctions, odds = np.full((len(paths), steps), -1), []
    for step in range(steps):
        arrived = roads.link_ends_in_junction[paths.links[:, -1]] & (step == 0 and not at_junction)
        moving = ~arrived & (junctions[:, :step] >= 0).all(axis=1)
        for _ in range(LINKS_PER_STEP):
            if not moving.any():
                break
            rows, links, turn_chance = _turns(model, paths, moving)
            chance = chance[rows] * turn_chance
            keep = _worth_keeping(paths.trip[rows], chance, top)
            rows, links, chance = rows[keep], links[keep], chance[keep]
            paths, junctions = paths.extended(rows, links), junctions[rows]
            arrived = arrived[rows] | (roads.link_ends_in_junction[links] & (links != BREAK))
            moving = ~arrived & (links != BREAK)
        junctions[arrived, step] = roads.link_head[paths.links[arrived, -1]]
        keys = paths.trip[arrived] << 32 | junctions[arrived, step]
        keys, which = np.unique(keys, return_inverse=True)
        odds.append(Odds(keys >> 32, keys & 0xFFFFFFFF, np.bincount(which, chance[arrived])))
    return Outlook(paths, start[paths.source], chance, junctions, odds)


def _turns(model: Model, paths: Paths, moving: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each path's row, next link and its chance. One that stays or has no way on gets BREAK."""
    rows = np.flatnonzero(moving)
    growing = paths.take(rows)
    choices = growing.choices(model.roads)
    rows = rows[choices.path]
    staying = np.flatnonzero(np.bincount(rows, minlength=len(paths)) == 0)
    return (
        np.concatenate([rows, staying]),
        np.concatenate([choices.link, np.full(len(staying), BREAK)]),
        np.concatenate([model.turn_chances(growing, choices), np.ones(len(staying))]),
    )


def _worth_keeping(trip: np.ndarray, chance: np.ndarray, top: int) -> np.ndarray:
    keep = best_of(trip, chance, max(BEAM_WIDTH, 4 * top))
    rank = ranks(trip[keep])
    likeliest = chance[keep[np.arange(len(keep)) - rank]]
    return keep[(chance[keep] >= NEGLIGIBLE * likeliest) | (rank < 4 * (top - 1))]


def best_paths(outlook: Outlook, top: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each trip's `top` distinct paths, best first, and each one's whole chance.

    The best path is the one expected to get the most junctions right.
    """
    trip, key = outlook.paths.trip, mix(0, outlook.paths.trip)
    expected = np.zeros(len(trip))
    for odds, junction in zip(outlook.odds, outlook.junctions.T, strict=True):
        expected += odds.of(trip, junction)
        key = mix(key, junction)
    same = np.unique(key, return_inverse=True)[1]
    rows = best_of(same, outlook.chance)
    rows = rows[outlook.junctions[rows, 0] >= 0]
    whole = np.bincount(same, outlook.chance)[same]
    rows = rows[best_of(trip[rows], (expected + TIE_BREAK * whole)[rows], top)]
    return rows, whole[rows]
