"""The paper's clusters: a Gaussian mixture over ten normalised statistics of a history."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from trafficlib.accel.frames import OPEN_ROAD_M
from trafficlib.accel.inputs.features import STATISTICS

CHOSEN = (
    *("speed_mean_mps", "speed_sd_mps", "speed_max_mps"),
    *("accelerating_mean_mps2", "braking_mean_mps2"),
    *("accelerating_share", "braking_share", "idle_share"),
    *("spacing_mean_m", "spacing_max_m"),
)
COLUMNS = [STATISTICS.index(name) for name in CHOSEN]
# Features of acceleration run from -0.5 to 0.5, and those of speed and spacing from 0 to 1.
FLOORS = np.array([-0.5 if name.startswith(("accel", "braking")) else 0.0 for name in CHOSEN])


@dataclass(frozen=True)
class Mixture:
    """Clusters are ordered from the slowest to the fastest."""

    low: np.ndarray
    span: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray  # Cholesky factors of the inverse covariances
    typical: np.ndarray  # each cluster's mean of all 16 statistics
    criteria: np.ndarray  # a row for each number of clusters tried: that number, AIC, BIC

    def __len__(self) -> int:
        return len(self.weights)

    def probabilities(self, statistics: np.ndarray) -> np.ndarray:
        """(windows, clusters)"""
        points = normalise(statistics, self.low, self.span)
        distances = np.square((points - self.means[:, None]) @ self.whiteners).sum(2).T
        log_heights = np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(1)
        log_odds = np.log(self.weights) + log_heights - distances / 2
        odds = np.exp(log_odds - log_odds.max(1, keepdims=True))
        return (odds / odds.sum(1, keepdims=True)).astype(np.float32)

    def descriptions(self) -> list[str]:
        return [describe(dict(zip(STATISTICS, row, strict=True))) for row in self.typical]


def normalise(statistics: np.ndarray, low: np.ndarray, span: np.ndarray) -> np.ndarray:
    return FLOORS + (statistics[:, COLUMNS] - low) / span


def fit_mixture(
    statistics: np.ndarray, *, max_clusters: int, regularisation: float, seed: int
) -> Mixture:
    """Try from two clusters up, as the paper does, and keep the lowest sum of AIC and BIC."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    statistics = np.resize(statistics, (max(len(statistics), 2), len(STATISTICS))).astype(float)
    low, span = statistics[:, COLUMNS].min(0), np.ptp(statistics[:, COLUMNS], axis=0)
    span[span < 1e-6] = 1
    points = normalise(statistics, low, span)
    most = min(max_clusters, len(np.unique(points, axis=0)))
    sizes = range(min(2, most), most + 1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # A fit that stops short merely scores worse, and is then not chosen.
        fits = [
            GaussianMixture(size, reg_covar=regularisation, n_init=2, random_state=seed).fit(points)
            for size in sizes
        ]
    criteria = np.array([[fit.n_components, fit.aic(points), fit.bic(points)] for fit in fits])
    best = fits[criteria[:, 1:].sum(1).argmin()]
    order = best.means_[:, 0].argsort()
    shares = best.predict_proba(points)[:, order]
    return Mixture(
        low=low,
        span=span,
        weights=best.weights_[order],
        means=best.means_[order],
        whiteners=best.precisions_cholesky_[order],
        typical=shares.T @ statistics / shares.sum(0)[:, None],
        criteria=criteria,
    )


def describe(typical: dict[str, float]) -> str:
    """A cluster in a few plain words, such as "slow (22 km/h), steady, following at 15 m"."""
    speed_kmh, spacing_m = 3.6 * typical["speed_mean_mps"], typical["spacing_mean_m"]
    pace = ("crawling", "slow", "moderate", "fast")[int(np.digitize(speed_kmh, [15, 35, 70]))]
    if typical["idle_share"] > 0.6:
        manner = "mostly stopped"
    elif typical["idle_share"] > 0.1:
        manner = "stop and go"
    else:
        manner = "changing speed" if typical["speed_sd_mps"] > 1.5 else "steady"
    ahead = "open road" if spacing_m > 0.8 * OPEN_ROAD_M else f"following at {spacing_m:.0f} m"
    return f"{pace} ({speed_kmh:.0f} km/h), {manner}, {ahead}"
