"""The report's map: congestion, example forecasts and a recommended route."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import numpy as np

from trafficlib.errors import InputError
from trafficlib.panels import Layer, Map
from trafficlib.route.congestion import congestion_level, free_flow_s, link_lines
from trafficlib.route.exam import choose_moments
from trafficlib.route.forecaster import RouteForecaster, lake_end_s
from trafficlib.route.matching import BREAK
from trafficlib.route.ragged import best_of, spread
from trafficlib.route.roads import Roads
from trafficlib.route.routing import recommend_routes
from trafficlib.route.traffic import Traffic
from trafficlib.route.trips import Trips
from trafficlib.store.lake import Lake
from trafficlib.times import show_time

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
    """At the busiest hour of the last day."""
    city, end_s = forecaster.city, lake_end_s(lake)
    trips = city.trips_during(lake, max(since_s, end_s - 86_400), end_s)
    trips = trips.take((trips.start_s >= since_s) & trips.has_fare & trips.is_whole)
    hours, counts = np.unique(trips.start_s // 3600, return_counts=True)
    now_s = min(3600 * hours[counts.argmax()] + 1800, end_s) if len(trips) else end_s
    traffic = Traffic.at(city, lake, None, now_s, recent_s)
    trips = trips.take(np.diff(trips.first_link) > 2 * EXAMPLE_STEPS)
    examples = trips.take(spread(len(trips), EXAMPLES))
    return Map(
        title="Congestion, forecasts and a recommended route",
        note=f"The busiest roads at {show_time(datetime.fromtimestamp(now_s, UTC), city.facts.zone)}"
        ", coloured by their speed against free flow. Roads © OpenStreetMap contributors.",
        base=_congestion_layers(traffic, forecaster.model.habits.link_passes),
        views=_recommended_view(traffic, examples) | _example_views(forecaster, examples),
    )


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
    roads, moments, views = forecaster.city.roads, choose_moments(trips), {}
    for moment in moments[np.unique(trips.fix_trip[moments], return_index=True)[1]]:
        trip, step = trips.fix_trip[moment], trips.fix_step[moment]
        prefix = trips.cut(np.array([trip]), np.array([moment + 1]))
        forecast = forecaster.forecast(prefix, EXAMPLE_STEPS, top=1)[0].to_pylist()
        forecast = [row for row in forecast if row["step"]]
        before, after = np.split(
            trips.links[slice(*trips.first_link[trip : trip + 2])], [step - trips.first_link[trip]]
        )
        after = after[after != BREAK][: EXAMPLE_STEPS + 2]
        here = tuple(roads.to_degrees(trips.tracks.xy[[moment]])[0].tolist())
        ahead = [(row["lon"], row["lat"]) for row in forecast]
        labels = [
            f"Step {row['step']}, {row['probability']:.0%}: {row['places'] or ''}"
            for row in forecast
        ]
        views[f"Trip {trips.table['trip_id'][trip]}"] = [
            Layer(name="driven so far", paths=_lines(roads, before), colour=INK, width=3),
            Layer(name="driven next", paths=_lines(roads, after), colour=PALE_BLUE, width=7),
            Layer(name="predicted", paths=[[here, *ahead]], colour=VIOLET, width=2.5),
            Layer(
                name="predicted junctions",
                paths=[[point] for point in ahead],
                labels=labels,
                colour=VIOLET,
                width=3,
            ),
            Layer(name="last fix", paths=[[here]], colour=INK, width=4),
        ]
    return views
