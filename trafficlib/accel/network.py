"""A trained network, run in NumPy so that a forecast never waits for torch to import.

It has an optional bidirectional LSTM or GRU, optional residual dense layers, and two linear heads:
the acceleration, and the size of the error to expect. `fit.Module` is its twin in torch.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count, takewhile
from typing import Literal

import numpy as np

from trafficlib.accel.encoder import Inputs

Kind = Literal["mlp", "lstm", "gru"]
SMALLEST_SPREAD_MPS2 = 0.02


@dataclass(frozen=True)
class Network:
    kind: Kind
    reads_context: bool
    weights: dict[str, np.ndarray]  # under torch's names

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The accelerations, and their expected absolute errors: (windows, horizon) each."""
        parts = [inputs.clusters, inputs.context] if self.reads_context else [inputs.clusters]
        if self.kind != "mlp":
            width = self.weights["recurrent.weight_ih_l0"].shape[1]
            steps = inputs.sequences().reshape(len(inputs), -1, width)
            parts += [self._recur(steps, "l0"), self._recur(steps[:, ::-1], "l0_reverse")]
        state = np.hstack(parts)
        state = np.hstack([state, *self._dense(state)])
        spread = np.logaddexp(self._linear("spread", state), 0) + SMALLEST_SPREAD_MPS2
        return self._linear("accel", state), spread

    def _linear(self, layer: str, values: np.ndarray) -> np.ndarray:
        return values @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]

    def _dense(self, state: np.ndarray) -> list[np.ndarray]:
        names = (f"dense.{depth}" for depth in count())
        hidden: list[np.ndarray] = []
        for layer in takewhile(lambda name: f"{name}.bias" in self.weights, names):
            sums = self._linear(layer, hidden[0] if hidden else state)
            hidden = [sum(hidden, sums * _sigmoid(sums))]
        return hidden

    def _recur(self, steps: np.ndarray, direction: str) -> np.ndarray:
        """The last hidden state of one direction."""
        input_weight, hidden_weight, input_bias, hidden_bias = (
            self.weights[f"recurrent.{name}_{direction}"]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        hidden = cell = np.zeros((len(steps), hidden_weight.shape[1]), np.float32)
        for step in np.ascontiguousarray(steps.swapaxes(0, 1)):
            new, old = step @ input_weight.T + input_bias, hidden @ hidden_weight.T + hidden_bias
            if self.kind == "lstm":
                admit, retain, content, emit = np.hsplit(new + old, 4)
                cell = _sigmoid(retain) * cell + _sigmoid(admit) * np.tanh(content)
                hidden = _sigmoid(emit) * np.tanh(cell)
            else:
                gates = 2 * hidden.shape[1]
                reset, retain = np.hsplit(_sigmoid(new[:, :gates] + old[:, :gates]), 2)
                content = np.tanh(new[:, gates:] + reset * old[:, gates:])
                hidden = content + retain * (hidden - content)
        return hidden


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)
