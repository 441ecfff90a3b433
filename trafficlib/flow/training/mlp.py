"""Training the members of a group's residual network."""

import numpy as np
import torch

from trafficlib.flow.inputs.features import inputs_at
from trafficlib.flow.inputs.references import no_past, true_past, wrapped
from trafficlib.flow.inputs.scene import Scene
from trafficlib.flow.models import mlp
from trafficlib.flow.schema import DAY, HORIZONS
from trafficlib.flow.training.descent import absolute_error, descend
from trafficlib.flow.training.sampling import Lessons
from trafficlib.flow.training.starts import Start

RATE = 3e-3
# How often a station is shown without its identity, its neighbours or its details, as a new
# station or a plainer file would be.
HIDDEN_SHARE = 0.1
NO_PAST_SHARE = 0.04
OPTIONAL_BLOCKS = ("nearby", "details")


def train_members(
    lessons: Lessons, neighbours: np.ndarray, starts: dict[int, Start], effort: float, *, ring: bool
) -> list[mlp.Weights]:
    """One for each seed in `starts`. With `ring`, the lessons are also shown under other pasts."""
    scenes, odds = _scenes(lessons, ring)
    return [
        _train(lessons, scenes, odds, neighbours, start, effort, np.random.default_rng(seed))
        for seed, start in starts.items()
    ]


def _train(
    lessons: Lessons,
    scenes: list[Scene],
    odds: list[float],
    neighbours: np.ndarray,
    start: Start,
    effort: float,
    random: np.random.Generator,
) -> mlp.Weights:
    stations = len(lessons.readings.history.stations)
    # Batches and their number both grow as the root of the data, which makes about two passes.
    root = np.sqrt(len(lessons.moments) * stations)
    batch_moments = max(1, round(np.clip(root, 256, 1400) / stations))
    blocks = mlp.mlp_inputs(inputs_at(scenes[0], np.array(lessons.span[:1]), neighbours))
    initial = start.weights or _initial_weights(blocks, stations, random)
    if not len(lessons.moments):  # no healthy detector; untrained, the network follows the profiles
        return initial
    weights = {name: torch.tensor(values, requires_grad=True) for name, values in initial.items()}

    def batch_loss() -> torch.Tensor:
        moments = random.choice(lessons.moments, batch_moments)
        inputs = inputs_at(scenes[random.choice(len(scenes), p=odds)], moments, neighbours)
        blocks = mlp.mlp_inputs(inputs)
        shown = random.random((1 + len(OPTIONAL_BLOCKS), *inputs.level.shape)) > HIDDEN_SHARE
        for name, mask in zip(OPTIONAL_BLOCKS, shown, strict=False):
            blocks[name] *= mask
        features, references = map(torch.from_numpy, mlp.as_rows(inputs, blocks))
        identity = (weights["stations"] * torch.from_numpy(shown[-1, ..., None])).flatten(0, 1)
        scaled = mlp.forward(torch, weights, features, references.contiguous(), identity)
        target = torch.from_numpy(lessons.scaled_targets(inputs, moments).reshape(HORIZONS, -1).T)
        return absolute_error(scaled, target, torch.from_numpy(inputs.scale.reshape(-1, 1)))

    hidden = [name for name in weights if "bias" not in name and name not in ("stations", "output")]
    descend(
        batch_loss,
        by_adam=[tensor for name, tensor in weights.items() if name not in hidden],
        by_muon=[weights[name] for name in hidden],
        steps=effort * np.clip(1.6 * root, 300, 2200),
        rate=RATE,
        share=start.share,
    )
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


def _scenes(lessons: Lessons, ring: bool) -> tuple[list[Scene], list[float]]:
    """The training days under several pasts, and how often to draw from each."""
    clock = lessons.readings.clock
    days = range(clock.day[DAY], clock.day[-1 - HORIZONS] + 1)  # the history's first day is empty
    pasts = [true_past, wrapped(days, 1), wrapped(days, -1)] if ring else [true_past]
    scenes = [Scene(lessons.readings, lessons.span, earlier) for earlier in (*pasts, no_past)]
    return scenes, [(1 - NO_PAST_SHARE) / len(pasts)] * len(pasts) + [NO_PAST_SHARE]


def _initial_weights(
    blocks: dict[str, np.ndarray], stations: int, random: np.random.Generator
) -> mlp.Weights:
    def drawn(inputs: int, fan_in: int) -> np.ndarray:
        return random.uniform(-1, 1, (inputs, mlp.WIDTH)) / np.sqrt(fan_in)

    count = sum(map(len, blocks.values()))
    # An input that training never sees, such as a speed or a holiday, then keeps no weight at all.
    first = [
        drawn(len(block), count) * (name in ("flows", "own")) for name, block in blocks.items()
    ]
    gates = np.r_[1, 0, 0, np.full(mlp.OUTPUTS - 3 * HORIZONS - 3, -2)] / 3
    weights = {
        "input": np.concatenate(first),
        "input_bias": np.zeros(mlp.WIDTH),
        "stations": np.zeros((stations, mlp.WIDTH)),
        "output": np.zeros((mlp.WIDTH, mlp.OUTPUTS)),
        "output_bias": np.r_[np.zeros(HORIZONS), np.full(2 * HORIZONS, 0.3), gates],
    }
    for block in range(mlp.BLOCKS):
        weights[f"inner_{block}"] = drawn(mlp.WIDTH, mlp.WIDTH)
        weights[f"inner_bias_{block}"] = drawn(1, mlp.WIDTH)[0]
        weights[f"outer_{block}"] = np.zeros((mlp.WIDTH, mlp.WIDTH))
    return {name: values.astype(np.float32) for name, values in weights.items()}
