"""Network layers in NumPy. Forecasts run on these, since torch takes seconds to import."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

Weights = Mapping[str, np.ndarray]  # under torch's names


def relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0)


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def silu(values: np.ndarray) -> np.ndarray:
    return values * sigmoid(values)


def linear(weights: Weights, module: str, values: np.ndarray) -> np.ndarray:
    return values @ weights[f"{module}.weight"].T + weights[f"{module}.bias"]


def feed_forward(
    layers: Iterable[tuple[np.ndarray, np.ndarray]],
    values: np.ndarray,
    activation: Callable[[np.ndarray], np.ndarray] = relu,
) -> np.ndarray:
    """Through each (matrix, bias) in turn, with the activation between them."""
    for depth, (matrix, bias) in enumerate(layers):
        values = (activation(values) if depth else values) @ matrix
        values += bias
    return values


def last_states(weights: Weights, module: str, sequences: np.ndarray) -> list[np.ndarray]:
    """Each direction's final state in a one-layer LSTM or GRU, from (row, step, input)."""
    steps = np.ascontiguousarray(sequences.transpose(1, 2, 0))
    return [
        _last_state(weights, f"{module}.{{}}_{direction}", ordered)
        for direction, ordered in (("l0", steps), ("l0_reverse", steps[::-1]))
        if f"{module}.bias_hh_{direction}" in weights
    ]


def _last_state(weights: Weights, name: str, steps: np.ndarray) -> np.ndarray:
    """Rows lie along the last axis, so that each gate is one block of memory."""
    from_input, from_state = (weights[name.format(f"weight_{part}")] for part in ("ih", "hh"))
    input_bias, state_bias = (weights[name.format(f"bias_{part}")] for part in ("ih", "hh"))
    state = memory = np.zeros((from_state.shape[1], steps.shape[2]), np.float32)
    gates = len(from_state) // len(state)
    for step in steps:
        new = (np.dot(from_input, step) + input_bias[:, None]).reshape(gates, *state.shape)
        old = (from_state @ state + state_bias[:, None]).reshape(gates, *state.shape)
        if gates == 3:  # a GRU
            reset, keep = sigmoid(new[:2] + old[:2])
            state = keep * state + (1 - keep) * np.tanh(new[2] + reset * old[2])
        else:
            admit, keep, candidate, emit = new + old
            memory = sigmoid(keep) * memory + sigmoid(admit) * np.tanh(candidate)
            state = sigmoid(emit) * np.tanh(memory)
    return state.T
