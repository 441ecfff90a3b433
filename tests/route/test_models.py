from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.route.towns import drive, ends, grid, links_along, matched, town
from trafficlib.route.counts import Counts, mix
from trafficlib.route.evaluation.exam import _calibrate_step
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.models.baselines import Naive, Tpmo, fit_tpmo
from trafficlib.route.models.beam import Odds, best_paths, look_ahead
from trafficlib.route.models.chains import Backoff, Markov
from trafficlib.route.models.dhmtp import Dhmtp, HiddenLayer
from trafficlib.route.models.habits import Context, Habits, count_trips
from trafficlib.route.models.paths import HISTORY, Paths
from trafficlib.route.models.ranker import Ranker
from trafficlib.route.network.places import nearest_names, neighbour_sets
from trafficlib.route.training.ranker import Examples, Network, _train

NODES, WAYS = grid()
ROADS = town(NODES, WAYS)
# Both kinds of trip drive from 33 to 43. Where they came from tells where they turn there.
FROM_SOUTH, FROM_NORTH = [31, 32, 33, 43, 44, 45], [35, 34, 33, 43, 42, 41]


def learn(routes, roads=ROADS, nodes=NODES):
    trips = matched(roads, [drive([nodes[node] for node in route]) for route in routes])
    return Habits(roads, count_trips(trips, roads, "UTC")), trips


def paths_along(roads, *routes):
    links = [([BREAK] * HISTORY + links_along(roads, route))[-HISTORY:] for route in routes]
    context = Context(np.zeros((1, 2)), np.zeros(1, int), np.zeros(1, int))
    return Paths.starting(context, np.zeros(len(routes), int), np.array(links, np.int32))


def chances(model, route):
    paths = model.prepare(paths_along(model.roads, route))
    choices = paths.choices(model.roads)
    heads = [ends(model.roads, link)[1] for link in choices.link]
    return dict(zip(heads, model.turn_chances(paths, choices), strict=True))


def next_junctions(model, route, steps):
    outlook = look_ahead(
        model, paths_along(model.roads, route), np.ones(1), steps, at_junction=True
    )
    junctions = outlook.junctions[best_paths(outlook)[0][0]]
    return model.roads.vertex_id[junctions[junctions >= 0]].tolist()


def dhmtp(habits, epsilon_m=100):
    link_state = neighbour_sets(habits.roads, epsilon_m)
    return Dhmtp(habits, {"link_state": link_state, "decay": 0.5, "place_power": 0.5})


@pytest.fixture(scope="module")
def learned():
    return learn([FROM_SOUTH] * 30 + [FROM_NORTH] * 10)


@given(st.lists(st.lists(st.integers(0, 40))))
def test_counts_add_up_as_a_counter_does(batches):
    parts = [Counts.of(mix(0, np.array(batch, int))) for batch in batches]
    expected = Counter(value for batch in batches for value in batch)
    assert Counts.total(parts)[mix(0, np.arange(50))].tolist() == [expected[n] for n in range(50)]


@given(st.lists(st.integers(0, 20)), st.lists(st.integers(0, 20)), st.integers(1, 4))
def test_taking_trips_out_of_bounded_counts_is_as_if_they_were_never_counted(kept, held, floor):
    def counted(values):
        return Counts.of(mix(0, np.array(values, int)))

    bounded = Counts.joined([part.at_least(floor) for part in counted(kept + held).split(3)])
    expected = [kept.count(n) * (kept.count(n) >= floor) for n in range(21)]
    assert bounded.without(counted(held))[mix(0, np.arange(21))].tolist() == expected


def test_counting_in_parts_equals_counting_at_once(learned):
    habits, trips = learned
    parts = [count_trips(trips.take(np.arange(40) % 3 == part), ROADS, "UTC") for part in range(3)]
    total = Counts.total(parts)
    assert np.array_equal(total.keys, habits.counts.keys)
    assert np.array_equal(total.counts, habits.counts.counts)


def test_the_plain_baselines_ignore_where_a_taxi_came_from(learned):
    for model in (Markov(learned[0], {}), Naive(learned[0], {"cell_m": 50})):
        assert chances(model, FROM_NORTH[:4])[44] == pytest.approx(30 / 40, abs=0.02)


def test_the_plain_baselines_do_not_turn_back():
    habits, _ = learn([[23, 33, 43, 44]] * 3 + [[53, 43, 33, 23]] * 30)
    for model in (Markov(habits, {}), Naive(habits, {"cell_m": 50})):
        assert next_junctions(model, [33, 43], 1) == [44]


