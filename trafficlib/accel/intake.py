"""How vehicle tracks enter the lake. A shard is a recording, so it holds each vehicle's leader."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from trafficlib.accel.frames import SHORTEST_HISTORY
from trafficlib.accel.reading import plausibility
from trafficlib.accel.reading.clean import clean_tracks
from trafficlib.accel.reading.formats import FORMATS
from trafficlib.arrays import TIME, changes, rows_left
from trafficlib.task import Intake, Rows

if TYPE_CHECKING:
    from trafficlib.config import Settings
    from trafficlib.store.lake import Lake

COMPARED_SHARDS = 4  # of the stored ones, the newest
COMPARED_ROWS = 200_000  # of each


class AccelIntake(Intake):
    name = "accel"
    formats = FORMATS
    key = ("recording", "vehicle_id", "frame")
    guessed = ("recording", "Give each run its own value in a `recording` column")
    schema = pa.schema(
        {
            "site": pa.string(),
            "recording": pa.int64(),
            "vehicle_id": pa.int64(),
            "frame": pa.int64(),
            "time": TIME,
            "speed_mps": pa.float64(),
            "accel_mps2": pa.float64(),
            "spacing_m": pa.float64(),
            "along_m": pa.float64(),
            "across_m": pa.float64(),
            "lane": pa.int32(),
            "leader_id": pa.int64(),
            "interpolated": pa.bool_(),
            "recording_name": pa.string(),
            "vehicle_name": pa.string(),
            "guessed": pa.bool_(),
        }
    )

    def shard_of(self, rows: pa.Table) -> pa.Array:
        return rows["recording"].combine_chunks()

    def clean(self, rows: pa.Table, settings: Settings) -> Rows:
        return Rows(clean_tracks(rows))

    def notes(self, clean: pa.Table) -> dict[str, int]:
        recording, vehicle_id, track = (clean[n].to_numpy() for n in (*self.key[:2], "track"))
        new_vehicle, new_track = (
            changes(recording, vehicle_id),
            changes(recording, vehicle_id, track),
        )
        led = clean["leader_id"].is_valid().to_numpy()
        too_short = rows_left(new_track)[new_track] + 1 < SHORTEST_HISTORY
        counts = {
            "recordings": changes(recording),
            "vehicles": new_vehicle,
            "vehicles with leader ids": changes(new_vehicle.cumsum()[led]),
            "frames filled by interpolation": clean["interpolated"].to_numpy(),
            "gaps of 1 s or more, which split a track": new_track & ~new_vehicle,
            "tracks under 2 s, too short to forecast from": too_short,
            "frames with no spacing": clean["spacing_m"].is_null().to_numpy(),
        }
        return {what: int(marked.sum()) for what, marked in counts.items()}

    def implausible(self, before: Lake, after: Lake, shards: list[int]) -> list[str]:
        columns = plausibility.COLUMNS
        newest = (
            before.read(shards=[n], columns=columns) for n in before.shards()[-COMPARED_SHARDS:]
        )
        stored = pa.concat_tables(rows[:COMPARED_ROWS] for rows in newest)
        doubts = []
        for shard in shards:
            new = after.read(shards=[shard], columns=columns)
            if shard in before.parts():
                old = before.read(shards=[shard], columns=columns)
                new = new.join(old, columns, join_type="left anti")
                new = new.sort_by([(name, "ascending") for name in self.key])
            found = plausibility.doubts(stored, new)
            doubts += [f"In recording {shard}, {doubt}" for doubt in found]
        return doubts[:5]

    def zone(self, settings: Settings, lake: Lake, rows: pa.Table | None = None) -> str:
        return settings.accel.zone


INTAKE = AccelIntake()
