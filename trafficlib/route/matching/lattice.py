"""Viterbi's forward pass for map matching, after Newson and Krumm (2009).

A state is a spot on a link near a fix. It pays for its distance from the fix, and for how much
longer the drive from the previous state is than a straight line. That second cost adds up along
the drive, so one search from all previous states at once finds every state's best predecessor.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from trafficlib.route.network.nearby import SPOT, Grid, find_spots
from trafficlib.route.network.search import Graph, Workspace, sweep

MAX_STATES = 12
MAX_DRIVE = 1000  # links between two fixes
STEPS_PER_FIX = MAX_STATES * MAX_DRIVE  # at the very most
# `cost` is the negative log-likelihood above the fix's best state. `step` is the drive's last link.
STATE = np.dtype(
    [(name, "f4") for name in ("offset_m", "gap_m", "cost")]
    + [(name, "i4") for name in ("link", "before", "step")]
)
# All drives share their beginnings, as a tree.
STEP = np.dtype([("link", "i4"), ("before", "i4"), ("depth", "i4")])
# What became of a fix.
MOVED, STOOD, BEGAN, CUT_OFF, OFF_MAP = range(5)
FIX = np.dtype([("first_state", "i4"), ("end_state", "i4"), ("outcome", "i4")])

STANDING_M = 10.0  # closer than this to the last fix used, a fix tells nothing new
BACKWARDS_M = 60.0  # how far jitter can seem to move a vehicle back along its link
TOP_SPEED_MPS = 55.0
LONGEST_BLIND_S = 180.0  # off the map for longer, the vehicle could have gone anywhere
BEAM = 7.0  # states that cost this much more than the best are dropped...
BEAM_M = 400.0  # ...unless a detour of this length would cost more


class Lattice(NamedTuple):
    fixes: np.ndarray
    states: np.ndarray
    steps: np.ndarray


class Hop(NamedTuple):
    """The move to a fix from the one before."""

    x: float
    y: float
    moved_m: float
    reach_m: float  # the longest drive that could have made it
    scale_m: float  # the detour that costs one unit of log-likelihood
    beam: float
    noise_m: float


@njit(cache=True, nogil=True)
def forward(
    graph: Graph,
    grid: Grid,
    work: Workspace,
    xy: np.ndarray,
    time_s: np.ndarray,
    first_fix: np.ndarray,
    noise_m: float,
    lattice: Lattice,
) -> bool:
    """Fill the lattice for a batch of trips. False if it has too little room for steps."""
    fixes, states, steps = lattice
    spots, starts = np.empty(MAX_STATES, SPOT), np.empty(MAX_STATES, STATE)
    state_count, step_count = np.int64(0), np.int64(0)
    for trip in range(len(first_fix) - 1):
        last, last_seen_s = -1, 0.0  # the last fix that has states of its own
        for at in range(first_fix[trip], first_fix[trip + 1]):
            if step_count + STEPS_PER_FIX > len(steps):
                return False
            fix, hop = fixes[at], _hop(xy, time_s, last if last >= 0 else at, at, noise_m)
            if last >= 0 and hop.moved_m < STANDING_M:
                fixes[at] = fixes[last]
                fix.outcome, last_seen_s = STOOD, time_s[at]
                continue
            fresh = states[state_count : state_count + find_spots(grid, hop.x, hop.y, spots)]
            fix.first_state, fix.end_state, fix.outcome = state_count, state_count, OFF_MAP
            if len(fresh) == 0:
                continue
            _place(fresh, spots)
            fix.outcome = BEGAN if last < 0 else CUT_OFF
            is_lost = time_s[at] - last_seen_s > LONGEST_BLIND_S
            if last >= 0 and not (is_lost and fixes[at - 1].outcome == OFF_MAP):
                count = _as_starts(states, fixes[last], hop.scale_m, starts)
                step_count = _drive(
                    graph, work, at + 1, starts[:count], hop, fresh, steps, step_count
                )
            if _least_cost(fresh) < np.inf:
                fix.outcome = MOVED
            else:
                step_count = _begin(fresh, noise_m, steps, step_count)
            state_count += _keep_likely(fresh, hop.beam)
            fix.end_state, last, last_seen_s = state_count, at, time_s[at]
    return True


@njit(inline="always")
def _hop(xy: np.ndarray, time_s: np.ndarray, before: int, at: int, noise_m: float) -> Hop:
    x, y = xy[at, 0], xy[at, 1]
    moved_m = np.sqrt((x - xy[before, 0]) ** 2 + (y - xy[before, 1]) ** 2)
    reach_m = min(TOP_SPEED_MPS * (time_s[at] - time_s[before]), 4 * moved_m + 600) + 250
    scale_m = 10.0 + 0.07 * moved_m
    return Hop(x, y, moved_m, reach_m, scale_m, max(BEAM, BEAM_M / scale_m), noise_m)


@njit(inline="always")
def _misfit(gap_m: float, noise_m: float) -> float:
    """Gaussian near the road and linear beyond, as buildings throw fixes far."""
    sigmas = gap_m / noise_m
    return 0.5 * sigmas * sigmas if sigmas < 2 else 2 * sigmas - 2


@njit(inline="always")
def _place(fresh: np.ndarray, spots: np.ndarray) -> None:
    for index in range(len(fresh)):
        state, spot = fresh[index], spots[index]
        state.link, state.offset_m, state.gap_m = spot.link, spot.offset_m, spot.gap_m
        state.cost = np.inf


@njit(inline="always")
def _as_starts(states: np.ndarray, fix: Any, scale_m: float, starts: np.ndarray) -> int:
    """Copy a fix's states, with their costs in metres and their own index as `before`."""
    for index in range(fix.end_state - fix.first_state):
        starts[index] = states[fix.first_state + index]
        starts[index].cost *= scale_m
        starts[index].before = fix.first_state + index
    return fix.end_state - fix.first_state


