"""A trained version: its networks, and the candidates that are built from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trafficlib.accel.frames import HORIZON
from trafficlib.accel.inputs.encoder import Encoder, Inputs
from trafficlib.accel.models.idm import Driver
from trafficlib.accel.models.network import Network
from trafficlib.accel.settings import AccelSettings

METRIC = "RMSE over 5 s (m/s²)"
NEGLIGIBLE_PROBABILITY = 0.02

# For each cluster, the names of the networks whose mean is its forecast.
Experts = list[list[str]]


class Forecast(NamedTuple):
    """Each is (windows, horizon), in m/s²."""

    accel: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Candidate:
    experts: Experts
    bounds: np.ndarray  # (2, horizon): the interval's ends, in spreads from the forecast


@dataclass(frozen=True)
class Model:
    settings: AccelSettings  # as it was trained
    encoder: Encoder
    encoder_rows: int  # how many rows were stored when the clusters and scalers were fitted
    networks: dict[str, Network]
    candidates: dict[str, Candidate]
    driver: Driver

    def forecast(self, name: str, inputs: Inputs) -> Forecast:
        candidate = self.candidates[name]
        accel, spread = self.consult(candidate.experts, inputs, mix=self.settings.mix_clusters)
        return Forecast(accel, *(accel + bound * spread for bound in candidate.bounds))

    def consult(self, experts: Experts, inputs: Inputs, *, mix: bool) -> np.ndarray:
        """Accelerations and spreads from each cluster's experts, mixed or the likeliest alone."""
        likeliest = inputs.clusters.argmax(1)[:, None] == np.arange(len(experts))
        counted = likeliest | (mix & (inputs.clusters > NEGLIGIBLE_PROBABILITY))
        shares = inputs.clusters * counted
        shares /= shares.sum(1, keepdims=True)
        total = np.zeros((2, len(inputs), HORIZON), np.float32)
        for name in sorted({name for team in experts for name in team}):
            weights = shares @ np.array([team.count(name) / len(team) for team in experts], "f4")
            if (rows := np.flatnonzero(weights)).size:
                total[:, rows] += weights[rows, None] * self.networks[name](inputs[rows])
        return total

    def by_cluster(self, shared: str) -> Experts:
        """Each cluster's own form of a shared network, or the shared one where it has none."""
        names = (cluster_name(shared, cluster) for cluster in range(len(self.encoder.mixture)))
        return [[name if name in self.networks else shared] for name in names]

    def only(self, name: str) -> Model:
        """Without the networks that this candidate does not use."""
        candidate = self.candidates[name]
        networks = {used: self.networks[used] for team in candidate.experts for used in team}
        return replace(self, networks=networks, candidates={name: candidate})


def cluster_name(shared: str, cluster: int) -> str:
    return f"{shared}, cluster {cluster + 1}"
