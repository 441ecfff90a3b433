"""What is counted in matched trips: the turns taken in each context, and where fixes fell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trafficlib.route.counts import Counts, mix, with_slot
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.trips import Trips
from trafficlib.route.network.roads import Roads
from trafficlib.route.week import PERIOD_OF_HOUR, hour_of_week

ORDER = 8  # the longest run of links whose sequel is counted
ORIGIN_CELLS_M = (1500, 400)
FIX_CELL_M = 12
COUNT_BATCH = 500_000
# Seeds that keep the kinds of key apart.
RUN, TAXI, PERIOD, ORIGIN, PASS, STOP, CELL = (kind << 48 for kind in range(1, 8))
# How readily drivers turn onto each class of road, where no trip has shown it.
CLASS_APPEAL = np.array([4.0, 3.0, 2.0, 1.0, 0.2])


class Context(NamedTuple):
    """What is known of each trip from its start."""

    origin_xy: np.ndarray
    taxi: np.ndarray
    hour: np.ndarray  # of the week


def context_of(trips: Trips, zone: str) -> Context:
    tracks = trips.tracks
    return Context(tracks.xy[tracks.first_fix[:-1]], trips.taxi, hour_of_week(trips.start_s, zone))


def run_keys(history: np.ndarray) -> np.ndarray:
    """A column of keys for the last link, one for the last two, and so on."""
    keys = np.empty((len(history), ORDER), np.uint64)
    for order in range(ORDER):
        keys[:, order] = mix(keys[:, order - 1] if order else RUN, history[:, -1 - order])
    return keys


def context_keys(link: np.ndarray, trip: np.ndarray, context: Context) -> np.ndarray:
    """Keys for a link with the trip's taxi, its time of week, and its coarse and fine origin."""
    origin_xy = context.origin_xy[trip]
    traits = [
        TAXI + context.taxi[trip],
        PERIOD + PERIOD_OF_HOUR[context.hour[trip]],
        *(ORIGIN + (size << 52) + cell_of(origin_xy, size) for size in ORIGIN_CELLS_M),
    ]
    return mix(mix(0, link)[:, None], np.column_stack(traits))


def spot_keys(link: np.ndarray, offset_m: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Keys for a fix on a link: with its place along the link, and with its place on the ground."""
    traits = [STOP + (offset_m // FIX_CELL_M).astype(int), CELL + cell_of(xy, FIX_CELL_M)]
    return mix(mix(0, link)[:, None], np.column_stack(traits))


def cell_of(xy: np.ndarray, size_m: float) -> np.ndarray:
    cells = (xy // size_m).astype(np.int64)
    return (cells[:, 0] << 22) + cells[:, 1]


def count_trips(trips: Trips, roads: Roads, zone: str) -> Counts:
    context, links = context_of(trips, zone), trips.links
    fix = np.flatnonzero(trips.fix_step >= 0)
    spots = links[trips.fix_step[fix]], trips.flat("fix_offset_m")[fix], trips.tracks.xy[fix]
    parts = [Counts.of(mix(PASS, links[links != BREAK])), Counts.of(spot_keys(*spots))]
    for first in range(0, len(trips.turn_steps), COUNT_BATCH):
        steps = trips.turn_steps[first : first + COUNT_BATCH]
        history, slot = trips.history(steps, ORDER), roads.link_slot[links[steps + 1], None]
        parts.append(Counts.of(with_slot(run_keys(history), slot)[history[:, ::-1] != BREAK]))
        traits = context_keys(links[steps], trips.link_trip[steps], context)
        parts.append(Counts.of(with_slot(traits, slot)))
    return Counts.total(parts)


@dataclass(frozen=True, eq=False)
class Habits:
    """The map and the counts, which all models share."""

    roads: Roads
    counts: Counts

    @cached_property
    def link_passes(self) -> np.ndarray:
        return self.counts[mix(PASS, np.arange(self.roads.link_count))]

    @cached_property
    def turn_passes(self) -> np.ndarray:
        slot = self.roads.link_slot[self.roads.turn_to]
        return self.counts[with_slot(mix(RUN, self.roads.turn_from), slot)]

    @cached_property
    def turn_prior(self) -> np.ndarray:
        """The chance of each turn by the map alone: drivers go straight, and to larger roads."""
        roads = self.roads
        appeal = CLASS_APPEAL[roads.link_class[roads.turn_to]] * np.exp(-np.abs(roads.turn_angle))
        appeal *= np.where(roads.turn_is_back, 0.1, 1)
        appeal *= np.where(roads.link_ends_in_junction[roads.turn_to], 1, 0.2)
        return (appeal / np.bincount(roads.turn_from, appeal)[roads.turn_from]).astype(np.float32)
