"""Viterbi's forward pass for map matching, after Newson and Krumm (2009).

A state is a spot on a link near a fix. It pays for its distance from the fix, and for how much
longer the drive from the previous state is than a straight line. That second cost adds up along
the drive, so one search from all previous states at once finds every state's best predecessor.
"""

import numpy as np
from numba import njit

from trafficlib.route.nearby import SPOT, Grid, find_spots
from trafficlib.route.search import Graph, sweep

MAX_STATES = 12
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


@njit(cache=True, nogil=True)
def forward(
    graph: Graph,
    grid: Grid,
    visits: np.ndarray,
    queue: np.ndarray,
    xy: np.ndarray,
    time_s: np.ndarray,
    first_fix: np.ndarray,
    noise_m: float,
    fixes: np.ndarray,
    states: np.ndarray,
    steps: np.ndarray,
) -> bool:
    """Fill `fixes`, `states` and `steps` for a batch of trips. False if `steps` is too short."""
    spots, starts = np.empty(MAX_STATES, SPOT), np.empty(MAX_STATES, STATE)
    state_count, step_count = np.int64(0), np.int64(0)
    for trip in range(len(first_fix) - 1):
        last, last_seen_s, blind = -1, 0.0, False
        for at in range(first_fix[trip], first_fix[trip + 1]):
            fix, x, y = fixes[at], xy[at, 0], xy[at, 1]
            moved_m = np.sqrt((x - xy[last, 0]) ** 2 + (y - xy[last, 1]) ** 2)
            if last >= 0 and moved_m < STANDING_M:
                fixes[at] = fixes[last]
                fix.outcome, last_seen_s, blind = STOOD, time_s[at], False
                continue
            found = find_spots(grid, x, y, spots)
            fix.first_state = fix.end_state = state_count
            if found == 0:
                fix.outcome, blind = OFF_MAP, True
                continue
            fresh = states[state_count : state_count + found]
            for index in range(found):
                state, spot = fresh[index], spots[index]
                state.link, state.offset_m, state.gap_m = spot.link, spot.offset_m, spot.gap_m
            # Metres of detour that cost as much as one unit of log-likelihood.
            scale_m = 10.0 + 0.07 * moved_m if last >= 0 else 10.0
            beam = max(BEAM, BEAM_M / scale_m)
            fix.outcome = BEGAN if last < 0 else CUT_OFF
            if last >= 0 and not (blind and time_s[at] - last_seen_s > LONGEST_BLIND_S):
                first, end = fixes[last].first_state, fixes[last].end_state
                for index in range(end - first):
                    starts[index] = states[first + index]
                    starts[index].cost *= scale_m
                reach_m = min(TOP_SPEED_MPS * (time_s[at] - time_s[last]), 4 * moved_m + 600) + 250
                grown = _connect(
                    graph, visits, queue, at + 1, starts[: end - first], first, fresh,
                    x, y, moved_m, reach_m, scale_m, beam, noise_m, steps, step_count,
                )  # fmt: skip
                if grown > len(steps):
                    return False
                if grown >= 0:
                    fix.outcome, step_count = MOVED, grown
            if fix.outcome != MOVED:
                if step_count + found > len(steps):
                    return False
                for state in fresh:
                    state.cost, state.before = _misfit(state.gap_m, noise_m), -1
                    state.step, step = step_count, steps[step_count]
                    step.link, step.before, step.depth = state.link, -1, 0
                    step_count += 1
            state_count += _keep_likely(fresh, beam)
            fix.end_state = state_count
            last, last_seen_s, blind = at, time_s[at], False
    return True


@njit(inline="always")
def _misfit(gap_m: float, noise_m: float) -> float:
    """Gaussian near the road and linear beyond, as buildings throw fixes far."""
    sigmas = gap_m / noise_m
    return 0.5 * sigmas * sigmas if sigmas < 2 else 2 * sigmas - 2


@njit(nogil=True)
def _connect(
    graph: Graph,
    visits: np.ndarray,
    queue: np.ndarray,
    number: int,
    starts: np.ndarray,
    first_start: int,
    fresh: np.ndarray,
    x: float,
    y: float,
    moved_m: float,
    reach_m: float,
    scale_m: float,
    beam: float,
    noise_m: float,
    steps: np.ndarray,
    step_count: int,
) -> int:
    """Give each fresh state its best drive from `starts`. The new step count, or -1 if none has."""
    limit, overshoot_m = reach_m, 0.0
    for state in fresh:
        cost_per_m = graph.links[state.link].cost_per_m
        misfit = _misfit(state.gap_m, noise_m) * scale_m
        overshoot_m = max(overshoot_m, state.gap_m - misfit)
        visit = visits[state.link]
        visit.wanted, visit.goal_cost = number, state.offset_m * cost_per_m + misfit
        state.cost = np.inf
        for index in range(len(starts)):
            ahead_m = state.offset_m - starts[index].offset_m
            if starts[index].link == state.link and ahead_m > -BACKWARDS_M:
                drive = max(ahead_m * cost_per_m, moved_m) - 1.5 * min(ahead_m, 0.0)
                if starts[index].cost + drive + misfit < state.cost:
                    state.cost = starts[index].cost + drive + misfit
                    state.before, state.step = first_start + index, starts[index].step
        limit = min(limit, state.cost + beam * scale_m)
    sweep(graph, visits, queue, number, starts, x, y, limit, beam * scale_m + overshoot_m)

    connected = False
    for state in fresh:
        visit = visits[state.link]
        if visit.reached == number:
            length, link = 0, np.int64(state.link)
            while link >= 0:
                length, link = length + 1, np.int64(visits[link].before)
            start = starts[-1 - link]
            misfit = _misfit(state.gap_m, noise_m) * scale_m
            cost = max(visit.cost + visit.goal_cost, start.cost + moved_m + misfit)
            if cost < state.cost:
                if step_count + length > len(steps):
                    return step_count + length
                state.cost, state.before = cost, first_start - 1 - link
                state.step, link = step_count + length - 1, np.int64(state.link)
                for index in range(length - 1, -1, -1):
                    step = steps[step_count + index]
                    step.link, step.depth = link, steps[start.step].depth + index + 1
                    step.before = step_count + index - 1 if index else start.step
                    link = np.int64(visits[link].before)
                step_count += length
        connected |= state.cost < np.inf
        state.cost /= scale_m
    return step_count if connected else -1


@njit(inline="always")
def _keep_likely(fresh: np.ndarray, beam: float) -> int:
    best, kept = np.inf, 0
    for state in fresh:
        best = min(best, state.cost)
    for index in range(len(fresh)):
        if fresh[index].cost <= best + beam:
            fresh[kept] = fresh[index]
            fresh[kept].cost -= best
            kept += 1
    return kept
