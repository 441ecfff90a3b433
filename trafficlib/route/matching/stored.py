"""The map and the matched trips in the lake. A trip lies in the shard of the day it began."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.route.matching.matcher import Matcher
from trafficlib.route.matching.trips import TRIP_SCHEMA, Trips
from trafficlib.route.network.roads import Roads
from trafficlib.store.lake import Lake
from trafficlib.units import DAY_S

TRIPS = "trips"
ROADS = "roads"

_matchers: dict[tuple[str, str], Matcher] = {}  # the last one, for a worker's next task


def require_map(lake: Lake) -> None:
    if ROADS not in lake.catalog.blobs:
        raise InputError(
            "This home has no map yet. Add --roads OSM_FILE to `trafficlib ingest route`, "
            "with an OpenStreetMap extract of the city."
        )


def stored_roads(lake: Lake) -> Roads:
    return Roads.from_bytes(lake.blob(ROADS))


def stored_matcher(lake: Lake) -> Matcher:
    """The one that matched the stored trips."""
    key = lake.catalog.blobs[ROADS], lake.catalog.facts["gps_noise_m"]
    if key not in _matchers:
        _matchers.clear()
        _matchers[key] = Matcher(stored_roads(lake), float(key[1]))
    return _matchers[key]


def stored_trips(lake: Lake, shards: Sequence[int], where: pc.Expression | None = None) -> Trips:
    """Of those of the shards that the lake has."""
    stored = [shard for shard in shards if shard in lake.parts(TRIPS)]
    table = lake.read(TRIPS, stored, where=where) if stored else TRIP_SCHEMA.empty_table()
    return Trips(table.cast(TRIP_SCHEMA))


def shards_between(lake: Lake, since_s: float = -np.inf, until_s: float = np.inf) -> list[int]:
    """Those with trips that begin in this time."""
    return [day for day in lake.parts(TRIPS) if since_s - DAY_S < day * DAY_S < until_s]


def trips_during(lake: Lake, since_s: float, until_s: float) -> Trips:
    overlap = (pc.field("end_s") >= since_s) & (pc.field("start_s") <= until_s)
    return stored_trips(lake, shards_between(lake, since_s - 2 * DAY_S, until_s + 1), overlap)
