"""Reading a network's weights out of its MOJO, so that our own forecasts need no JVM."""

import json
import zipfile
from pathlib import Path

import numpy as np

from trafficlib.flow.models.tabular import Dense


def read_mojo(path: Path) -> Dense:
    """H2O's scaling of inputs and target, and its dropout, are folded into the layers."""
    with zipfile.ZipFile(path) as archive:
        info, _, rest = archive.read("model.ini").decode().partition("[columns]")
    facts = dict(line.split(" = ", 1) for line in info.splitlines() if " = " in line)

    def numbers(name: str) -> np.ndarray:
        return np.array(json.loads(facts[name]), float)

    sizes = numbers("neural_network_sizes").astype(int)
    layers = range(len(sizes) - 1)
    matrices = [numbers(f"weight_layer{at}").reshape(sizes[at + 1], -1).T for at in layers]
    biases = [numbers(f"bias_layer{at}") for at in layers]
    matrices[0] *= numbers("norm_mul")[:, None]
    biases[0] -= numbers("norm_sub") @ matrices[0]
    for matrix, dropout in zip(matrices[1:], numbers("hidden_dropout_ratios"), strict=False):
        matrix *= 1 - dropout
    if facts["norm_resp_mul"] != "null":
        matrices[-1] /= numbers("norm_resp_mul")
        biases[-1] = biases[-1] / numbers("norm_resp_mul") + numbers("norm_resp_sub")
    weights = {f"matrix_{at}": matrices[at] for at in layers}
    weights |= {f"bias_{at}": biases[at] for at in layers}
    return Dense(
        inputs=rest.split()[: sizes[0]],
        activation=facts["activation"].removesuffix("WithDropout"),
        weights={name: np.ascontiguousarray(each, np.float32) for name, each in weights.items()},
    )