def test_the_others_remember_it(learned):
    habits, trips = learned
    for model in (Backoff(habits, {}), dhmtp(habits), Tpmo(habits, fit_tpmo(habits, trips, 100))):
        assert next_junctions(model, FROM_NORTH[:3], 3) == FROM_NORTH[3:]
        assert next_junctions(model, FROM_SOUTH[:3], 3) == FROM_SOUTH[3:]


def test_dhmtp_knows_the_direction_from_a_single_link():
    habits, _ = learn([[23, 33, 43, 53]] * 3 + [[44, 43, 42, 41]] * 30)
    assert next_junctions(dhmtp(habits), [33, 43], 1) == [53]


def test_dhmtp_decodes_a_trip_that_began_on_a_road_with_no_legal_way_in():
    bans = [(way, 33, 3343, {"restriction": "no_entry"}) for way in (2333, 3233, 3334, 3343)]
    habits, _ = learn([[32, 42, 52]], town(NODES, WAYS, bans))
    assert next_junctions(dhmtp(habits), [33, 43], 1) == [53]


def test_backing_off_worked_by_hand(learned):
    prior = chances(Backoff(learn([[12, 13, 14]])[0], {}), FROM_NORTH[:4])[42]
    first = (10 + 2 * prior) / (40 + 2)
    second = (10 + 2 * first) / (10 + 2)
    third = (10 + 2 * second) / (10 + 2)
    assert chances(Backoff(learned[0], {"smoothing": 2}), FROM_NORTH[:4])[42] == pytest.approx(
        third
    )


def test_a_road_never_driven_falls_back_on_the_map(learned):
    for model in (Markov(learned[0], {}), Backoff(learned[0], {}), dhmtp(learned[0])):
        assert next_junctions(model, [51, 52], 3) == [53, 54, 55]


def test_doubt_about_the_road_is_carried_into_the_odds(learned):
    paths = paths_along(ROADS, FROM_SOUTH[:4], FROM_NORTH[:4], FROM_SOUTH[:3])
    model = Backoff(learned[0], {"smoothing": 1e-6})
    outlook = look_ahead(model, paths, np.array([0.3, 0.3, 0.4]), 2)
    odds = [dict(zip(ROADS.vertex_id[o.junction], o.chance, strict=True)) for o in outlook.odds]
    assert odds[0] == pytest.approx({43: 0.6, 33: 0.4})
    assert odds[1] == pytest.approx({44: 0.3, 42: 0.3, 43: 0.4})


def test_dead_ends_are_not_steps_and_the_edge_of_the_map_ends_a_path():
    nodes = {1: (0, 0), 2: (200, 0), 3: (400, 0), 4: (200, 200), 5: (600, 0), 6: (400, 200)}
    one_way = {"oneway": "yes"}
    roads = town(nodes, {1: ([1, 2, 3, 5], one_way), 2: ([2, 4], {}), 3: ([6, 3], one_way)})
    habits, _ = learn([[4, 2, 3, 5]] * 5, roads, nodes)
    for model in (Backoff(habits, {}), dhmtp(habits)):
        assert next_junctions(model, [2, 4], 4) == [2, 3]


def test_places_behind_the_driver_or_beyond_epsilon_are_no_neighbours():
    spots = {91: ("North", (610, 640)), 92: ("South", (610, 560)), 93: ("Far", (610, 750))}
    nodes, ways = grid(tags={4445: {"name": "High Street"}})
    tags = {node: {"name": name, "shop": "bakery"} for node, (name, _) in spots.items()}
    roads = town(nodes | {node: xy for node, (_, xy) in spots.items()}, ways, node_tags=tags)

    def names(route, epsilon_m):
        found = nearest_names(roads, epsilon_m)[links_along(roads, route)[0]]
        return [roads.names[name] for name in found if name >= 0]

    assert names([32, 33], 100) == ["North"]
    assert names([32, 33], 200) == ["North", "Far"]
    assert names([34, 33], 200) == ["South"]
    assert names([44, 45], 100) == ["High Street"]


