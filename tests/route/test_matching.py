import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tests.route.towns import drive, ends, grid, matched, pieces, town
from trafficlib.errors import InputError
from trafficlib.route.matching.lattice import STATE
from trafficlib.route.matching.matcher import Matcher
from trafficlib.route.matching.misfit import refuse_elsewhere, refuse_shifted
from trafficlib.route.models.habits import context_of
from trafficlib.route.models.paths import locate
from trafficlib.route.network.search import build_graph, new_workspace, sweep

NODES, WAYS = grid()
ROADS = town(NODES, WAYS)
ROUTE = [21, 22, 23, 24, 25, 35, 45, 55, 54, 53, 52]


def along(route, **options):
    return drive([NODES[node] for node in route], **options)


@pytest.mark.parametrize("interval_s", [1, 15, 60])
def test_a_noisy_drive_matches_its_route(interval_s):
    track = along(ROUTE, interval_s=interval_s, speed_mps=7)
    track[:, :2] += np.random.default_rng(0).normal(0, 5, (len(track), 2))
    trips = matched(ROADS, [track])
    assert pieces(ROADS, trips) == [ROUTE]
    assert trips.is_whole.all()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("wait_at", [12, 15])  # in a block, and in a junction
def test_jitter_at_a_standstill_makes_no_u_turn(seed, wait_at):
    track = along(ROUTE, interval_s=1)
    waiting = np.tile(track[wait_at], (120, 1))
    waiting[:, :2] += np.random.default_rng(seed).normal(0, 10, (120, 2))
    track = np.vstack([track[:wait_at], waiting, track[wait_at:]])
    track[:, 2] = track[0, 2] + np.arange(len(track))
    assert pieces(ROADS, matched(ROADS, [track])) == [ROUTE]


def test_a_fix_off_the_map_is_bridged():
    track = along(ROUTE)
    track[10, :2] = (-900, 700)
    trips = matched(ROADS, [track])
    assert pieces(ROADS, trips) == [ROUTE]
    assert np.flatnonzero(trips.fix_step < 0).tolist() == [10]


def test_an_unreachable_fix_splits_a_trip_and_does_not_void_it():
    track = along(ROUTE)
    track[9, :2] = (1200, 300)
    assert pieces(ROADS, matched(ROADS, [track])) == [ROUTE[:4], ROUTE[2:]]


@pytest.mark.parametrize(
    "roads",
    [
        town(*grid(tags={3343: {"oneway": "-1"}})),
        town(NODES, WAYS, [(3233, 33, 3343, {"restriction": "no_right_turn"})]),
    ],
)
def test_sparse_fixes_are_joined_by_a_legal_route(roads):
    track = along([31, 32, 33, 43, 53], interval_s=1000, speed_mps=5)
    assert pieces(roads, matched(roads, [track])) == [[31, 32, 42, 43, 53]]


def test_trips_match_alike_alone_and_in_a_batch():
    tracks = [along(ROUTE), np.array([[-5000, 0, 2e9]]), along(ROUTE[::-1], interval_s=20)]
    together = matched(ROADS, tracks).table["links"].to_pylist()
    assert together == [matched(ROADS, [track]).links.tolist() for track in tracks]
    assert together[1] == []


def test_a_fix_in_a_junction_leaves_the_road_in_doubt():
    track = np.vstack([along([31, 32, 33]), [604, 606, 0]])
    track[-1, 2] = track[-2, 2] + 5
    trips = matched(ROADS, [track])
    where = locate(trips.tracks, context_of(trips, "UTC"), Matcher(ROADS, 12))
    likely = {ends(ROADS, link) for link in where.paths.links[where.cost < 2, -1]}
    assert {(32, 33), (33, 34)} <= likely
    assert (34, 33) not in likely


@pytest.mark.parametrize("seed", range(10))
def test_the_search_agrees_with_scipys_dijkstra(seed):
    rng = np.random.default_rng(seed)
    per_m, turn_cost = rng.uniform(1, 3, ROADS.link_count), rng.uniform(0, 99, len(ROADS.turn_to))
    graph = build_graph(ROADS, per_m, turn_cost)
    *firsts, goal = rng.choice(ROADS.link_count, 4, replace=False)
    starts = np.zeros(3, STATE)
    starts["link"], starts["cost"] = firsts, rng.uniform(0, 500, 3)
    work = new_workspace(graph)
    visits = work.visits
    visits["wanted"][goal] = 1
    sweep(graph, work, 1, starts, *ROADS.vertex_xy[ROADS.link_tail[goal]], np.inf, 0.0)
    costs = (per_m * ROADS.link_length_m)[ROADS.turn_from] + turn_cost
    expected = dijkstra(csr_array((costs, (ROADS.turn_from, ROADS.turn_to))), indices=firsts)
    assert visits["cost"][goal] == pytest.approx(
        (expected[:, goal] + starts["cost"]).min(), rel=1e-5
    )


def test_swapped_and_foreign_positions_are_named():
    lon, lat = ROADS.to_degrees(ROADS.vertex_xy).T
    refuse_elsewhere(ROADS, ROADS.to_metres(lon, lat))
    with pytest.raises(InputError, match="swapped"):
        refuse_elsewhere(ROADS, ROADS.to_metres(lat, lon))
    with pytest.raises(InputError, match=r"it is around 38\.7"):
        refuse_elsewhere(ROADS, ROADS.to_metres(lon, lat - 2.4))


def test_a_shifted_datum_is_measured_and_mere_noise_is_let_through():
    rng = np.random.default_rng(0)
    nodes, ways = grid(side=9, block_m=300)
    roads = town({node: rng.normal(xy, 50) for node, xy in nodes.items()}, ways)
    shapes = [roads.shape(link, rng.uniform(0, 150)) for link in rng.choice(roads.link_count, 600)]
    xy, matcher = np.array([shape[0] for shape in shapes]), Matcher(roads, 12)
    refuse_shifted(matcher, rng.normal(xy, 25))
    with pytest.raises(InputError, match="moved 480 m west and 150 m south"):
        refuse_shifted(matcher, rng.normal(xy, 4) + np.array([480, 150]))


def test_real_tracks_match_their_true_routes(data):
    from benchmarks.route_matching import length_m, load, matched_arcs

    for number in (5, 35, 50):
        roads, track, true = load(data / "route/kubicka", number)
        found = matched_arcs(Matcher(roads, 12), track)
        assert length_m(true & found) > 0.98 * length_m(true)
        assert length_m(found - true) < 0.02 * length_m(true)
