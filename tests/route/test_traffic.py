"""Speeds, load and recommended routes, in a town whose true speeds are known."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.route.towns import (
    MONDAY_NOON_S,
    clean_rows,
    degrees,
    drive,
    grid,
    links_along,
    matched,
    town,
)
from trafficlib.errors import InputError
from trafficlib.route.city import City, Facts
from trafficlib.route.forecaster import RouteForecaster
from trafficlib.route.models.chains import Backoff
from trafficlib.route.models.habits import Habits, count_trips
from trafficlib.route.network.places import nearest_names
from trafficlib.route.traffic.congestion import congestion_table
from trafficlib.route.traffic.load import Load, count_load
from trafficlib.route.traffic.moment import Traffic
from trafficlib.route.traffic.routing import recommend_routes
from trafficlib.route.traffic.speeds import drives_of, fit_speeds
from trafficlib.route.traffic.travel import journeys
from trafficlib.store.lake import Lake
from trafficlib.store.manifest import Catalog

NODES, WAYS = grid(block_m=400)
QUICK, SLOW = [21, 22, 23, 24, 25, 26], [31, 32, 33, 34, 35, 36]  # at 12 and at 4 m/s
NEXT_MONDAY_S = MONDAY_NOON_S + 7 * 86_400
NO_LAKE = Lake("route", "", Catalog())


def along(route, speed_mps, start_s):
    return drive([NODES[node] for node in route], speed_mps, 15, start_s)


def build_city(roads):
    """A taxi sets off along each of the two streets every minute for an hour."""
    starts_s = MONDAY_NOON_S + 60 * np.arange(60)
    trips = matched(roads, [along(*way, s) for s in starts_s for way in ((QUICK, 12), (SLOW, 4))])
    city = City(
        Facts(zone="UTC", map="", gps_noise_m=12, trip_gap_s=300),
        roads,
        fit_speeds(drives_of(trips, roads, "UTC"), roads, np.zeros(roads.link_count, int)),
        Load(count_load(trips, roads, "UTC"), roads.link_count),
        nearest_names(roads, 100),
    )
    return city, Backoff(Habits(roads, count_trips(trips, roads, "UTC")), {"calibration": [(1, 1)]})


@pytest.fixture(scope="module")
def known():
    return build_city(town(NODES, WAYS))


def traffic_of(city, tracks=(), now_s=NEXT_MONDAY_S):
    return Traffic.at(city, NO_LAKE, clean_rows(tracks) if tracks else None, now_s, 2700)


def road_rows(known, traffic, first, second):
    rows = congestion_table(traffic, known[1], seed=0).to_pandas()
    return rows[(rows.from_node == first) & (rows.to_node == second)].set_index("horizon_min")


def place(x, y):
    return degrees(x, y)[::-1]


def test_usual_speeds_and_loads_are_those_driven(known):
    quick, slow = (road_rows(known, traffic_of(known[0]), *road) for road in ((23, 24), (33, 34)))
    assert quick.index.tolist() == [5, 10, 15, 20, 25, 30]
    assert (quick.speed_mps[5], slow.speed_mps[5]) == pytest.approx((12, 4), rel=0.05)
    assert quick.load_taxis[5] == pytest.approx(5, rel=0.1)


def test_a_recent_jam_slows_its_road_and_fades(known):
    jam = [along(QUICK, 4, NEXT_MONDAY_S - 600 - 30 * taxi) for taxi in range(40)]
    speed_mps = road_rows(known, traffic_of(known[0], jam), 23, 24).speed_mps
    assert 4 < speed_mps[5] < 6
    assert speed_mps.is_monotonic_increasing


def test_fixes_after_the_moment_change_nothing(known):
    later = [along(QUICK, 3, NEXT_MONDAY_S + 1 + taxi) for taxi in range(20)]
    tables = [congestion_table(traffic_of(known[0], each), known[1], 0) for each in (later, ())]
    assert tables[0].equals(tables[1])


def test_trips_under_way_load_the_roads_ahead_of_them(known):
    convoy = [along(SLOW, 4, NEXT_MONDAY_S - 120) for _ in range(8)]
    traffic = traffic_of(known[0], convoy)
    ahead, behind = (road_rows(known, traffic, *road) for road in ((34, 35), (31, 32)))
    # Of the trips that lasted their first two minutes, half lasted the five that it takes.
    assert ahead.under_way_taxis[5] == pytest.approx(8 / 2, rel=0.05)
    assert behind.under_way_taxis[5] == 0


def test_a_parked_taxi_loads_no_road(known):
    parked = np.array([(1200, 700, NEXT_MONDAY_S - ago_s) for ago_s in (180, 120, 60, 0)])
    assert traffic_of(known[0], [parked]).load(known[1], seed=0)[1].sum() == 0


def test_a_travel_time_uses_only_trips_that_ended_before_departure(known):
    speeds, roads = known[0].speeds, known[0].roads
    trip = matched(roads, [along(SLOW, 4, NEXT_MONDAY_S)])

    def expected_s(jam_start_s):
        jam = matched(roads, [along(SLOW, 2, jam_start_s - taxi) for taxi in range(20)])
        return journeys(speeds, trip, jam, "UTC", 2700).links_s[0]

    assert expected_s(NEXT_MONDAY_S - 100) == pytest.approx(1800 / 4, rel=0.05)
    assert expected_s(NEXT_MONDAY_S - 1000) > 1.7 * 1800 / 4


def test_arrival_times_count_from_the_last_fix(known):
    rows = clean_rows([along(SLOW[:3], 4, NEXT_MONDAY_S)])  # ends 100 m before junction 33
    forecast = RouteForecaster(*known).predict(rows, NO_LAKE, steps=3, top=1).to_pydict()
    assert forecast["junction"] == [33, 34, 35]
    assert forecast["eta_s"] == pytest.approx([25, 125, 225], rel=0.06)


def test_the_fastest_route_leaves_a_slow_street_and_the_others_differ(known):
    routes = recommend_routes(traffic_of(known[0]), place(1200, 750), place(1200, 2050)).to_pylist()
    assert routes[0]["junctions"] == [32, 22, 23, 24, 25, 35]
    assert routes[0]["length_m"] == pytest.approx(2100, abs=1)
    assert routes[0]["geometry"][0] == pytest.approx(degrees(1200, 750), abs=1e-6)
    assert routes[0]["geometry"][-1] == pytest.approx(degrees(1200, 2050), abs=1e-6)
    times_s = [route["travel_time_s"] for route in routes]
    assert len(routes) > 1
    assert times_s == sorted(times_s)
    assert times_s[-1] <= 1.4 * times_s[0]
    for route in routes[1:]:
        shared = set(pairwise(route["junctions"])) & set(pairwise(routes[0]["junctions"]))
        assert 400 * len(shared) < 0.7 * route["length_m"]


def test_a_recommended_route_is_legal():
    ban = (3132, [2232], 2223, {"restriction": "no_right_turn"})
    roads = town(*grid(block_m=400, tags={2535: {"oneway": "-1"}}), [ban])
    routes = recommend_routes(traffic_of(build_city(roads)[0]), place(1200, 750), place(1200, 2050))
    for junctions in routes["junctions"].to_pylist():
        assert links_along(roads, [31, *junctions] if junctions[0] == 32 else junctions)
        assert (25, 35) not in pairwise(junctions)


def test_a_hop_along_one_road_and_no_hop_at_all(known):
    traffic = traffic_of(
        replace(known[0], facts=known[0].facts.model_copy(update={"trip_overhead_s": 60}))
    )
    hop, stay = (recommend_routes(traffic, place(800, 850), place(800, y)) for y in (1090, 850))
    assert hop["length_m"].to_pylist() == pytest.approx([240], abs=0.5)
    assert stay["travel_time_s"].to_pylist() == [0]


def test_a_place_off_the_map_is_refused(known):
    with pytest.raises(InputError, match=r"5\.0 km from the nearest road"):
        recommend_routes(traffic_of(known[0]), place(800, 850), place(800, -4600))
