"""How files of taxi GPS become clean fixes, and those become matched trips."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import TIME
from trafficlib.route.reading.clean import (
    COLUMNS,
    LONGEST_OVERNIGHT_S,
    LONGEST_STRAY,
    clean_fixes,
    seconds,
)
from trafficlib.route.reading.formats import FORMATS
from trafficlib.route.reading.frame import tidy_trip
from trafficlib.route.week import zone_at
from trafficlib.task import Intake, ReadOptions, Rows
from trafficlib.units import DAY_S

if TYPE_CHECKING:
    from trafficlib.config import Settings
    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Draft, Lake


class RouteIntake(Intake):
    name = "route"
    formats = FORMATS
    schema = pa.schema(
        {
            "trip_id": pa.string(),
            "taxi_id": pa.string(),
            "occupied": pa.bool_(),
            "time": TIME,
            "lon": pa.float64(),
            "lat": pa.float64(),
            "guessed": pa.bool_(),
            "named_by_file": pa.bool_(),
        }
    )
    key = ("taxi_id", "trip_id", "time")
    guessed = ("taxi", "Give each taxi's file a name of its own")

    def shard_of(self, rows: pa.Table) -> pa.Array:
        """Days since 1970, in UTC."""
        return pa.array((seconds(rows) // DAY_S).astype(np.int64))

    def neighbours(self, shard: int) -> list[int]:
        return [shard - 1, shard + 1]

    def margin(self, shard: int, settings: Settings) -> pc.Expression:
        """Back to where a trip across midnight may begin, and the fixes that judge a stray."""
        judging_s = 4 * LONGEST_STRAY * settings.route.trip_gap_s
        since_s = shard * DAY_S - LONGEST_OVERNIGHT_S - judging_s
        since, until = (
            pa.scalar(round(1e6 * time_s), TIME)
            for time_s in (since_s, (shard + 1) * DAY_S + judging_s)
        )
        return (pc.field("time") >= since) & (pc.field("time") < until)

    def clean(self, rows: pa.Table, settings: Settings) -> Rows:
        return clean_fixes(rows, settings.route.trip_gap_s)

    def clean_frame(self, frame: pd.DataFrame, settings: Settings) -> pa.Table | None:
        rows = None if settings.route.columns else tidy_trip(frame, self.schema)
        return None if rows is None else self.clean(rows, settings).kept.select(COLUMNS)

    def notes(self, clean: pa.Table) -> dict[str, int]:
        return {"fixes of vacant taxis": pc.sum(pc.invert(clean["occupied"])).as_py() or 0}

    def derive(self, run: Run, draft: Draft, shards: list[int], options: ReadOptions) -> list[str]:
        from trafficlib.route.matching.rematch import update_trips

        return update_trips(run, draft, shards, options)

    def implausible(self, before: Lake, after: Lake, shards: list[int]) -> list[str]:
        from trafficlib.route.matching.plausibility import doubts

        return doubts(before, after, shards)

    def zone(self, settings: Settings, lake: Lake, rows: pa.Table | None = None) -> str:
        known = settings.route.zone or lake.catalog.facts.get("zone")
        if known or rows is None:
            return known or "UTC"
        return zone_at(rows["lon"].to_numpy(), rows["lat"].to_numpy())


INTAKE = RouteIntake()
