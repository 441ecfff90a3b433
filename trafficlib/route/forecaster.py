"""From the raw fixes of unfinished trips to the table of their next junctions."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import TIME, batches, best_of, ranks, starts_of, text_keys
from trafficlib.errors import InputError
from trafficlib.route.city import City
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.misfit import refuse_elsewhere
from trafficlib.route.matching.trips import Trips, trips_from_fixes
from trafficlib.route.models.beam import Outlook, best_paths, look_ahead
from trafficlib.route.models.habits import context_of
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import Paths, Whereabouts, locate
from trafficlib.route.reading.clean import codes, trip_starts
from trafficlib.route.traffic.speeds import Passages
from trafficlib.store.lake import Lake

MAX_STEPS, MAX_TOP = 100, 20
FORECAST_SHARDS = 32
BATCH_TRIPS = 400  # small enough for a batch's arrays to stay in the processor's cache
OFF_MAP = "the last fix is not near a road of the map"
NO_JUNCTION = "the road leaves the map before any junction"
SCHEMA = pa.schema(
    {
        "trip_id": pa.string(),
        "step": pa.int32(),
        "junction": pa.int64(),
        "lon": pa.float64(),
        "lat": pa.float64(),
        "probability": pa.float64(),
        "places": pa.string(),
        "eta_s": pa.float64(),
        "rank": pa.int32(),
        "path_probability": pa.float64(),
        "taxi_id": pa.string(),
        "issued_at": TIME,
        "reason": pa.string(),
    }
)


@dataclass(frozen=True, eq=False)
class RouteForecaster:
    city: City
    model: Model

    def predict(self, rows: pa.Table | None, lake: Lake, *, steps: int, top: int) -> pa.Table:
        if steps > MAX_STEPS or top > MAX_TOP:
            raise InputError(f"--steps can be at most {MAX_STEPS}, and --top at most {MAX_TOP}.")
        trips = self._under_way(lake) if rows is None else last_trips(rows, self.city)
        size = max(BATCH_TRIPS // top, 1)
        tables = [
            self.forecast(Trips(trips.table.slice(first, end - first)), steps, top)[0]
            for first, end in pairwise(batches(np.arange(len(trips) + 1), size))
        ]
        table = pa.concat_tables(tables) if tables else SCHEMA.empty_table()
        if rows and table["step"].null_count == len(table):
            refuse_elsewhere(self.city.roads, trips.tracks.xy)
        return table

    def shard_of(self, rows: pa.Table) -> pa.Array:
        names = pc.coalesce(rows["taxi_id"], rows["trip_id"]).combine_chunks().dictionary_encode()
        return pa.array(text_keys(names.dictionary) % FORECAST_SHARDS).take(names.indices)

    def _under_way(self, lake: Lake) -> Trips:
        end_s = lake_end_s(lake)
        return under_way(
            self.city.trips_during(lake, end_s - self.city.facts.trip_gap_s, end_s), end_s
        )

    def forecast(self, trips: Trips, steps: int, top: int) -> tuple[pa.Table, np.ndarray]:
        """The table, trip by trip, and for each of its rows the index of the trip."""
        where = locate(trips.tracks, context_of(trips, self.city.facts.zone), self.city.matcher)
        outlook = look_ahead(self.model, where.paths, self.model.weigh(where), steps, top=top)
        trip, columns = self._junction_columns(outlook, where, top)
        failed = np.flatnonzero(np.bincount(trip, minlength=len(trips)) == 0)
        order = np.argsort(np.append(trip, failed), kind="stable")
        reasons = np.where(np.isin(failed, where.paths.trip), NO_JUNCTION, OFF_MAP).tolist()
        columns["reason"] = pa.array([None] * len(trip) + reasons, pa.string()).take(order)
        if len(failed):  # they get a row each, empty but for the reason
            rows = pa.array(order, mask=order >= len(trip))
            columns |= {name: pa.array(columns[name]).take(rows) for name in list(columns)[:-1]}
        trip = np.append(trip, failed)[order]
        columns |= {name: trips.table[name].take(trip) for name in ("trip_id", "taxi_id")}
        columns["issued_at"] = (trips.end_s[trip] * 1e6).round().astype(np.int64)
        return pa.table(columns, schema=SCHEMA), trip

    def _junction_columns(
        self, outlook: Outlook, where: Whereabouts, top: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray | pa.Array]]:
        roads = self.city.roads
        best, path_chance = best_paths(outlook, top)
        paths, junctions = outlook.paths.take(best), outlook.junctions[best]
        path, link, eta_s = self._arrivals(paths, where.offset_m[outlook.start[best]])
        step, calibration = ranks(path), self.model.parameters["calibration"]
        chance = np.zeros(junctions.shape)
        for at, odds in enumerate(outlook.odds):
            calibrated = odds.calibrated(*calibration[min(at, len(calibration) - 1)])
            chance[:, at] = calibrated.of(paths.trip, junctions[:, at])
        # A path is no likelier than any junction on it.
        path_chance = np.minimum(path_chance, np.where(junctions >= 0, chance, 1).min(axis=1))
        lon, lat = self._vertex_degrees[roads.link_head[link]].T
        return paths.trip[path], {
            "step": (step + 1).astype(np.int32),
            "junction": roads.vertex_id[roads.link_head[link]],
            "lon": lon,
            "lat": lat,
            "probability": chance[path, step].round(6),
            "places": self._places(link),
            "eta_s": eta_s.round(1),
            "rank": (ranks(paths.trip)[path] + 1).astype(np.int32),
            "path_probability": path_chance[path].round(6),
        }

    def _arrivals(self, paths: Paths, offset_m: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each path's links that end in a junction, as (path, link, seconds from now)."""
        roads, width = self.city.roads, paths.links.shape[1]
        path, column = np.nonzero(np.arange(width) >= width - 1 - paths.depth[:, None])
        link, first = paths.links[path, column], starts_of(paths.depth + 1)[:-1]
        next_link = np.where(column < width - 1, np.roll(link, -1), BREAK)
        length_m = roads.link_length_m[link]
        length_m[first] = np.maximum(length_m[first] - offset_m, 0)
        hour, taxi = paths.context.hour[paths.trip[path]], paths.context.taxi[paths.trip[path]]
        seconds = self.city.speeds.usual_s(Passages(link, next_link, length_m, hour, taxi))
        total_s = np.cumsum(seconds)
        eta_s = np.maximum(total_s - (total_s - seconds)[first][path], 0)
        arrives = roads.link_ends_in_junction[link]
        return path[arrives], link[arrives], eta_s[arrives]

    def _places(self, link: np.ndarray) -> pa.Array:
        names = self.city.place_names[link]
        count = (names >= 0).sum(axis=1)
        lists = pa.ListArray.from_arrays(
            starts_of(count).astype(np.int32),
            self._names.take(names[names >= 0]),
            mask=pa.array(count == 0),
        )
        return pc.binary_join(lists, "; ")

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array(self.city.roads.names, pa.string())

    @cached_property
    def _vertex_degrees(self) -> np.ndarray:
        return self.city.roads.to_degrees(self.city.roads.vertex_xy)


