"""The traffic at one moment, and each link's speed and load over the half hour after it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from trafficlib.arrays import best_of, text_keys
from trafficlib.route.city import City
from trafficlib.route.forecaster import under_way
from trafficlib.route.matching.trips import Trips, join_trips, match_trips, trips_from_fixes
from trafficlib.route.models.habits import context_of
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Paths, locate
from trafficlib.route.reading.clean import trip_starts
from trafficlib.route.traffic.load import SLOT_S
from trafficlib.route.traffic.speeds import NEWS_FADES_S, whole_links
from trafficlib.route.week import hour_of_week
from trafficlib.store.lake import Lake
from trafficlib.units import DAY_S

SLOTS = 6
FUTURES = 1000  # paths drawn in all, shared among the trips under way
PARKED_S, PARKED_M = 120, 40  # a taxi that has moved so little in so long is going nowhere


@dataclass(frozen=True, eq=False)
class Traffic:
    city: City
    now_s: float
    trips: Trips  # the recent ones, matched from their fixes up to now and none after

    @classmethod
    def at(
        cls, city: City, lake: Lake, rows: pa.Table | None, now_s: float, recent_s: float
    ) -> "Traffic":
        """From the lake and any clean `rows`. Where both have a trip, the rows count."""
        parts = [city.trips_during(lake, now_s - recent_s, now_s)]
        if rows is not None:
            given = trips_from_fixes(rows, city.roads, trip_starts(rows, city.facts.trip_gap_s))
            stored_ids, given_ids = (text_keys(each.table["trip_id"]) for each in (*parts, given))
            parts = [parts[0].take(~np.isin(stored_ids, given_ids)), given]
        known = [part.take(part.end_s >= now_s - recent_s).until(now_s) for part in parts]
        return cls(city, now_s, join_trips(match_trips(part, city.matcher) for part in known))

    @cached_property
    def _slowness(self) -> np.ndarray:
        speeds, links = self.city.speeds, np.arange(self.city.roads.link_count)
        news = speeds.news(self.trips.take(self.trips.has_fare), self.city.facts.zone)
        return speeds.recent_slowness(news, links, np.full(len(links), self.now_s + 1), DAY_S)

    def slowness(self, ahead_s: float) -> np.ndarray:
        """How much longer than usual each link will take. News fades as time goes on."""
        return self._slowness ** np.exp(-ahead_s / NEWS_FADES_S)

    def hour(self, ahead_s: float) -> np.ndarray:
        return hour_of_week(np.array([self.now_s + ahead_s]), self.city.facts.zone)

    def link_s(self, ahead_s: float) -> np.ndarray:
        roads = self.city.roads
        passages = whole_links(roads, np.arange(roads.link_count), self.hour(ahead_s))
        return self.city.speeds.usual_s(passages) * self.slowness(ahead_s)

    def load(self, model: Model, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Taxis entering each link in each slot: in all, and of the trips now under way."""
        load, middles_s = self.city.load, SLOT_S * (np.arange(SLOTS) + 0.5)
        usual = np.array([load.usual(self.hour(ahead_s)[0]) for ahead_s in middles_s])
        moving = under_way(self.trips, self.now_s)
        if not len(moving):  # nothing is known of this moment, so it is taken to be a usual one
            return usual, np.zeros_like(usual)
        foreseen = self._drive_on(model, moving, np.random.default_rng(seed))
        return foreseen + usual * (1 - load.share_begun_before(middles_s))[:, None], foreseen

    def _drive_on(self, model: Model, trips: Trips, rng: np.random.Generator) -> np.ndarray:
        """Draw futures for each trip, counting each link by the chance that the trip lasts."""
        roads, link_s, draws = self.city.roads, self.link_s(0), max(FUTURES // len(trips), 1)
        where = locate(trips.tracks, context_of(trips, self.city.facts.zone), self.city.matcher)
        rows = np.tile(np.flatnonzero(~_is_parked(trips)[where.paths.trip]), (draws, 1))
        future = np.arange(draws)[:, None] * len(trips) + where.paths.trip[rows]
        rows = rows.ravel()[_draw(future.ravel(), model.weigh(where)[rows.ravel()], rng)]
        trip, links = where.paths.trip[rows], where.paths.links[rows]
        paths = model.prepare(Paths.starting(where.paths.context, trip, links))
        left = 1 - where.offset_m[rows] / roads.link_length_m[links[:, -1]]
        clock_s = trips.end_s[trip] - self.now_s + left * link_s[links[:, -1]]
        load = np.zeros((SLOTS, roads.link_count))
        while len((choices := paths.choices(roads)).link):
            taken = _draw(choices.path, model.turn_chances(paths, choices), rng)
            taken = taken[clock_s[choices.path[taken]] < SLOTS * SLOT_S]
            row, link = choices.path[taken], choices.link[taken]
            paths, clock_s = paths.extended(row, link), clock_s[row]
            age_s, ahead_s = self.now_s - trips.start_s[paths.trip], np.maximum(clock_s, 0)
            weight = self.city.load.chance_to_last(age_s, ahead_s) * (clock_s >= 0) / draws
            np.add.at(load, ((ahead_s // SLOT_S).astype(int), roads.link_original[link]), weight)
            clock_s = clock_s + np.maximum(link_s[link], 1)
        return load


def _is_parked(trips: Trips) -> np.ndarray:
    first_fix, xy, time_s = trips.tracks
    earlier = np.bincount(trips.fix_trip, time_s <= trips.end_s[trips.fix_trip] - PARKED_S)
    then, now = first_fix[:-1] + np.maximum(earlier - 1, 0).astype(int), first_fix[1:] - 1
    return (np.hypot(*(xy[now] - xy[then]).T) < PARKED_M) & (
        time_s[now] - time_s[then] > PARKED_S / 2
    )


def _draw(groups: np.ndarray, chance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index from each group, by chance: the winner of a race of exponential clocks."""
    return best_of(groups, chance / rng.exponential(size=len(groups)))
