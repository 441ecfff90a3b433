"""What the driver and a training task say to each other. It needs no torch."""

from dataclasses import dataclass

import numpy as np

from trafficlib.accel.models.network import Kind, Network
from trafficlib.accel.settings import NetworkSettings


@dataclass(frozen=True)
class Job:
    """One network to fit."""

    name: str
    kind: Kind
    settings: NetworkSettings
    seed: int
    cluster: int | None = None  # None for a network that all clusters share
    start: Network | None = None  # weights to fine-tune


@dataclass(frozen=True)
class Fitted:
    network: Network
    curve: np.ndarray  # a row for each check: the steps so far, and the validation MSE
