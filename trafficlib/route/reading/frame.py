"""A short cut for a service that asks about one trip at a time, in a tidy pandas frame."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trafficlib.route.reading.clean import COLUMNS

PLAIN_ID = re.compile(r"\w[\w@-]*")


def tidy_trip(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table | None:
    """The rows that reading and merging would give, if they would have nothing to put right."""
    names = set(frame.columns)
    if len(names) < frame.shape[1] or not {"time", "lon", "lat"} <= names <= set(COLUMNS):
        return None
    ids = {name: _one_id(frame[name]) for name in names & {"trip_id", "taxi_id"}}
    time, lon, lat = frame["time"], frame["lon"].to_numpy(), frame["lat"].to_numpy()
    fare = frame["occupied"].to_numpy() if "occupied" in names else None
    is_typed = isinstance(time.dtype, pd.DatetimeTZDtype) and lon.dtype == lat.dtype == float
    if not (is_typed and ids and all(ids.values()) and (fare is None or fare.dtype == bool)):
        return None
    time_us = time.to_numpy("datetime64[us]")
    steps_s = np.diff(time_us) / np.timedelta64(1, "s")
    in_order = len(steps_s) and ((steps_s > 0) & (steps_s < 3600)).all()
    if not (in_order and (np.abs(lon) <= 180).all() and (np.abs(lat) <= 90).all()):
        return None
    count = len(frame)
    given: dict[str, Any] = {name: [text] * count for name, text in ids.items()}
    given |= {"time": time_us, "lon": lon, "lat": lat} | (
        {} if fare is None else {"occupied": fare}
    )
    columns = {
        field.name: pa.array(given.get(field.name, [None] * count), field.type) for field in schema
    }
    return pa.table(
        columns | {"source": np.zeros(count, np.int32), "line": np.arange(1, count + 1)}
    )


def _one_id(column: pd.Series) -> str | None:
    values = set(column.tolist()) if column.dtype.kind in "iO" else set()
    if len(values) == 1 and isinstance(value := values.pop(), str | int):
        return str(value) if PLAIN_ID.fullmatch(str(value)) else None
    return None
