"""The residual network that reads a whole group of stations at once.

It makes a forecast of its own from the profiles, then weighs that against each reference. So
where PeMS repeats an earlier week, the network can follow that week exactly.
"""

from types import ModuleType
from typing import Any

import numpy as np

from trafficlib import layers
from trafficlib.flow.inputs.features import Inputs
from trafficlib.flow.inputs.references import REFERENCES, TYPICAL, WEEKLY
from trafficlib.flow.schema import HORIZONS

WIDTH = 128
BLOCKS = 3
# For each horizon a change and the weights of two profiles, then a gate for each choice.
OUTPUTS = 3 * HORIZONS + len(REFERENCES) + 1

Weights = dict[str, Any]  # of NumPy arrays or, in training, of tensors


def mlp_inputs(inputs: Inputs) -> dict[str, np.ndarray]:
    """Blocks of (input, moment, station), in the order that the network reads them."""
    shape = inputs.level.shape
    # Single days are noisy, so they are read by the quarter of an hour.
    quarters = inputs.relative[2:].reshape(-1, 3, *shape).mean(axis=1)
    flows = [inputs.recent, *inputs.relative[:2], quarters, *inputs.surplus[:2]]
    return {
        "flows": np.arcsinh(np.concatenate(flows)),
        "own": np.stack(list(inputs.own.values())),
        "found": inputs.found,
        "clock": np.broadcast_to(inputs.clock[..., None], (len(inputs.clock), *shape)),
        "nearby": np.stack(list(inputs.nearby.values())),
        "details": np.stack(list(inputs.details.values())),
    }


def as_rows(inputs: Inputs, blocks: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Features (row, input) and references (row, reference, horizon), by moment then station."""
    features = np.concatenate(list(blocks.values()), dtype=np.float32)
    references = inputs.relative.reshape(len(REFERENCES), HORIZONS, -1).transpose(2, 0, 1)
    return features.reshape(len(features), -1).T, references


def forward(xp: ModuleType, weights: Weights, features: Any, references: Any, stations: Any) -> Any:
    """The scaled forecast, (row, horizon). `xp` is NumPy to predict and torch to train."""
    relu = getattr(xp, "relu", layers.relu)
    hidden = features @ weights["input"] + weights["input_bias"] + stations
    for block in range(BLOCKS):
        inner = relu(hidden @ weights[f"inner_{block}"] + weights[f"inner_bias_{block}"])
        hidden = hidden + inner @ weights[f"outer_{block}"]
    output = hidden @ weights["output"] + weights["output_bias"]
    change, weekly, typical = (output[:, at * HORIZONS : (at + 1) * HORIZONS] for at in range(3))
    own = change + weekly * references[:, WEEKLY] + typical * references[:, TYPICAL]
    scores = 3 * output[:, 3 * HORIZONS :]
    gates = xp.exp(scores - xp.amax(scores, 1)[:, None])
    gates = gates / gates.sum(1)[:, None]
    return gates[:, :1] * own + (gates[:, 1:, None] * references).sum(1)


def forecast(members: list[Weights], inputs: Inputs, *, known: bool) -> np.ndarray:
    """The members' mean, (horizon, moment, station). Unless `known`, the stations are new."""
    features, references = as_rows(inputs, mlp_inputs(inputs))
    references = np.ascontiguousarray(references)
    moments = len(inputs.level)
    scaled = [
        forward(
            np,
            weights,
            features,
            references,
            np.tile(weights["stations"], (moments, 1)) if known else 0,
        )
        for weights in members
    ]
    return inputs.level + inputs.scale * np.mean(scaled, axis=0).T.reshape(HORIZONS, moments, -1)
