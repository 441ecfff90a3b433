"""The paper's first steps: correlations, pruning, and ridge, lasso and elastic net in H2O."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from trafficlib.flow.inputs.features import Named
from trafficlib.flow.models.tabular import CONDITIONS, TARGET, Dense
from trafficlib.flow.training.frames import Frames

ALPHAS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}
COLLINEAR = 0.97
MIN_VARYING_SHARE = 0.05
UNIMPORTANT = 0.02  # of the largest standardised ridge coefficient
MAX_ROWS = 20_000  # enough for correlations and importances


@dataclass(frozen=True)
class Linear:
    kind: str
    penalty: float
    model: Dense


def correlations(table: Named) -> tuple[list[str], np.ndarray]:
    """Among the columns that vary, the target included."""
    rows = thinned(table)
    names = [name for name, values in rows.items() if name == TARGET or _varies(values)]
    return names, np.atleast_2d(np.corrcoef([rows[name] for name in names]))


def _varies(values: np.ndarray) -> bool:
    """A weight learnt from a few odd rows would wreck forecasts where that value is usual."""
    return bool(np.mean(np.abs(values - np.median(values)) > 1e-4) >= MIN_VARYING_SHARE)


def prune_collinear(table: Named) -> dict[str, str]:
    """The inputs to drop, and why. Of two that say the same, the nearer to the target stays."""
    names, matrix = correlations(table)
    dropped = {name: "nearly constant" for name in table if name not in (*names, TARGET)}
    target = names.index(TARGET)
    kept: list[int] = []
    for at in np.argsort(-np.abs(matrix[target]), kind="stable"):
        twin = next((other for other in kept if abs(matrix[at, other]) > COLLINEAR), None)
        if twin is not None:
            dropped[names[at]] = f"collinear with {names[twin]}"
        elif at != target:
            kept.append(at)
    return dropped


def prune_unimportant(ridge: Dense, table: Named) -> dict[str, str]:
    spread = np.array([table[name].std() for name in ridge.inputs])
    weight = np.abs(ridge.weights["matrix_0"][:, 0]) * spread
    return {
        name: "unimportant to ridge"
        for name, share in zip(ridge.inputs, weight, strict=True)
        if share < UNIMPORTANT * weight.max() and name not in CONDITIONS
    }


def fit_linear(
    frames: Frames, inputs: list[str], choices: Sequence[tuple[str, float]]
) -> list[Linear]:
    """One model for each kind and lambda, side by side on the cluster."""
    from h2o.estimators import H2OGeneralizedLinearEstimator

    def fit(choice: tuple[str, float]) -> Linear:
        kind, penalty = choice
        glm = H2OGeneralizedLinearEstimator(
            model_id=frames.new_key(), family="gaussian", alpha=ALPHAS[kind], lambda_=penalty
        )
        glm.train(x=inputs, y=TARGET, training_frame=frames.fit)
        found = glm.coef()
        weights = {
            "matrix_0": np.array([[found.get(name, 0)] for name in inputs], np.float32),
            "bias_0": np.array([found["Intercept"]], np.float32),
        }
        return Linear(kind, penalty, Dense(inputs, "Rectifier", weights))

    # These are so quick that most of the time is spent waiting for H2O's answers.
    with ThreadPoolExecutor(2 * frames.cores) as pool:
        return list(pool.map(fit, choices))


def table_error(model: Dense, table: Named) -> float:
    return float(np.abs(model.apply(table) - table[TARGET]).mean())


def importance(model: Dense, table: Named, seed: int) -> dict[str, float]:
    """By what share the error grows when each input is shuffled, largest first."""
    rows = thinned(table)
    order = np.random.default_rng(seed).permutation(len(rows[TARGET]))
    error = max(table_error(model, rows), 1e-9)
    growth = {
        name: table_error(model, rows | {name: rows[name][order]}) / error - 1
        for name in model.inputs
    }
    return dict(sorted(growth.items(), key=lambda item: -item[1]))


def thinned(table: Named) -> Named:
    stride = 1 + len(table[TARGET]) // MAX_ROWS
    return {name: values[::stride] for name, values in table.items()}
