"""Travel times of whole trips along the path they drove, from what was known at departure."""

from typing import NamedTuple

import numpy as np

from trafficlib.route.matching.trips import Trips
from trafficlib.route.network.roads import Roads
from trafficlib.route.traffic.speeds import Speeds, drives_of
from trafficlib.route.week import hour_of_week

SHORTEST_S = 240


class Journeys(NamedTuple):
    hour: np.ndarray  # of the day
    length_m: np.ndarray
    links_s: np.ndarray  # the expected times of the links, added up
    actual_s: np.ndarray


def is_timed(trips: Trips) -> np.ndarray:
    return trips.has_fare & trips.is_whole & (trips.end_s - trips.start_s >= SHORTEST_S)


def journeys(speeds: Speeds, trips: Trips, around: Trips, zone: str, recent_s: float) -> Journeys:
    """Of the fares in `around`, each trip learns from those that ended before it began."""
    trips = trips.take(is_timed(trips))
    drives, hour = drives_of(trips, speeds.roads, zone), hour_of_week(trips.start_s, zone)
    trip = drives.trip[drives.drive]
    passages = drives.passages._replace(hour=hour[trip])
    news = speeds.news(around.take(around.has_fare), zone)
    slowness = speeds.recent_slowness(news, passages.link, trips.start_s[trip], recent_s)
    return Journeys(
        hour % 24,
        np.bincount(trip, passages.length_m, len(trips)),
        np.bincount(trip, speeds.usual_s(passages) * slowness, len(trips)),
        trips.end_s - trips.start_s,
    )


def relative_errors(expected_s: np.ndarray, actual_s: np.ndarray) -> np.ndarray:
    return np.abs(expected_s - actual_s) / actual_s


def fit_trip_time(known: Journeys) -> tuple[float, float]:
    """The scale and the overhead in seconds with the least mean relative error."""
    if len(known.actual_s) < 20:
        return 1.0, 0.0
    return min(
        ((scale / 100, overhead_s) for scale in range(60, 131) for overhead_s in range(0, 121, 10)),
        key=lambda fit: relative_errors(fit[0] * known.links_s + fit[1], known.actual_s).mean(),
    )


def hourly_pace(trips: Trips, roads: Roads, zone: str) -> list[float]:
    """The baseline: the median seconds per metre of trips, by the hour of the day they begin."""
    timed = is_timed(trips)
    trips = trips.take(timed) if timed.any() else trips
    drives = drives_of(trips, roads, zone)
    length_m = np.bincount(drives.trip[drives.drive], drives.passages.length_m, len(trips))
    pace = (trips.end_s - trips.start_s) / np.maximum(length_m, 1)
    hour = hour_of_week(trips.start_s, zone) % 24
    return [float(np.median(pace[hour == at] if at in hour else pace)) for at in range(24)]
