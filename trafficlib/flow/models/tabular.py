"""Forecasting as a table with one row for each horizon, which H2O's one-output models need.

The table's target is the flow less an anchor, in units of the error to expect of that anchor.
"""

from dataclasses import dataclass

import numpy as np

from trafficlib.flow.inputs.clock import CLOCK_INPUTS
from trafficlib.flow.inputs.features import Inputs, Named
from trafficlib.flow.inputs.references import REFERENCES
from trafficlib.flow.schema import HORIZONS, STEP_MIN
from trafficlib.layers import feed_forward, relu

TARGET = "target"
MAX_TARGET = 4  # a detector that comes back to life must not swamp the rest
AVERAGED = 3  # the first references are averages, and so deserve more weight than single days
PRIOR = np.where(np.arange(len(REFERENCES)) < AVERAGED, 1, 0.15).astype(np.float32)[:, None, None]
# These change how far other inputs count, which a linear model cannot see, so pruning spares them.
CONDITIONS = ("horizon", "level", "roughness", "trust", "weekly_miss_1h", "typical_miss_1h")
# Parts of the names of inputs that the anchor has used already. H2O is slow on a wide table.
LEFT_OUT = (
    "miss",
    "jitter",
    "week_",
    "last_day",
    "smoothed",
    "_stations_5min",
    "_stations_10min",
    "30_to",
)


@dataclass(frozen=True)
class Table:
    """Arrays that broadcast to (horizon, moment, station)."""

    columns: Named
    anchor: np.ndarray
    trust: np.ndarray  # near 1 for a live detector, and near 0 where PeMS repeats an earlier week
    unit: np.ndarray


def table_of(inputs: Inputs) -> Table:
    horizon = np.arange(1, HORIZONS + 1, dtype=np.float32)[:, None, None]
    # Each reference, moved by how far the flow ran above it lately, less so further ahead.
    offset = 0.5 * inputs.surplus[:, -3:].mean(axis=1) + 0.5 * inputs.surplus.mean(axis=1)
    guesses = inputs.relative + offset[:, None] * (0.85 - 0.025 * horizon)
    weights = PRIOR * ((inputs.miss.min(axis=0) + 0.05) / (inputs.miss + 0.05)) ** 3
    weights /= weights.sum(axis=0)
    anchor = (weights[:, None] * guesses).sum(axis=0)
    best = inputs.miss.min(axis=0) + 0.05
    trust = best / (best + 1)
    flows = (
        {"level_less_anchor": -anchor, "last_value_less_anchor": inputs.recent[-1] - anchor}
        | {f"{name}_less_anchor": guesses[at] - anchor for at, name in enumerate(REFERENCES[:5])}
        | {
            f"surplus_{STEP_MIN * back}min_ago": (weights * inputs.surplus[:, -1 - back]).sum(0)
            for back in range(4)
        }
        | {"last_hour_less_level": inputs.recent.mean(axis=0)}
    )
    shared = inputs.own | inputs.nearby | inputs.details
    clock = dict(zip(CLOCK_INPUTS, inputs.clock[..., None], strict=True))
    columns = (
        {"horizon": np.log(horizon), "trust": trust}
        | {name: np.arcsinh(values) for name, values in flows.items()}
        | {
            name: values
            for name, values in shared.items()
            if name in CONDITIONS or not any(part in name for part in LEFT_OUT)
        }
        | {name: clock[name] for name in clock if name.endswith(("_1_a_day", "_2_a_day"))}
        | {"day_off": clock["saturday"] + clock["sunday"]}
    )
    return Table(columns, inputs.level + inputs.scale * anchor, trust, inputs.scale * trust)


@dataclass(frozen=True)
class Dense:
    """A network exported from H2O. A linear model is one with no hidden layer."""

    inputs: list[str]
    activation: str  # "Rectifier" or "Tanh"
    weights: dict[str, np.ndarray]  # matrix_0, bias_0, matrix_1, ...

    def apply(self, columns: Named) -> np.ndarray:
        """The target, for columns that broadcast together."""
        chosen = np.broadcast_arrays(*(columns[name] for name in self.inputs))
        shape = chosen[0].shape
        values = np.stack(chosen, dtype=np.float32).reshape(len(self.inputs), -1).T
        layers = (
            (self.weights[f"matrix_{at}"], self.weights[f"bias_{at}"])
            for at in range(len(self.weights) // 2)
        )
        activation = np.tanh if self.activation == "Tanh" else relu
        return feed_forward(layers, values, activation).reshape(shape)

    def forecast(self, table: Table) -> np.ndarray:
        scaled = np.broadcast_to(self.apply(table.columns), table.anchor.shape)
        return table.anchor + table.unit * scaled
