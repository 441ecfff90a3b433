"""Forecasts as tables: 50 rows for each vehicle."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.accel.frames import FRAME_S, HISTORY, HORIZON, HORIZONS_S, SHORTEST_HISTORY
from trafficlib.accel.inputs.encoder import Inputs
from trafficlib.accel.inputs.tracks import KEY, Tracks
from trafficlib.accel.inputs.windows import PIECE_WINDOWS, Windows
from trafficlib.accel.models.model import Forecast, Model
from trafficlib.accel.split import lot
from trafficlib.arrays import changes, pieces, rows_left

if TYPE_CHECKING:
    from trafficlib.store.lake import Lake

FORECAST_SHARDS = 16
# Ids that were text are stored as hashes, with the text in these columns.
NAMES = {"recording": "recording_name", "vehicle_id": "vehicle_name"}


@dataclass(frozen=True)
class AccelForecaster:
    model: Model
    name: str

    def predict(self, rows: pa.Table | None, lake: Lake, *, steps: int, top: int) -> pa.Table:
        """From the end of each vehicle in `rows`, or else in the lake's newest recording."""
        if rows is None:
            lake.require_data()
            rows = lake.read(shards=lake.shards()[-1:])
        left = rows_left(changes(rows["recording"].to_numpy(), rows["vehicle_id"].to_numpy()))
        tracks = Tracks.of(rows, keep=left < HISTORY)
        windows = Windows.at(tracks, np.flatnonzero(left[left < HISTORY] == 0))
        vehicles = identities(rows.filter(left == 0), named_ids(rows))
        ready = windows.lengths >= SHORTEST_HISTORY
        groups = (np.flatnonzero(ready)[piece] for piece in pieces(ready.sum(), PIECE_WINDOWS))
        tables = [self._forecast(windows[group], vehicles.take(group)) for group in groups]
        tables.append(_refusals(vehicles.filter(~ready), windows.lengths[~ready]))
        return pa.concat_tables(tables, promote_options="default")

    def shard_of(self, rows: pa.Table) -> pa.Array:
        """Hundreds of short recordings would otherwise be hundreds of tasks."""
        recording = rows["recording"].to_numpy()
        return pa.array((FORECAST_SHARDS * lot(recording, recording)).astype(int))

    def _forecast(self, windows: Windows, vehicles: pa.Table) -> pa.Table:
        inputs = self.model.encoder.encode(windows)
        return forecast_table(self.model, vehicles, inputs, self.model.forecast(self.name, inputs))


def named_ids(rows: pa.Table) -> set[str]:
    return {column for column, name in NAMES.items() if rows[name].null_count < len(rows)}


def identities(rows: pa.Table, named: set[str]) -> pa.Table:
    """Site, recording, vehicle and frame, with the `named` ids as the user wrote them."""
    ids = {name: pc.coalesce(rows[NAMES[name]], rows[name].cast(pa.string())) for name in named}
    return pa.table({name: rows[name] for name in ("site", *KEY)} | ids)


def forecast_table(
    model: Model, vehicles: pa.Table, inputs: Inputs, forecast: Forecast
) -> pa.Table:
    """`vehicles` has the `identities` of each window."""
    speed_mps, distance_m = travel(inputs.windows.now("speed_mps"), forecast.accel)
    cluster = inputs.clusters.argmax(1).repeat(HORIZON)
    repeated = vehicles.take(np.arange(len(vehicles)).repeat(HORIZON))
    columns = {
        "horizon_s": np.tile(HORIZONS_S, len(vehicles)),
        "accel_mps2": forecast.accel.ravel(),
        "lower": forecast.lower.ravel(),
        "upper": forecast.upper.ravel(),
        "cluster": cluster + 1,
        "speed_mps": speed_mps.ravel(),
        "distance_m": distance_m.ravel(),
        "cluster_description": pa.array(model.encoder.mixture.descriptions()).take(cluster),
    }
    return pa.table({name: repeated[name] for name in vehicles.column_names} | columns)


def travel(speed_mps: np.ndarray, accel_mps2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The speed and distance at each frame of the horizon. A stopped car does not reverse."""
    unbounded = speed_mps[:, None] + FRAME_S * accel_mps2.cumsum(1)
    # Whatever braking would have taken it below zero so far did not happen.
    speeds = unbounded - np.minimum.accumulate(unbounded, axis=1).clip(max=0)
    before = np.column_stack([speed_mps, speeds[:, :-1]])
    return speeds, FRAME_S * ((before + speeds) / 2).cumsum(1)


def _refusals(vehicles: pa.Table, frames: np.ndarray) -> pa.Table:
    reasons = [
        f"its last unbroken track has {seen * FRAME_S:.1f} s of history, and a forecast needs 2 s"
        for seen in frames
    ]
    return vehicles.append_column("reason", pa.array(reasons, pa.string()))