class TestThePapersExample:
    """Section 4.1: three trajectories, with the paper's own numbers for the sets of places."""

    TRAJECTORIES = ([21, 24, 14, 13, 3], [55, 45, 15, 14, 13, 3, 2], [3, 13, 15, 45])
    STATES = ([1, 2, 3, 4, 5], [6, 7, 8, 3, 4, 5, 9], [10, 4, 8, 11])

    @pytest.fixture
    def layer(self):
        """Each point is a junction with two spurs, by one of which a trajectory begins."""
        routes = [[100 + route[0], *route] for route in self.TRAJECTORIES]
        points = {node for route in self.TRAJECTORIES for node in route}
        nodes = {node: (400 * (node // 10), 400 * (node % 10)) for node in points}
        for spur, offset_m in ((100, 130), (300, -130)):
            nodes |= {spur + node: np.add(nodes[node], offset_m) for node in points}
        nodes[200] = (150, 1600)  # the third trajectory's own road from (1,3) to (1,5)
        pairs = {tuple(sorted(pair)) for route in self.TRAJECTORIES for pair in pairwise(route)}
        streets = [[13, 200, 15] if pair == (13, 15) else pair for pair in sorted(pairs)]
        streets += [[100 + node, node, 300 + node] for node in points]
        roads = town(nodes, {way: (refs, {}) for way, refs in enumerate(streets, 1)})
        habits, _ = learn([*routes[:2], [103, 3, 13, 200, 15, 45]], roads, nodes)
        link_state = np.zeros(roads.link_count, int)
        for route, states in zip(routes, self.STATES, strict=True):
            link_state[links_along(roads, route)] = states
        return roads, HiddenLayer(habits, link_state)

    def test_parameters_are_normalised_counts(self, layer):
        roads, hidden = layer
        frequency = np.array([1, 1, 2, 3, 2, 1, 1, 2, 1, 1, 1])
        assert hidden.initial[1:] == pytest.approx(frequency / 16, abs=0.01)
        moves = hidden.transition.at(np.array([3, 4, 4, 8, 8]), np.array([4, 5, 8, 3, 11]))
        assert moves == pytest.approx([1, 2 / 3, 1 / 3, 1 / 2, 1 / 2], abs=0.02)
        assert hidden.emission.at(np.array([4]), np.searchsorted(roads.vertex_id, [13])) == 1

    def test_viterbi_recovers_the_papers_states(self, layer):
        roads, hidden = layer
        for route, states in zip(self.TRAJECTORIES, self.STATES, strict=True):
            assert hidden.decode(np.searchsorted(roads.vertex_id, route)).tolist() == states


@pytest.mark.parametrize("seed", range(4))
def test_decoding_a_few_states_equals_a_search_of_them_all(learned, seed):
    hidden = HiddenLayer(learned[0], np.random.default_rng(seed).integers(0, 7, ROADS.link_count))
    moves, emits = hidden.transition.matrix.toarray(), hidden.emission.matrix.toarray()
    seen = np.searchsorted(ROADS.vertex_id, FROM_SOUTH[1:5])

    def chance(states):
        return (
            hidden.initial[states[0]]
            * moves[states[:-1], states[1:]].prod()
            * emits[states, seen].prod()
        )

    best = max(chance(list(states)) for states in product(range(7), repeat=4))
    assert chance(hidden.decode(seen)) == pytest.approx(best, rel=1e-9, abs=0)


def test_the_network_learns_a_rule_and_numpy_scores_as_torch_does(learned):
    rng = np.random.default_rng(0)
    features = rng.normal([0, 50, 0], [0.1, 20, 1], (9000, 3)).astype(np.float32)
    taken = (features[:, 1].reshape(-1, 3).argmax(axis=1)[:, None] == np.arange(3)).ravel()
    examples = Examples(features, taken, np.full(3000, 3), np.arange(3000))
    weights = _train("turn", [examples], 150, rng, {})
    scores = Ranker(learned[0], weights)._score("turn", features).reshape(-1, 3)
    assert taken.reshape(-1, 3)[np.arange(3000), scores.argmax(axis=1)].mean() > 0.97
    network = Network(examples)
    network.load("turn", weights)
    loss = np.logaddexp.reduce(scores, axis=1) - scores.ravel()[taken]
    assert network.loss(np.arange(3000)).item() == pytest.approx(loss.mean(), rel=1e-3)


def test_calibration_tames_overconfidence():
    trips = 2000
    odds = Odds(np.repeat(np.arange(trips), 2), np.tile([0, 1], trips), np.tile([0.9, 0.1], trips))
    answers = np.tile([0] * 7 + [1] * 2 + [5], trips // 10)
    assert odds.calibrated(*_calibrate_step(odds, answers)).chance[:2] == pytest.approx(
        [0.7, 0.2], abs=0.015
    )
