"""Training the recurrent baselines in torch."""

import numpy as np
import torch
from torch import nn

from trafficlib.flow.schema import HORIZONS
from trafficlib.flow.training.descent import absolute_error, descend
from trafficlib.flow.training.sampling import Windows
from trafficlib.flow.training.starts import Arrays, Start

BATCH = 256
UNITS = 32
HEAD_UNITS = 64


class Recurrent(nn.Module):
    def __init__(self, kind: str, context_inputs: int) -> None:
        super().__init__()
        cells = nn.GRU if kind == "gru" else nn.LSTM
        self.cells = cells(1, UNITS, batch_first=True, bidirectional=kind == "bilstm")
        self.hidden = nn.Linear(UNITS * (1 + (kind == "bilstm")) + context_inputs, HEAD_UNITS)
        self.output = nn.Linear(HEAD_UNITS, HORIZONS)
        # A weekday or a holiday that training never sees then has no effect.
        nn.init.zeros_(self.hidden.weight[:, -context_inputs:])

    def forward(self, sequences: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        _, last = self.cells(sequences)
        states = last[0] if isinstance(last, tuple) else last
        return self.output(self.hidden(torch.cat([*states, context], dim=1)).relu())


def train_recurrent(kind: str, windows: Windows, start: Start, effort: float, seed: int) -> Arrays:
    torch.manual_seed(seed)
    sequences, context, target, scale = (torch.tensor(array) for array in windows)
    network = Recurrent(kind, context.shape[1])
    if start.weights:
        network.load_state_dict(
            {name: torch.tensor(values) for name, values in start.weights.items()}
        )

    def batch_loss() -> torch.Tensor:
        rows = torch.randint(len(target), (BATCH,))
        return absolute_error(network(sequences[rows], context[rows]), target[rows], scale[rows])

    steps = effort * np.clip(6 * np.sqrt(len(target)), 200, 2500)
    descend(
        batch_loss, by_adam=list(network.parameters()), steps=steps, rate=1e-2, share=start.share
    )
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}
