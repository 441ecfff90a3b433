"""Possible paths of many trips at once, and the choices at their ends."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trafficlib.arrays import latest, spans
from trafficlib.route.matching.lattice import OFF_MAP, STOOD
from trafficlib.route.matching.matcher import BREAK, Matcher, Tracks, write_drives
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.habits import Context
from trafficlib.route.network.roads import Roads

HISTORY = 16  # links that a model may look back on
STALE_M = 300.0  # a forecast starts from the last fix on the map only if the taxi is still near it


class Choices(NamedTuple):
    """Every legal turn at the end of every path, path by path."""

    path: np.ndarray
    turn: np.ndarray
    link: np.ndarray


@dataclass(frozen=True)
class Paths:
    context: Context
    trip: np.ndarray
    links: np.ndarray  # a row for each path, the newest link last
    source: np.ndarray  # the row that the path grew from
    depth: np.ndarray  # how many links it has grown by
    memory: np.ndarray | None = None  # a model's own notes, by source

    @classmethod
    def starting(cls, context: Context, trip: np.ndarray, links: np.ndarray) -> "Paths":
        return cls(context, trip, links, np.arange(len(trip)), np.zeros(len(trip), int))

    def __len__(self) -> int:
        return len(self.trip)

    def take(self, rows: np.ndarray) -> "Paths":
        return Paths(
            self.context,
            self.trip[rows],
            self.links[rows],
            self.source[rows],
            self.depth[rows],
            self.memory,
        )

    def choices(self, roads: Roads) -> Choices:
        last = self.links[:, -1]
        path, turn = spans(roads.link_first_turn[last], roads.link_first_turn[last + 1])
        return Choices(path, turn, roads.turn_to[turn])

    def extended(self, rows: np.ndarray, links: np.ndarray) -> "Paths":
        """The given rows, each grown by its link; unchanged where that is BREAK."""
        paths, grows = self.take(rows), links != BREAK
        paths.links[grows] = np.column_stack([paths.links[grows, 1:], links[grows]])
        return replace(paths, depth=paths.depth + grows)

    def widened(self, width: int) -> "Paths":
        padding = np.full((len(self), max(width - self.links.shape[1], 0)), BREAK, np.int32)
        return replace(self, links=np.hstack([padding, self.links]))


@dataclass(frozen=True)
class Whereabouts:
    """Where each trip may be at its last fix: a row for each link that it could be on."""

    paths: Paths
    offset_m: np.ndarray
    gap_m: np.ndarray
    cost: np.ndarray  # the matcher's negative log-likelihood, above the trip's best row
    new_links: np.ndarray  # entered since the previous fix
    xy: np.ndarray  # the fix
    moved_xy: np.ndarray  # since the previous fix
    moved_s: np.ndarray
    stood_s: np.ndarray


def locate(tracks: Tracks, context: Context, matcher: Matcher) -> Whereabouts:
    """Trips that end off the map get no rows."""
    fixes, states, steps = matcher.lattice(tracks)
    first, last = tracks.first_fix[:-1], tracks.first_fix[1:] - 1
    # The latest fix that placed the vehicle anew, up to each fix.
    placed = (fixes["outcome"] != OFF_MAP) & (fixes["outcome"] != STOOD)
    placed_at = latest(placed)
    fix = placed_at[last]
    is_near = (fix >= first) & (np.hypot(*(tracks.xy[last] - tracks.xy[fix]).T) < STALE_M)
    trip, row = spans(fixes["first_state"][fix] * is_near, fixes["end_state"][fix] * is_near)

    state, fix = states[row], fix[trip]
    links = np.full((len(row), HISTORY), BREAK, np.int32)
    ends = HISTORY * np.arange(1, len(row) + 1)
    write_drives(steps, state["step"].copy(), ends, HISTORY, links.ravel())
    goes_on = state["before"] >= 0
    before = np.where(goes_on, placed_at[fix - 1], fix)
    earlier_step = states["step"][np.where(goes_on, state["before"], row)]
    return Whereabouts(
        Paths.starting(context, trip, links),
        state["offset_m"],
        state["gap_m"],
        state["cost"],
        new_links=steps["depth"][state["step"]] - steps["depth"][earlier_step],
        xy=tracks.xy[fix],
        moved_xy=tracks.xy[fix] - tracks.xy[before],
        moved_s=tracks.time_s[fix] - tracks.time_s[before],
        stood_s=tracks.time_s[last[trip]] - tracks.time_s[fix],
    )


def driven_paths(trips: Trips, context: Context, steps: np.ndarray) -> Paths:
    """The matched paths that end at these indices into `trips.links`, each a trip of its own."""
    own_context = Context(*(column[trips.link_trip[steps]] for column in context))
    return Paths.starting(own_context, np.arange(len(steps)), trips.history(steps, HISTORY))
