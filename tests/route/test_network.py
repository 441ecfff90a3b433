import bz2
import gzip

import numpy as np
import pytest

from tests.route.towns import ends, grid, links_along, osm_xml, town
from trafficlib.errors import InputError
from trafficlib.route.network.build import build_roads
from trafficlib.route.network.osm import read_osm
from trafficlib.route.network.roads import Roads


def is_legal(roads, *nodes):
    return links_along(roads, nodes) is not None


@pytest.mark.parametrize(
    ("tags", "forward", "backward"),
    [
        ({}, True, True),
        ({"oneway": "yes"}, True, False),
        ({"oneway": "-1"}, False, True),
        ({"junction": "roundabout"}, True, False),
        ({"highway": "motorway"}, True, False),
        ({"highway": "motorway", "oneway": "no"}, True, True),
        ({"oneway": "yes", "oneway:taxi": "no"}, True, True),
        ({"oneway": "reversible"}, False, False),
        ({"highway": "footway"}, False, False),
        ({"access": "private"}, False, False),
        ({"access": "no", "psv": "yes"}, True, True),
        ({"highway": "service", "service": "parking_aisle"}, False, False),
    ],
)
def test_tags_say_which_way_a_taxi_may_drive(tags, forward, backward):
    roads = town(*grid(tags={3334: tags}))
    assert (is_legal(roads, 33, 34), is_legal(roads, 34, 33)) == (forward, backward)


def test_a_junction_is_where_three_streets_meet():
    nodes = {1: (0, 0), 2: (100, 0), 3: (200, 0), 4: (300, 0), 5: (200, 100), 6: (100, 100)}
    ways = {1: ([1, 2], {}), 2: ([2, 3, 4], {}), 3: ([3, 5], {}), 4: ([2, 6], {"highway": "path"})}
    roads = town(nodes, ways | {5: ([4, 3], {})})  # drawn twice
    assert roads.vertex_id[roads.is_junction].tolist() == [3]
    assert roads.link_length_m[links_along(roads, [1, 3, 5])] == pytest.approx([200, 100], abs=0.1)


@pytest.mark.parametrize("centre", [(179.994, -16.8), (15.6, 78.2), (0, 0), (116.4, 39.9)])
def test_lengths_are_metres_anywhere_on_earth(centre):
    roads = town(*grid(), centre=centre)
    assert set(roads.link_length_m.round()) == {200, 400}  # the corners are no vertices
    assert np.allclose(
        roads.to_metres(*roads.to_degrees(roads.vertex_xy).T), roads.vertex_xy, atol=0.02
    )


def test_a_banned_turn_is_gone_and_the_others_stay():
    roads = town(*grid(), [(3233, 33, 2333, {"restriction": "no_left_turn"})])
    assert [is_legal(roads, 32, 33, to) for to in (23, 34, 43)] == [False, True, True]
    assert is_legal(roads, 34, 33, 23)


def test_an_only_turn_bans_the_others():
    roads = town(*grid(), [(3233, 33, 3343, {"restriction": "only_right_turn"})])
    assert [is_legal(roads, 32, 33, to) for to in (23, 34, 43, 32)] == [False, False, True, False]


@pytest.mark.parametrize(
    "tags",
    [{"restriction": "no_left_turn", "except": "bus; psv"}, {"restriction:hgv": "no_left_turn"}],
)
def test_restrictions_on_other_vehicles_do_not_bind_a_taxi(tags):
    assert is_legal(town(*grid(), [(3233, 33, 2333, tags)]), 32, 33, 23)


def test_a_restriction_over_several_roads_binds_only_those_who_drove_them_all():
    roads = town(*grid(), [(2223, [2333, 3343], 4243, {"restriction": "no_u_turn"})])
    assert not is_legal(roads, 22, 23, 33, 43, 42)
    assert is_legal(roads, 22, 23, 33, 43, 44)
    assert is_legal(roads, 24, 23, 33, 43, 42)
    assert all(
        ends(roads, link) == ends(roads, first) for link, first in enumerate(roads.link_original)
    )


def test_no_u_turn_on_one_way_leaves_straight_on_open():
    nodes, ways = grid()
    del ways[3334]
    ways[3233] = ([32, 33, 34], {})
    roads = town(nodes, ways, [(3233, 33, 3233, {"restriction": "no_u_turn"})])
    assert (is_legal(roads, 32, 33, 34), is_legal(roads, 32, 33, 32)) == (True, False)


def test_a_bollard_closes_a_street():
    nodes, ways = grid()
    nodes[99], ways[3334] = (600, 700), ([33, 99, 34], {})
    roads = town(nodes, ways, node_tags={99: {"barrier": "bollard"}})
    assert (is_legal(roads, 33, 99, 34), is_legal(roads, 33, 99, 33)) == (False, True)


def test_a_way_cut_by_the_extract_keeps_what_is_inside():
    roads = town({1: (0, 0), 2: (100, 0)}, {1: ([7, 1, 2, 8], {"maxspeed": "25 mph"})})
    assert roads.link_length_m == pytest.approx([100, 100], abs=0.1)
    assert roads.road_speed_mps == pytest.approx([11.176])


def test_xml_may_list_ways_first_and_use_negative_ids():
    lines = osm_xml({-1: (0, 0), 2: (100, 0)}, {-5: ([-1, 2], {})}).splitlines()
    roads = build_roads(read_osm(b"".join([lines[0], *lines[-2:0:-1], lines[-1]]), "edited.osm"))
    assert roads.link_length_m[links_along(roads, [-1, 2])] == pytest.approx([100], abs=0.1)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
def test_a_packed_map_reads_as_a_plain_one(pack):
    xml = osm_xml(*grid())
    roads = Roads.from_bytes(build_roads(read_osm(pack(xml), "map")).to_bytes())
    assert roads.to_bytes() == build_roads(read_osm(xml, "map")).to_bytes()


@pytest.mark.parametrize("content", [b"", b"lon,lat\n1,2", osm_xml(*grid())[:900], osm_xml({}, {})])
def test_what_is_not_a_whole_map_is_refused_by_name(content):
    with pytest.raises(InputError, match=r"odd\.osm"):
        read_osm(content, "odd.osm")


def test_an_untouched_extract_gives_streets_and_places(data):
    content = (data / "route/odd/helsinki.osm.pbf").read_bytes()
    roads = build_roads(read_osm(content, "helsinki"))
    assert "Mannerheimintie" in map(roads.street, range(roads.link_count))
    assert "Ateneum" in {roads.names[name] for name in roads.place_name}
    with pytest.raises(InputError, match="not a whole"):
        read_osm(content[:100_000], "helsinki")
