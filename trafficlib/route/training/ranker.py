"""Fits the ranker's networks, each trip described by counts that leave that trip out."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from trafficlib.arrays import run_starts, spans
from trafficlib.route.matching.matcher import Matcher
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.districts import learn_destinations, split_city
from trafficlib.route.models.habits import Habits, context_of, count_trips
from trafficlib.route.models.paths import driven_paths, locate
from trafficlib.route.models.ranker import LAYERS, Ranker

FOLDS = 5
ENOUGH_TRIPS = 20_000
WARM_EFFORT = 0.2  # of the examples and the updates, when starting from earlier weights
MOST_TURNS, MOST_FIXES = 400_000, 120_000
FEATURE_BATCH = 4_000
WIDTHS = (64, 32)
BATCH_GROUPS = 384
LEARNING_RATE = 6e-3
MOST_EPOCHS = 25
CHECKS = 20


class Examples(NamedTuple):
    """Groups of options, of which exactly one was taken."""

    features: np.ndarray
    taken: np.ndarray
    sizes: np.ndarray
    trip: np.ndarray  # by group


class Fold(NamedTuple):
    trips: Trips
    ranker: Ranker  # knows nothing of those trips


def fit_ranker(
    habits: Habits,
    trips: Trips,
    matcher: Matcher,
    zone: str,
    *,
    updates: int,
    seed: int,
    earlier: Mapping[str, Any],
) -> dict[str, Any]:
    """`trips` must be among those counted in `habits`. Starts from `earlier` weights, if any."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    splits = split_city(trips.tracks.xy[trips.tracks.first_fix[1:] - 1])
    effort = WARM_EFFORT if earlier else 1
    folds = list(_folds(habits, trips, splits, zone, int(effort * ENOUGH_TRIPS)))
    most_turns, most_fixes = (int(effort * most / len(folds)) for most in (MOST_TURNS, MOST_FIXES))
    turns = [part for fold in folds for part in _turn_examples(fold, zone, most_turns, rng)]
    weights = _train("turn", turns, int(effort * updates), rng, earlier)
    for fold in folds:
        fold.ranker.parameters.update(weights)
    links = [
        part for fold in folds for part in _link_examples(fold, matcher, zone, most_fixes, rng)
    ]
    weights |= _train("link", links, int(effort * updates), rng, earlier)
    return weights | learn_destinations(trips, habits.roads, splits)._asdict()


