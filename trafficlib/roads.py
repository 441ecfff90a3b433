"""The two questions that only the route task answers: congestion, and the best way to drive."""

from collections.abc import Sequence
from datetime import datetime

import pyarrow as pa

from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.files.find import Source
from trafficlib.files.output import in_zone
from trafficlib.files.read import read_clean
from trafficlib.route import queries
from trafficlib.route.intake import INTAKE
from trafficlib.store.lake import open_lake
from trafficlib.store.registry import Registry
from trafficlib.task import ReadOptions
from trafficlib.times import parse_time

Place = str | tuple[float, float]  # latitude, then longitude


def congestion(
    settings: Settings, sources: Sequence[Source], at: str | datetime | None
) -> pa.Table:
    version, lake = Registry(settings, "route").require_champion(), open_lake(settings, "route")
    rows = read_clean(INTAKE, sources, ReadOptions(settings))[0] if sources else None
    zone = INTAKE.zone(settings, lake, rows)
    time = parse_time(at, zone) if at else None
    return in_zone(queries.congestion(version, lake, rows, time, settings), zone)


def recommend(
    settings: Settings, origin: Place, destination: Place, at: str | datetime | None
) -> pa.Table:
    ends = _place(origin), _place(destination)
    version, lake = Registry(settings, "route").require_champion(), open_lake(settings, "route")
    zone = INTAKE.zone(settings, lake)
    time = parse_time(at, zone) if at else None
    return in_zone(queries.recommend(version, lake, *ends, time, settings), zone)


def _place(place: Place) -> tuple[float, float]:
    advice = "Give latitude and longitude in degrees, such as 37.7749,-122.4194."
    try:
        lat, lon = map(float, place.strip("() ").split(",") if isinstance(place, str) else place)
    except ValueError:
        raise InputError(f"'{place}' is not a place. {advice}") from None
    if not (abs(lat) <= 90 and abs(lon) <= 180):
        raise InputError(f"'{place}' is not on Earth; are the two swapped? {advice}")
    return lat, lon
