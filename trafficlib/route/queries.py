"""The two questions that a route version answers besides forecasts."""

import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from trafficlib.arrays import spread
from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.route.city import City, open_habits, open_model
from trafficlib.route.forecaster import lake_end_s
from trafficlib.route.matching.misfit import refuse_elsewhere
from trafficlib.route.network.roads import Point
from trafficlib.route.reading.clean import seconds
from trafficlib.route.traffic.congestion import congestion_table
from trafficlib.route.traffic.moment import Traffic
from trafficlib.route.traffic.routing import recommend_routes
from trafficlib.store.lake import Lake
from trafficlib.store.versions import Version


def congestion(
    version: Version, lake: Lake, rows: pa.Table | None, at: datetime | None, settings: Settings
) -> pa.Table:
    """Each road's speed and load in the half hour after `at`, or after the newest fix."""
    city = _city(version.folder)
    if rows is not None:
        if not len(rows):
            raise InputError("The files hold no usable fix. See `trafficlib check route`.")
        some = rows.take(spread(len(rows), 2000))
        refuse_elsewhere(
            city.roads, city.roads.to_metres(*(some[c].to_numpy() for c in ("lon", "lat")))
        )
    now_s = at.timestamp() if at else lake_end_s(lake) if rows is None else seconds(rows).max()
    traffic = Traffic.at(city, lake, rows, now_s, 60 * settings.route.recent_min)
    habits = open_habits(version.folder, city.roads)
    model = open_model(version.folder, version.trained.served, habits)
    return congestion_table(traffic, model, settings.seed)


def recommend(
    version: Version,
    lake: Lake,
    origin: Point,
    destination: Point,
    at: datetime | None,
    settings: Settings,
) -> pa.Table:
    """The fastest route and up to two others, leaving at `at` or now. Places are (lat, lon)."""
    now_s = at.timestamp() if at else round(time.time())
    traffic = Traffic.at(_city(version.folder), lake, None, now_s, 60 * settings.route.recent_min)
    return recommend_routes(traffic, origin, destination)


@lru_cache(maxsize=1)
def _city(folder: Path) -> City:
    """A version's folder never changes, so a service loads it once."""
    return City.open(folder)
