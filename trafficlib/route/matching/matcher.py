"""Map matching: whole trips to the links they drove, and unfinished ones to where they may be."""

from typing import NamedTuple

import numpy as np
from numba import njit

from trafficlib.arrays import owners, spans, starts_of
from trafficlib.route.matching.lattice import (
    CUT_OFF,
    FIX,
    MAX_STATES,
    OFF_MAP,
    STATE,
    STEP,
    STEPS_PER_FIX,
    STOOD,
    Lattice,
    forward,
)
from trafficlib.route.network.nearby import build_grid
from trafficlib.route.network.roads import Roads
from trafficlib.route.network.search import build_graph, new_workspace

BREAK = -1  # stands after each unbroken piece of a drive, and before a short history
COST_PER_M = np.array([1.0, 1.0, 1.05, 1.15, 1.6])  # drivers keep to the larger roads
RIGHT_ANGLE_M = 25.0
U_TURN_M = 150.0


class Tracks(NamedTuple):
    """The fixes of many trips, trip after trip."""

    first_fix: np.ndarray
    xy: np.ndarray
    time_s: np.ndarray

    def cut(self, first: np.ndarray, end: np.ndarray) -> "Tracks":
        """New trips, made of the fixes `first:end`."""
        _, fix = spans(first, end)
        return Tracks(starts_of(end - first), self.xy[fix], self.time_s[fix])


class Matches(NamedTuple):
    first_link: np.ndarray  # by trip
    links: np.ndarray
    fix_step: np.ndarray  # each fix's index among its trip's links, or -1
    fix_offset_m: np.ndarray
    fix_gap_m: np.ndarray
    fix_outcome: np.ndarray


class Matcher:
    def __init__(self, roads: Roads, noise_m: float) -> None:
        self.roads, self.noise_m = roads, float(noise_m)
        bend = (roads.turn_angle / (np.pi / 2)) ** 2
        # The small constant keeps a vehicle before a junction until a fix shows it beyond.
        turn_cost = 0.5 + np.where(roads.turn_is_back, U_TURN_M, RIGHT_ANGLE_M * bend)
        self.graph = build_graph(roads, COST_PER_M[roads.link_class], turn_cost)
        self.grid = build_grid(roads, radius_m=max(5 * noise_m, 50))

    def lattice(self, tracks: Tracks) -> Lattice:
        """Every state that each fix may be in, given the fixes up to it and none after."""
        count = len(tracks.time_s)
        fixes = np.empty(count, FIX)
        states = np.empty(count * MAX_STATES, STATE)
        for steps_per_fix in (64, 256, 1024, STEPS_PER_FIX):
            steps = np.empty(count * steps_per_fix + STEPS_PER_FIX, STEP)
            found, work = Lattice(fixes, states, steps), new_workspace(self.graph)
            first_fix, xy, time_s = tracks
            if forward(self.graph, self.grid, work, xy, time_s, first_fix, self.noise_m, found):
                break
        return found

    def match(self, tracks: Tracks) -> Matches:
        fixes, states, steps = self.lattice(tracks)
        chosen, ends_piece = np.full(len(fixes), -1), np.zeros(len(fixes), bool)
        _trace_back(fixes, states, chosen, ends_piece)
        matched = np.flatnonzero(chosen >= 0)
        state = states[chosen[matched]]
        depth, is_last = steps["depth"][state["step"]], ends_piece[matched]
        piece = np.cumsum(is_last) - is_last
        piece_first = starts_of(depth[is_last] + 2)
        links = np.full(piece_first[-1], BREAK, np.int32)
        write_drives(steps, state["step"][is_last], piece_first[1:] - 1, len(links), links)

        trip = owners(tracks.first_fix)[matched]
        first_link = piece_first[np.searchsorted(trip[is_last], np.arange(len(tracks.first_fix)))]
        fix_step = np.full(len(fixes), -1, np.int32)
        fix_step[matched] = piece_first[piece] + depth - first_link[trip]
        offset_m, gap_m = np.full((2, len(fixes)), np.nan, np.float32)
        offset_m[matched], gap_m[matched] = state["offset_m"], state["gap_m"]
        return Matches(first_link, links, fix_step, offset_m, gap_m, fixes["outcome"])


@njit(cache=True)
def _trace_back(
    fixes: np.ndarray, states: np.ndarray, chosen: np.ndarray, ends_piece: np.ndarray
) -> None:
    """Choose each fix's state, from the end of each piece. A stray fix alone is no piece."""
    state, piece_end = -1, -1
    for at in range(len(fixes) - 1, -1, -1):
        fix = fixes[at]
        if fix.outcome == OFF_MAP:
            continue
        if state < 0:
            if fix.outcome == CUT_OFF:
                continue
            state, piece_end = fix.first_state, at
            while states[state].cost > 0:
                state += 1
            ends_piece[piece_end] = True
        chosen[at] = state
        if fix.outcome != STOOD:
            state = states[state].before


@njit(cache=True)
def write_drives(
    steps: np.ndarray, last_steps: np.ndarray, ends: np.ndarray, longest: int, links: np.ndarray
) -> None:
    """Write the last `longest` links of each drive so that they stop just before its end."""
    for drive in range(len(ends)):
        step, at = last_steps[drive], ends[drive]
        while step >= 0 and ends[drive] - at < longest:
            at -= 1
            links[at], step = steps[step].link, steps[step].before
