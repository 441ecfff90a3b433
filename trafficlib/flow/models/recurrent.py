"""The paper's LSTM, BiLSTM and GRU baselines. They read the last hour and the time of day."""

import numpy as np

from trafficlib.flow.inputs.features import Inputs
from trafficlib.flow.schema import HORIZONS
from trafficlib.layers import Weights, last_states, linear, relu

RECURRENT = ("lstm", "bilstm", "gru")


def recurrent_inputs(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Sequences (row, step, 1) and what the head reads beside them (row, input)."""
    clock = np.repeat(inputs.clock, inputs.level.shape[1], axis=1)
    context = np.concatenate([inputs.own["level"].reshape(1, -1), clock]).T
    return np.arcsinh(inputs.recent).reshape(len(inputs.recent), -1, 1).swapaxes(0, 1), context


def forecast(weights: Weights, inputs: Inputs) -> np.ndarray:
    scaled = forward(weights, *recurrent_inputs(inputs))
    return inputs.level + inputs.scale * scaled.T.reshape(HORIZONS, *inputs.level.shape)


def forward(weights: Weights, sequences: np.ndarray, context: np.ndarray) -> np.ndarray:
    """What `training.recurrent.Recurrent` computes, from its weights."""
    read = np.hstack([*last_states(weights, "cells", sequences), context])
    return linear(weights, "output", relu(linear(weights, "hidden", read)))
