"""The report's map: congestion, example forecasts and a recommended route."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from trafficlib.arrays import best_of, spread
from trafficlib.errors import InputError
from trafficlib.panels import Layer, Map
from trafficlib.route.city import City
from trafficlib.route.evaluation.exam import choose_moments
from trafficlib.route.forecaster import RouteForecaster, lake_end_s
from trafficlib.route.matching.trips import Trips
from trafficlib.route.network.roads import Roads
from trafficlib.route.traffic.congestion import congestion_level, free_flow_s, link_lines
from trafficlib.route.traffic.moment import Traffic
from trafficlib.route.traffic.routing import recommend_routes
from trafficlib.route.traffic.speeds import whole_links
from trafficlib.route.week import hour_of_week
from trafficlib.store.lake import Lake
from trafficlib.times import show_time
from trafficlib.units import DAY_S

MOST_ROADS = 9000
EXAMPLES, EXAMPLE_STEPS = 6, 8
LEVELS = {  # the least share of free-flow speed lost, and a colour
    "free": (0, "#8fbf9f"),
    "over 15% slower": (0.15, "#e3c14b"),
    "over 30% slower": (0.3, "#ea8a3a"),
    "over 45% slower": (0.45, "#c9362c"),
}
INK, BLUE, PALE_BLUE, VIOLET = "#1f2933", "#1d5fd6", "#7fa8ee", "#a12fc4"


def city_map(forecaster: RouteForecaster, lake: Lake, since_s: float, recent_s: float) -> Map:
    """At the slowest hour of the last day."""
    city, end_s = forecaster.city, lake_end_s(lake)
    trips = city.trips_during(lake, max(since_s, end_s - DAY_S), end_s)
    trips = trips.take((trips.start_s >= since_s) & trips.has_fare & trips.is_whole)
    passes = forecaster.model.habits.link_passes
    moments_s = np.minimum(3600 * np.unique(trips.start_s // 3600) + 1800, end_s).tolist()
    now_s = max(moments_s, key=partial(_driving_s, city, passes), default=end_s)
    traffic = Traffic.at(city, lake, None, now_s, recent_s)
    trips = trips.take(np.diff(trips.first_link) > 2 * EXAMPLE_STEPS)
    examples = trips.take(spread(len(trips), EXAMPLES))
    moment = show_time(datetime.fromtimestamp(now_s, UTC), city.facts.zone)
    return Map(
        title="Congestion, forecasts and a recommended route",
        note=f"The busiest roads at {moment}, coloured by their speed against free flow. "
        "Roads © OpenStreetMap contributors.",
        base=_congestion_layers(traffic, passes),
        views={
            "Congestion alone": [],
            **_recommended_view(traffic, examples),
            **_example_views(forecaster, examples),
        },
    )


def _driving_s(city: City, link_passes: np.ndarray, now_s: float) -> float:
    """How long all the counted driving would usually take at that time."""
    links, hour = np.flatnonzero(link_passes), hour_of_week(np.array([now_s]), city.facts.zone)
    return float(link_passes[links] @ city.speeds.usual_s(whole_links(city.roads, links, hour)))


def _congestion_layers(traffic: Traffic, link_passes: np.ndarray) -> list[Layer]:
    roads = traffic.city.roads
    links = best_of(roads.link_road, link_passes)  # each road in its busier direction
    links = links[np.lexsort([roads.link_class[links], -link_passes[links]])][:MOST_ROADS]
    link_s = traffic.link_s(0)
    lost = congestion_level(link_s, free_flow_s(traffic.city))[links]
    level = np.searchsorted([least for least, _ in LEVELS.values()], lost, side="right") - 1

    def label(link: int) -> str:
        speed_kmh = 3.6 * roads.link_length_m[link] / link_s[link]
        return f"{roads.street(link) or 'Unnamed road'}: {speed_kmh:.0f} km/h"

    return [
        Layer(
            name=name,
            paths=_lines(roads, links[level == at]),
            labels=list(map(label, links[level == at])),
            colour=colour,
            width=1 + at / 2,
        )
        for at, (name, (_, colour)) in enumerate(LEVELS.items())
    ]


def _lines(roads: Roads, links: np.ndarray) -> list[list[tuple[float, float]]]:
    lines = link_lines(roads, links).to_pylist()
    return [[(round(lon, 5), round(lat, 5)) for lon, lat in line] for line in lines]


def _recommended_view(traffic: Traffic, trips: Trips) -> dict[str, list[Layer]]:
    """Between the ends of the first example trip that a legal route joins."""
    first_fix, xy, _ = trips.tracks
    for first, end in pairwise(first_fix):
        origin, destination = traffic.city.roads.to_degrees(xy[[first, end - 1]])[:, ::-1].tolist()
        with suppress(InputError):
            routes = recommend_routes(traffic, origin, destination).to_pylist()
            return {"Recommended route": [_route_layer(route) for route in reversed(routes)]}
    return {}


def _route_layer(route: dict[str, Any]) -> Layer:
    is_best = route["rank"] == 1
    return Layer(
        name=f"{'fastest' if is_best else 'alternative'}, {route['travel_time_s'] / 60:.1f} min",
        paths=[route["geometry"]],
        labels=[route["streets"] or ""],
        colour=BLUE if is_best else PALE_BLUE,
        width=5 if is_best else 3,
    )


def _example_views(forecaster: RouteForecaster, trips: Trips) -> dict[str, list[Layer]]:
    moments = choose_moments(trips)
    numbers, first = np.unique(trips.fix_trip[moments], return_index=True)
    return {
        f"Trip {trips.table['trip_id'][trip]}": _example(forecaster, trips, moment)
        for trip, moment in zip(numbers, moments[first], strict=True)
    }


def _example(forecaster: RouteForecaster, trips: Trips, moment: int) -> list[Layer]:
    roads, trip, step = forecaster.city.roads, trips.fix_trip[moment], trips.fix_step[moment]
    prefix = trips.cut(np.array([trip]), np.array([moment + 1]))
    table, _ = forecaster.forecast(prefix, EXAMPLE_STEPS, top=1)
    rows = [row for row in table.to_pylist() if row["step"]]
    before = trips.links[trips.first_link[trip] : step]
    after = trips.links[step : trips.first_link[trip + 1] - 1][: EXAMPLE_STEPS + 2]
    here = tuple(roads.to_degrees(trips.tracks.xy[[moment]])[0].tolist())
    ahead = [(row["lon"], row["lat"]) for row in rows]
    labels = [
        f"Step {row['step']}, {row['probability']:.0%}. {row['places'] or ''}" for row in rows
    ]
    markers = [[point] for point in ahead]
    return [
        Layer(name="driven so far", paths=_lines(roads, before), colour=INK, width=3),
        Layer(name="driven next", paths=_lines(roads, after), colour=PALE_BLUE, width=7),
        Layer(name="predicted", paths=[[here, *ahead]], colour=VIOLET, width=2.5),
        Layer(name="predicted junctions", paths=markers, labels=labels, colour=VIOLET, width=3),
        Layer(name="last fix", paths=[[here]], colour=INK, width=4),
    ]
