"""The paper's ε-neighbours: the named places near a junction that are not behind the driver."""

from collections.abc import Iterator

import numpy as np

from trafficlib.arrays import best_of, ranks
from trafficlib.route.counts import mix
from trafficlib.route.network.roads import Roads

BATCH_LINKS = 10_000
NAMED_PLACES = 3  # how many a forecast lists


def neighbours(roads: Roads, epsilon_m: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Batches of (link, place, distance), for the places around the end of each link."""
    from scipy.spatial import KDTree

    places, heading = KDTree(roads.place_xy), roads.link_headings[1]
    for first in range(0, roads.link_count, BATCH_LINKS):
        ends = roads.vertex_xy[roads.link_head[first : first + BATCH_LINKS]]
        pairs = KDTree(ends).sparse_distance_matrix(places, epsilon_m, output_type="ndarray")
        link, (east, north) = first + pairs["i"], (roads.place_xy[pairs["j"]] - ends[pairs["i"]]).T
        # A metre's grace, so that rounding does not decide about a place directly to one side.
        ahead = east * np.cos(heading[link]) + north * np.sin(heading[link]) > -1
        yield link[ahead], pairs["j"][ahead], pairs["v"][ahead]


def neighbour_sets(roads: Roads, epsilon_m: float) -> np.ndarray:
    """A number for each link, shared by the links that arrive among the same set of places.

    Without places the street stands in: by its name, or else the link is a set of its own.
    """
    key = np.zeros(roads.link_count, np.uint64)
    for link, place, _ in neighbours(roads, epsilon_m):
        np.add.at(key, link, mix(1 << 48, place))
    name = roads.road_name[roads.link_road]
    street = mix(2 << 48, np.where(name >= 0, name, -1 - roads.link_original))
    return np.unique(np.where(key != 0, key, street), return_inverse=True)[1].astype(np.int32)


def nearest_names(roads: Roads, epsilon_m: float) -> np.ndarray:
    """For each link, indices into `roads.names` of its nearest places or its street; else -1."""
    names = np.full((roads.link_count, NAMED_PLACES), -1, np.int32)
    names[:, 0] = roads.road_name[roads.link_road]
    for link, place, distance_m in neighbours(roads, epsilon_m):
        name = roads.place_name[place]
        distinct = best_of(link << 32 | name, -distance_m)
        nearest = distinct[best_of(link[distinct], -distance_m[distinct], NAMED_PLACES)]
        names[link[nearest], ranks(link[nearest])] = name[nearest]
    return names
