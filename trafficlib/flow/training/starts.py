"""The weights that a network starts from, and how much of a full training it then needs."""

from typing import NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class Start(NamedTuple):
    weights: Arrays | None
    share: float  # of the steps, and of the learning rate


def from_version(weights: Arrays | None) -> Start:
    """The same network in the previous version, if that has it."""
    return Start(weights, 0.15 if weights else 1)


def for_top_up(weights: Arrays) -> Start:
    """Gently: given more, a network learns its one week by heart, and does worse on the next."""
    return Start(weights, 0.05)


def from_other_group(weights: Arrays, stations: int) -> Start:
    """Inputs are relative, so all that a network knows carries over, but who its stations are."""
    nobody = np.zeros((stations, weights["stations"].shape[1]), np.float32)
    return Start(weights | {"stations": nobody}, 0.25)
