"""Districts of the city, and which of them a trip is likely to end in."""

from typing import NamedTuple

import numpy as np

from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.paths import HISTORY, Choices, Paths
from trafficlib.route.network.roads import Roads

SPLITS = 6
DISTRICTS = 2**SPLITS
EVIDENCE = 0.6  # turns in a row are far from independent, so each counts for less than one


def split_city(ends_xy: np.ndarray) -> np.ndarray:
    """A tree of (axis, position) that halves the trips' ends again and again, as a heap."""
    splits, node = np.zeros((DISTRICTS, 2)), np.ones(len(ends_xy), int)
    for parent in range(1, DISTRICTS):
        inside = node == parent
        if inside.any():
            axis = np.argmax(ends_xy[inside].std(axis=0))
            splits[parent] = axis, np.median(ends_xy[inside, axis])
            node[inside] = 2 * parent + (ends_xy[inside, axis] > splits[parent, 1])
    return splits


def district_of(splits: np.ndarray, xy: np.ndarray) -> np.ndarray:
    node, rows = np.ones(len(xy), int), np.arange(len(xy))
    for _ in range(SPLITS):
        node = 2 * node + (xy[rows, splits[node, 0].astype(int)] > splits[node, 1])
    return node - DISTRICTS


class Destinations(NamedTuple):
    """Given its destination, a trip is a Markov chain; so its turns reveal the destination."""

    splits: np.ndarray
    by_origin: np.ndarray  # log chance of each destination, for each district of origin
    link_row: np.ndarray  # into `lift`; row 0 is for links never driven, and for BREAK
    lift: np.ndarray  # log of how much likelier each destination makes the turn onto a link

    def chances(self, paths: Paths) -> np.ndarray:
        """For each path, the chance of each destination."""
        score = self.by_origin[district_of(self.splits, paths.context.origin_xy)[paths.trip]]
        rows = self.link_row[paths.links[:, -HISTORY:].T]
        score = score + EVIDENCE * self.lift[rows].sum(axis=0)
        weights = np.exp(score - score.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def pull(self, paths: Paths, choices: Choices) -> np.ndarray:
        """Log of how much the likely destinations favour each choice."""
        lift = np.exp(self.lift[self.link_row[choices.link]])
        return np.log(np.einsum("cd,cd->c", self.chances(paths)[choices.path], lift))


def learn_destinations(trips: Trips, roads: Roads, splits: np.ndarray) -> Destinations:
    first_fix, xy = trips.tracks.first_fix, trips.tracks.xy
    origin, end = (district_of(splits, xy[fix]) for fix in (first_fix[:-1], first_fix[1:] - 1))
    by_origin = _table(origin, end, DISTRICTS) + 20 * _chances(_table(0 * end, end, 1) + 1)

    driven = trips.links != BREAK
    links, row = np.unique(trips.links[driven], return_inverse=True)
    passes = _table(row, end[trips.link_trip[driven]], len(links))
    _, tail = np.unique(roads.link_tail[links], return_inverse=True)
    leaving = np.zeros_like(passes)
    np.add.at(leaving, tail, passes)
    usual = (passes.sum(axis=1) / leaving.sum(axis=1)[tail])[:, None]
    lift = np.log((passes / usual + 4) / (leaving[tail] + 4))
    link_row = np.zeros(roads.link_count + 1, np.int32)
    link_row[links] = 1 + np.arange(len(links))
    return Destinations(
        splits,
        np.log(_chances(by_origin)).astype(np.float32),
        link_row,
        np.vstack([np.zeros(DISTRICTS), lift]).astype(np.float32),
    )


def _table(row: np.ndarray, district: np.ndarray, rows: int) -> np.ndarray:
    counts = np.bincount(row * DISTRICTS + district, minlength=rows * DISTRICTS)
    return counts.reshape(rows, DISTRICTS).astype(np.float32)


def _chances(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True)
