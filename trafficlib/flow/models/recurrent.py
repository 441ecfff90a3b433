"""The paper's LSTM, BiLSTM and GRU baselines. They read the last hour and the time of day."""

from typing import Any

import numpy as np

from trafficlib.flow.inputs.features import Inputs
from trafficlib.flow.schema import HORIZONS

RECURRENT = ("lstm", "bilstm", "gru")
UNITS = 32


def recurrent_inputs(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Sequences (row, step, 1) and what the head reads beside them (row, input)."""
    clock = np.repeat(inputs.clock, inputs.level.shape[1], axis=1)
    context = np.concatenate([inputs.own["level"].reshape(1, -1), clock]).T
    return np.arcsinh(inputs.recent).reshape(len(inputs.recent), -1, 1).swapaxes(0, 1), context


def forecast(kind: str, weights: dict[str, Any], inputs: Inputs) -> np.ndarray:
    scaled = forward(kind, weights, *recurrent_inputs(inputs))
    return inputs.level + inputs.scale * scaled.T.reshape(HORIZONS, *inputs.level.shape)


def forward(
    kind: str, weights: dict[str, Any], sequences: np.ndarray, context: np.ndarray
) -> np.ndarray:
    """What the torch module computes, from its weights: importing torch would slow `predict`."""
    states = [_last_state(kind, weights, sequences, "l0")]
    if kind == "bilstm":
        states.append(_last_state(kind, weights, sequences[:, ::-1], "l0_reverse"))
    read = np.concatenate([*states, context], axis=1)
    hidden = np.maximum(read @ weights["hidden.weight"].T + weights["hidden.bias"], 0)
    return hidden @ weights["output.weight"].T + weights["output.bias"]


def _last_state(
    kind: str, weights: dict[str, Any], sequences: np.ndarray, layer: str
) -> np.ndarray:
    from_value, from_state = (weights[f"cells.weight_{part}_{layer}"] for part in ("ih", "hh"))
    value_bias, state_bias = (weights[f"cells.bias_{part}_{layer}"] for part in ("ih", "hh"))
    state = memory = np.zeros((UNITS, len(sequences)), np.float32)
    for values in sequences[..., 0].T:
        new = (from_value * values + value_bias[:, None]).reshape(-1, *state.shape)
        old = (from_state @ state + state_bias[:, None]).reshape(-1, *state.shape)
        if kind == "gru":
            reset, keep = _sigmoid(new[:2] + old[:2])
            state = keep * state + (1 - keep) * np.tanh(new[2] + reset * old[2])
        else:
            admit, keep, candidate, emit = new + old
            memory = _sigmoid(keep) * memory + _sigmoid(admit) * np.tanh(candidate)
            state = _sigmoid(emit) * np.tanh(memory)
    return state.T


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)