def last_trips(rows: pa.Table, city: City) -> Trips:
    """Of clean rows, the last trip of each trace, and the last stretch of each trip with an id."""
    first_fix = trip_starts(rows, city.facts.trip_gap_s)
    trips, heads = trips_from_fixes(rows, city.roads, first_fix), rows.take(first_fix[:-1])
    if len(trips) < 2:
        return trips
    name = np.where(heads["cut_from_trace"].to_numpy(), -1, codes(heads["trip_id"]))
    return trips.take(_latest(trips, codes(heads["taxi_id"]).astype(np.int64) << 32 | name + 1))


def under_way(trips: Trips, now_s: float) -> Trips:
    """Each taxi's latest trip, unless it has fallen silent for longer than is usual for it."""
    fixes = np.diff(trips.tracks.first_fix)
    interval_s = np.where(fixes > 1, (trips.end_s - trips.start_s) / np.maximum(fixes - 1, 1), 60)
    latest = _latest(trips, np.where(trips.taxi > 0, trips.taxi, -np.arange(len(trips))))
    return trips.take(latest[(now_s - trips.end_s <= 1.5 * interval_s + 15)[latest]])


def lake_end_s(lake: Lake) -> float:
    lake.require_data()
    span = lake.span()
    assert span is not None
    return span[1].timestamp()


def _latest(trips: Trips, group: np.ndarray) -> np.ndarray:
    return np.sort(best_of(group, trips.end_s))
