"""A trained network, run in NumPy.

It has an optional bidirectional LSTM or GRU, optional residual dense layers, and two linear heads:
the acceleration, and the size of the error to expect. `training.fit.Module` is its twin.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from trafficlib.accel.inputs.encoder import Inputs
from trafficlib.layers import last_states, linear, silu

Kind = Literal["mlp", "lstm", "gru"]
CELLS: tuple[Kind, ...] = ("lstm", "gru")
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
            parts += last_states(self.weights, "recurrent", steps)
        state = np.hstack(parts)
        state = np.hstack([state, *self._dense(state)])
        spread = np.logaddexp(linear(self.weights, "spread", state), 0) + SMALLEST_SPREAD_MPS2
        return linear(self.weights, "accel", state), spread

    def _dense(self, state: np.ndarray) -> list[np.ndarray]:
        """The last dense layer's values, if there are any such layers."""
        if "dense.0.bias" not in self.weights:
            return []
        hidden = silu(linear(self.weights, "dense.0", state))
        for depth in range(1, sum(name.startswith("dense.") for name in self.weights) // 2):
            hidden = hidden + silu(linear(self.weights, f"dense.{depth}", hidden))
        return [hidden]