@njit(inline="always")
def _begin(fresh: np.ndarray, noise_m: float, steps: np.ndarray, step_count: int) -> int:
    """Start a new drive at each state; return the new number of steps."""
    for index in range(len(fresh)):
        state, step = fresh[index], steps[step_count + index]
        state.cost, state.before, state.step = _misfit(state.gap_m, noise_m), -1, step_count + index
        step.link, step.before, step.depth = state.link, -1, 0
    return step_count + len(fresh)


@njit(nogil=True)
def _drive(
    graph: Graph,
    work: Workspace,
    number: int,
    starts: np.ndarray,
    hop: Hop,
    fresh: np.ndarray,
    steps: np.ndarray,
    step_count: int,
) -> int:
    """Give each fresh state its best drive from `starts`; return the new number of steps."""
    visits, margin_m, overshoot_m = work.visits, hop.beam * hop.scale_m, 0.0
    for state in fresh:
        cost_per_m = graph.links[state.link].cost_per_m
        misfit_m = _misfit(state.gap_m, hop.noise_m) * hop.scale_m
        overshoot_m = max(overshoot_m, state.gap_m - misfit_m)  # the search aims at the fix itself
        visit = visits[state.link]
        visit.wanted, visit.goal_cost = number, state.offset_m * cost_per_m + misfit_m
        _stay_on_link(state, starts, cost_per_m, hop.moved_m, misfit_m)
    limit = min(hop.reach_m, _least_cost(fresh) + margin_m)
    sweep(graph, work, number, starts, hop.x, hop.y, limit, margin_m + overshoot_m)

    for state in fresh:
        visit = visits[state.link]
        if visit.reached == number:
            length, link = 0, np.int64(state.link)
            while link >= 0:
                length, link = length + 1, np.int64(visits[link].before)
            start = starts[-1 - link]
            least = start.cost + hop.moved_m + _misfit(state.gap_m, hop.noise_m) * hop.scale_m
            cost = max(visit.cost + visit.goal_cost, least)
            if cost < state.cost and length <= MAX_DRIVE:
                _add_steps(visits, state.link, length, start.step, steps, step_count)
                step_count += length
                state.cost, state.before, state.step = cost, start.before, step_count - 1
        state.cost /= hop.scale_m
    return step_count


@njit(inline="always")
def _stay_on_link(
    state: Any, starts: np.ndarray, cost_per_m: float, moved_m: float, misfit_m: float
) -> None:
    """Seeming to slide back a little is jitter: it costs extra, but far less than two U-turns."""
    for start in starts:
        ahead_m = state.offset_m - start.offset_m
        if start.link == state.link and ahead_m > -BACKWARDS_M:
            drive_m = max(ahead_m * cost_per_m, moved_m) - 1.5 * min(ahead_m, 0.0)
            if start.cost + drive_m + misfit_m < state.cost:
                state.cost = start.cost + drive_m + misfit_m
                state.before, state.step = start.before, start.step


@njit(inline="always")
def _add_steps(
    visits: np.ndarray, link: int, length: int, branch: int, steps: np.ndarray, first: int
) -> None:
    """Copy the last `length` links of the search's way to `link` into the tree, at `branch`."""
    for index in range(length - 1, -1, -1):
        step = steps[first + index]
        step.link, step.depth = link, steps[branch].depth + index + 1
        step.before = first + index - 1 if index else branch
        link = visits[link].before


@njit
def _least_cost(states: np.ndarray) -> float:
    least = np.inf
    for state in states:
        least = min(least, state.cost)
    return least


@njit(inline="always")
def _keep_likely(fresh: np.ndarray, beam: float) -> int:
    best, kept = _least_cost(fresh), 0
    for index in range(len(fresh)):
        if fresh[index].cost <= best + beam:
            fresh[kept] = fresh[index]
            fresh[kept].cost -= best
            kept += 1
    return kept
