"""The fastest legal route between two places, and real alternatives to it."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trafficlib.arrays import TIME, best_of
from trafficlib.errors import InputError
from trafficlib.route.city import City
from trafficlib.route.matching.lattice import STATE
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.network.roads import Point, Roads
from trafficlib.route.network.search import Graph, build_graph, new_workspace, sweep
from trafficlib.route.traffic.moment import Traffic
from trafficlib.route.traffic.speeds import TOP_SPEED_MPS, Passages

FURTHEST_M = 500.0  # from a place to a road
# Only the nearest road is tried at first; if that leads nowhere, any about this much further.
SNAP_MARGINS_M = (0.5, 30, 200)
U_TURN_S = 30.0
ROUTES, SEARCHES = 3, 8
PENALTY = 1.3  # on the links of each route found, to push the next search elsewhere
MOST_SHARED, MOST_SLOWER = 0.7, 1.4


class Route(NamedTuple):
    links: np.ndarray
    from_m: float  # along the first link
    to_m: float  # along the last

    def lengths_m(self, roads: Roads) -> np.ndarray:
        length_m = roads.link_length_m[self.links]
        length_m[-1] = self.to_m
        length_m[0] -= self.from_m
        return np.maximum(length_m, 0)

    def line(self, roads: Roads) -> list[list[float]]:
        last = len(self.links) - 1
        shapes = [
            roads.shape(link, 0 if at else self.from_m, self.to_m if at == last else np.inf)
            for at, link in enumerate(self.links)
        ]
        return roads.to_degrees(np.vstack([shapes[0][:1], *(xy[1:] for xy in shapes)])).tolist()


def recommend_routes(traffic: Traffic, origin: Point, destination: Point) -> pa.Table:
    """Places are (latitude, longitude)."""
    roads, graph = traffic.city.roads, _timed_graph(traffic)
    starts, goals = (_spots(traffic.city, place) for place in (origin, destination))
    goal_xy = roads.to_metres(*np.array([destination[::-1]]).T)[0]
    for margin_m in SNAP_MARGINS_M:
        near = [
            spots[spots["gap_m"] <= spots["gap_m"].min() + margin_m] for spots in (starts, goals)
        ]
        if fastest := _search(graph, near[0], near[1], goal_xy):
            break
    else:
        raise InputError("No legal route joins these places on the map. Try a nearby street.")
    routes, latest = [fastest], fastest
    longest_s = MOST_SLOWER * travel_s(traffic, fastest)
    for _ in range(SEARCHES):
        graph.links["cost_per_m"][latest.links] *= PENALTY
        latest = _search(graph, near[0], near[1], goal_xy) or latest
        if _differs(roads, latest, routes) and travel_s(traffic, latest) <= longest_s:
            routes.append(latest)
        if len(routes) == ROUTES:
            break
    return _table(traffic, sorted(routes, key=lambda route: travel_s(traffic, route)))


def travel_s(traffic: Traffic, route: Route) -> float:
    """As `travel.journeys` reckons it, so that the error measured there holds here."""
    city, links = traffic.city, route.links
    following, length_m = np.append(links[1:], BREAK), route.lengths_m(city.roads)
    passages = Passages(links, following, length_m, traffic.hour(0) + 0 * links, 0 * links)
    links_s = (city.speeds.usual_s(passages) * traffic.slowness(0)[links]).sum()
    links_s += (
        U_TURN_S * city.roads.turn_is_back[city.roads.turn_between(links[:-1], links[1:])].sum()
    )
    # The overhead was fitted on trips of minutes, and must not swamp a hop of seconds.
    overhead_s = min(city.facts.trip_overhead_s, links_s / 2)
    return float(city.facts.trip_scale * links_s + overhead_s)


def _timed_graph(traffic: Traffic) -> Graph:
    """Costs are times, in the metres that one could drive in them at top speed."""
    roads, link_s = traffic.city.roads, traffic.link_s(0)
    # A link costs what it does before its quickest turn, and each other turn costs the rest.
    factor = traffic.city.speeds.factors["turn"][:-1].astype(float)
    least = np.ones(roads.link_count)
    np.minimum.at(least, roads.turn_from, factor)
    turn_s = link_s[roads.turn_from] * (factor - least[roads.turn_from])
    cost_per_m = np.maximum(TOP_SPEED_MPS * link_s * least / roads.link_length_m, 1)
    return build_graph(roads, cost_per_m, TOP_SPEED_MPS * (turn_s + U_TURN_S * roads.turn_is_back))


def _spots(city: City, place: Point) -> np.ndarray:
    """The closest spot on each link within reach of a place."""
    roads, segments = city.roads, city.matcher.grid.segments
    x, y = np.clip(roads.to_metres(*np.array([place[::-1]]).T)[0], -1e8, 1e8).tolist()
    east, north = x - segments["x"], y - segments["y"]
    ahead = np.clip(east * segments["dx"] + north * segments["dy"], 0, segments["length_m"])
    gap_m = np.hypot(east - ahead * segments["dx"], north - ahead * segments["dy"])
    if gap_m.min() > FURTHEST_M:
        raise InputError(
            f"{place[0]},{place[1]} is {gap_m.min() / 1000:,.1f} km from the nearest road of the "
            f"map, which lies around {roads.centre[1]},{roads.centre[0]}. Give LAT,LON on it."
        )
    near = np.flatnonzero(gap_m <= gap_m.min() + SNAP_MARGINS_M[-1])
    near = near[best_of(segments["road"][near], -gap_m[near])]
    links = np.flatnonzero(np.isin(roads.link_road, segments["road"][near]))
    segment = near[np.searchsorted(segments["road"][near], roads.link_road[links])]
    along_m = segments["along_m"][segment] + ahead[segment]
    spots = np.zeros(len(links), STATE)
    spots["link"], spots["gap_m"] = links, gap_m[segment]
    spots["offset_m"] = np.where(
        roads.link_forward[links], along_m, np.maximum(roads.link_length_m[links] - along_m, 0)
    )
    spots["cost"] = TOP_SPEED_MPS * spots["gap_m"]  # walked at a metre a second
    return spots


def _search(graph: Graph, starts: np.ndarray, goals: np.ndarray, xy: np.ndarray) -> Route | None:
    work = new_workspace(graph)
    visits = work.visits
    cost_per_m = graph.links["cost_per_m"][goals["link"]]
    goal_cost = goals["cost"] + goals["offset_m"] * cost_per_m
    visits["wanted"][goals["link"]], visits["goal_cost"][goals["link"]] = 1, goal_cost
    sweep(graph, work, 1, starts, xy[0], xy[1], np.inf, 1.0)
    found = visits[goals["link"]]
    costs = np.where(found["reached"] == 1, found["cost"] + goal_cost, np.inf)
    # The goal may also lie ahead on the very link of the start.
    ahead_m = goals["offset_m"] - starts["offset_m"][:, None]
    is_direct = (goals["link"] == starts["link"][:, None]) & (ahead_m >= 0)
    direct = np.where(
        is_direct, starts["cost"][:, None] + ahead_m * cost_per_m + goals["cost"], np.inf
    )
    if min(direct.min(), costs.min()) == np.inf:
        return None
    if direct.min() <= costs.min():
        start, goal = np.unravel_index(direct.argmin(), direct.shape)
        links = [goals["link"][goal]]
    else:
        goal, before = costs.argmin(), visits["before"]
        links = [goals["link"][goal]]
        while before[links[-1]] >= 0:
            links.append(before[links[-1]])
        start = -1 - before[links[-1]]
        links.append(starts["link"][start])
    return Route(np.array(links[::-1]), starts["offset_m"][start], goals["offset_m"][goal])


def _differs(roads: Roads, route: Route, others: list[Route]) -> bool:
    """Is much of it its own way, and not for the sake of a loop?"""
    length_m, driven = route.lengths_m(roads), roads.link_road[route.links]
    shared_m = [length_m[np.isin(driven, roads.link_road[other.links])].sum() for other in others]
    passed = roads.link_head[route.links[:-1]]
    return max(shared_m) < MOST_SHARED * length_m.sum() and len(np.unique(passed)) == len(passed)


def _table(traffic: Traffic, routes: list[Route]) -> pa.Table:
    roads = traffic.city.roads

    def streets(route: Route) -> str | None:
        names = filter(None, map(roads.street, route.links[route.lengths_m(roads) > 1]))
        return "; ".join(name for name, _ in groupby(names)) or None

    def junctions(route: Route) -> list[int]:
        passed = roads.link_head[route.links[:-1]]
        return roads.vertex_id[passed[roads.is_junction[passed]]].tolist()

    return pa.table(
        {
            "rank": np.arange(1, len(routes) + 1),
            "travel_time_s": [round(travel_s(traffic, route), 1) for route in routes],
            "length_m": [round(float(route.lengths_m(roads).sum()), 1) for route in routes],
            "departure": pa.array([round(traffic.now_s * 1e6)] * len(routes), TIME),
            "streets": pa.array(map(streets, routes), pa.string()),
            "junctions": pa.array(map(junctions, routes), pa.list_(pa.int64())),
            "geometry": [route.line(roads) for route in routes],
        }
    )
