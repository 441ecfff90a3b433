"""A* over links and legal turns, from many starts to many goals in one sweep."""

from typing import NamedTuple

import numpy as np
from numba import njit

from trafficlib.route.network.roads import Roads

LINK = np.dtype(
    [(name, "f4") for name in ("x", "y", "length_m", "cost_per_m")]  # x and y are the tail's
    + [("first_turn", "i4"), ("end_turn", "i4")]
)
TURN = np.dtype([("to", "i4"), ("cost", "f4")])
# What a sweep knows of a link. It holds only if `reached` or `wanted` is that sweep's number.
# `before` is the previous link or, for the first link after start number i, -1 - i.
VISIT = np.dtype(
    [("cost", "f4"), ("goal_cost", "f4"), ("before", "i4"), ("reached", "i4"), ("wanted", "i4")]
)
QUEUED = np.dtype([("bound", "f4"), ("cost", "f4"), ("link", "i4")])


class Graph(NamedTuple):
    """Costs count in metres: no link costs less than its length, so distance bounds the rest."""

    links: np.ndarray
    turns: np.ndarray


class Workspace(NamedTuple):
    """Serves one sweep after another without being cleared, if each has a new number from 1 up."""

    visits: np.ndarray
    queue: np.ndarray


def build_graph(roads: Roads, cost_per_m: np.ndarray, turn_cost: np.ndarray) -> Graph:
    links = np.empty(roads.link_count, LINK)
    links["x"], links["y"] = roads.vertex_xy[roads.link_tail].T
    links["length_m"], links["cost_per_m"] = roads.link_length_m, cost_per_m
    links["first_turn"], links["end_turn"] = roads.link_first_turn[:-1], roads.link_first_turn[1:]
    turns = np.empty(len(roads.turn_to), TURN)
    turns["to"], turns["cost"] = roads.turn_to, turn_cost
    return Graph(links, turns)


def new_workspace(graph: Graph) -> Workspace:
    return Workspace(np.zeros(len(graph.links), VISIT), np.empty(2 * len(graph.turns) + 64, QUEUED))


@njit(cache=True, nogil=True)
def sweep(
    graph: Graph,
    work: Workspace,
    number: int,
    starts: np.ndarray,
    x: float,
    y: float,
    limit: float,
    margin: float,
) -> None:
    """Find the cheapest way into each wanted link, from `starts` (link, offset_m and cost).

    The goals lie around (x, y). The sweep ends once nothing left can cost less than `limit`, or
    come within `margin` of the best goal's `cost + goal_cost`.
    """
    (links, turns), (visits, queue) = graph, work
    size, unused = 0, len(starts)
    while unused or size:
        if unused:
            unused -= 1
            start = starts[unused]
            link, before = links[start.link], -1 - unused
            cost = start.cost + max(link.length_m - start.offset_m, 0.0) * link.cost_per_m
        else:
            if queue[0].bound > limit:
                return
            before, cost = queue[0].link, queue[0].cost
            size -= 1
            _refill_top(queue, size)
            if cost > visits[before].cost:
                continue
            if visits[before].wanted == number:
                limit = min(limit, cost + visits[before].goal_cost + margin)
            link = links[before]
            cost += link.length_m * link.cost_per_m
        for index in range(link.first_turn, link.end_turn):
            turn = turns[index]
            visit, arrival = visits[turn.to], np.float32(cost + turn.cost)
            if visit.reached == number and visit.cost <= arrival:
                continue
            bound = arrival + np.sqrt((links[turn.to].x - x) ** 2 + (links[turn.to].y - y) ** 2)
            if bound <= limit and size < len(queue):
                visit.reached, visit.cost, visit.before = number, arrival, before
                _push(queue, size, bound, arrival, turn.to)
                size += 1


@njit(inline="always")
def _push(queue: np.ndarray, at: int, bound: float, cost: float, link: int) -> None:
    while at > 0 and queue[(at - 1) >> 1].bound > bound:
        queue[at] = queue[(at - 1) >> 1]
        at = (at - 1) >> 1
    queue[at].bound, queue[at].cost, queue[at].link = bound, cost, link


@njit(inline="always")
def _refill_top(queue: np.ndarray, size: int) -> None:
    """Sift the entry just past the heap's end down from the top."""
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and queue[child + 1].bound < queue[child].bound
        if queue[child].bound >= queue[size].bound:
            break
        queue[at] = queue[child]
        at, child = child, 2 * child + 1
    queue[at] = queue[size]