def _folds(
    habits: Habits, trips: Trips, splits: np.ndarray, zone: str, enough_trips: int
) -> Iterator[Fold]:
    """A fifth of the trips at a time, or less of very many, until enough have been held out."""
    roads, number = habits.roads, np.arange(len(trips))
    stride = max(FOLDS, len(trips) // enough_trips)
    for fold in range(min(FOLDS, len(trips), max(enough_trips * stride // len(trips), 1))):
        held = number % stride == fold
        counts = habits.counts.without(count_trips(trips.take(held), roads, zone))
        destinations = learn_destinations(trips.take(~held), roads, splits)
        yield Fold(trips.take(held), Ranker(Habits(roads, counts), destinations._asdict()))


def _draw(indices: np.ndarray, most: int, rng: np.random.Generator) -> list[np.ndarray]:
    drawn = np.sort(rng.permutation(indices)[:most])
    return np.array_split(drawn, len(drawn) // FEATURE_BATCH + 1)


def _turn_examples(
    fold: Fold, zone: str, most: int, rng: np.random.Generator
) -> Iterator[Examples]:
    trips, context = fold.trips, context_of(fold.trips, zone)
    for steps in _draw(trips.turn_steps, most, rng):
        paths = driven_paths(trips, context, steps)
        choices = paths.choices(fold.ranker.roads)
        taken = choices.link == trips.links[steps + 1][choices.path]
        features = fold.ranker.turn_features(paths, choices)
        yield _examples(features, choices.path, taken, trips.link_trip[steps])


def _link_examples(
    fold: Fold, matcher: Matcher, zone: str, most: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """The matcher sees a trip up to a fix; the answer is where the whole trip puts that fix."""
    trips = fold.trips
    fixes = np.flatnonzero((trips.fix_step[:-1] >= 0) & (np.diff(trips.fix_trip) == 0))
    for fix in _draw(fixes, most, rng):
        prefixes = trips.cut(trips.fix_trip[fix], fix + 1)
        where = locate(prefixes.tracks, context_of(prefixes, zone), matcher)
        taken = where.paths.links[:, -1] == trips.links[trips.fix_step[fix]][where.paths.trip]
        features = fold.ranker.link_features(where)
        yield _examples(features, where.paths.trip, taken, trips.fix_trip[fix])


def _examples(
    features: np.ndarray, group: np.ndarray, taken: np.ndarray, trip: np.ndarray
) -> Examples:
    """Keep the groups that offer a real choice and hold the answer."""
    useful = (np.bincount(group) > 1) & (np.bincount(group, taken) == 1)
    rows = useful[group]
    starts = run_starts(group[rows])
    return Examples(features[rows], taken[rows], np.diff(starts), trip[group[rows][starts[:-1]]])


def _train(
    name: str,
    parts: list[Examples],
    updates: int,
    rng: np.random.Generator,
    earlier: Mapping[str, Any],
) -> dict[str, np.ndarray]:
    """The weights that did best on a tenth of the trips; untrained, they change no score."""
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    network = Network(examples)
    if earlier:
        network.load(name, earlier)
    checking = np.flatnonzero(examples.trip % 10 == 0)[:20_000]
    fitting = np.flatnonzero(examples.trip % 10 != 0)
    updates = min(updates, MOST_EPOCHS * len(fitting) // BATCH_GROUPS)
    best = network.export(name)
    if updates < CHECKS or len(checking) == 0:
        return best
    optimiser = torch.optim.AdamW(network.layers.parameters(), weight_decay=0.02)
    best_loss = network.loss(checking).item()
    rate = LEARNING_RATE * (WARM_EFFORT if earlier else 1)
    for update in range(1, updates + 1):
        optimiser.param_groups[0]["lr"] = rate * min(update / 20, 1.02 - update / updates)
        optimiser.zero_grad()
        network.loss(rng.choice(fitting, BATCH_GROUPS)).backward()
        optimiser.step()
        if (updates - update) % (updates // CHECKS) == 0:
            loss = network.loss(checking).item()
            if loss < best_loss:
                best_loss, best = loss, network.export(name)
    return best


class Network:
    """`Ranker`'s network in torch, on standardised features."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.end = examples, np.cumsum(examples.sizes)
        width = examples.features.shape[1]
        some = np.vstack([examples.features[:200_000], np.zeros((1, width), np.float32)])
        self.mean, self.scale = some.mean(axis=0), some.std(axis=0) + 0.05
        sizes = pairwise([width, *WIDTHS, 1])
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*size) for size in sizes)
        for parameter in self.layers[-1].parameters():
            torch.nn.init.zeros_(parameter)

    def loss(self, groups: np.ndarray) -> torch.Tensor:
        group, rows = spans(self.end[groups] - self.examples.sizes[groups], self.end[groups])
        features = self.examples.features[rows]
        values = torch.from_numpy((features - self.mean) / self.scale)
        for index, layer in enumerate(self.layers):
            values = layer(values.relu() if index else values)
        score = (torch.from_numpy(features[:, 0]) + values[:, 0]).clamp(-60, 60)
        total = torch.zeros(len(groups)).index_add(0, torch.from_numpy(group), score.exp())
        return (total.log() - score[torch.from_numpy(self.examples.taken[rows])]).mean()

    def export(self, name: str) -> dict[str, np.ndarray]:
        """Plain arrays, with the standardising folded into the first layer."""
        state = {key: value.numpy().T.copy() for key, value in self.layers.state_dict().items()}
        state["0.weight"] /= self.scale[:, None]
        state["0.bias"] -= self.mean @ state["0.weight"]
        return {stored: state[key] for key, stored in _stored_names(name).items()}

    def load(self, name: str, weights: Mapping[str, Any]) -> None:
        state = {key: weights[stored].copy() for key, stored in _stored_names(name).items()}
        state["0.bias"] += self.mean @ state["0.weight"]
        state["0.weight"] *= self.scale[:, None]
        self.layers.load_state_dict({key: torch.tensor(value.T) for key, value in state.items()})


def _stored_names(name: str) -> dict[str, str]:
    kinds = ("weight", "bias")
    return {f"{n}.{kind}": f"{name}_{kind}_{n}" for n in range(LAYERS) for kind in kinds}
