"""Forecasts as the table that users get."""

import numpy as np
import pyarrow as pa

from trafficlib.flow.inputs.features import Inputs
from trafficlib.flow.inputs.references import LAST_WEEK, WEEKLY
from trafficlib.flow.inputs.scene import NEVER
from trafficlib.flow.models.stored import Group
from trafficlib.flow.schema import HORIZONS, HOUR, STEP_MIN, times_of

STALE = "stale"
BASES = (STALE, "gap", "new station", "short history", "full")
NOTHING_KNOWN = "no healthy flow within the history that the model reads"


def forecast_table(
    group: Group,
    moments: np.ndarray,
    inputs: Inputs,
    chosen: np.ndarray,
    columns: dict[str, np.ndarray],
) -> pa.Table:
    """Twelve rows for each `chosen` (moment, station), from (horizon, moment, station) columns."""
    station, moment = (each.repeat(HORIZONS) for each in np.nonzero(chosen.T))
    horizon = np.tile(np.arange(HORIZONS), chosen.sum())
    age = inputs.age[moment, station]
    keys = {
        "station": pa.array(group.stations).take(station),
        "issued_at": times_of(moments[moment]),
        "horizon_min": ((horizon + 1) * STEP_MIN).astype(np.int16),
        "time": times_of(moments[moment] + horizon + 1),
    }
    values = {name: _column(each[horizon, moment, station]) for name, each in columns.items()}
    marks = {
        "basis": pa.array(BASES).take(_basis(group, inputs)[moment, station]),
        "data_age_min": pa.array(age.astype(np.int64) * STEP_MIN, mask=age == NEVER),
    }
    return pa.table(keys | values | marks)


def _column(values: np.ndarray) -> pa.Array:
    exact = values if values.dtype == bool else values.astype(float).round(3)
    return pa.array(exact, from_pandas=True)


def _basis(group: Group, inputs: Inputs) -> np.ndarray:
    """The first of `BASES` that applies."""
    is_new = np.full(inputs.age.shape, group.number is None)
    no_week = ~inputs.found[WEEKLY] & ~inputs.found[LAST_WEEK]
    return np.argmax([inputs.age >= HOUR, inputs.age > 0, is_new, no_week, inputs.age == 0], axis=0)
