"""How detector files become the clean flow table."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.config import Settings
from trafficlib.files.find import Source, find_sources
from trafficlib.files.recognise import recognise
from trafficlib.flow.grids import update_grids
from trafficlib.flow.reading.arrays import is_array, read_array
from trafficlib.flow.reading.formats import FORMATS, LINKS
from trafficlib.flow.reading.plausibility import doubts
from trafficlib.flow.schema import CLEAN, DAY, steps_of
from trafficlib.task import Intake, ReadOptions, Rows

if TYPE_CHECKING:
    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Draft, Lake


class FlowIntake(Intake):
    name = "flow"
    formats = FORMATS
    schema = CLEAN.append(pa.field("guessed", pa.bool_()))
    key = ("station", "time")
    side_keys = {"stations": ("station",), "links": ("station", "downstream")}
    guessed = ("station", "Give each detector's files their own --station")

    def read_binary(self, source: Source, options: ReadOptions) -> Iterator[Rows] | None:
        return read_array(source, options) if is_array(source) else None

    def shard_of(self, rows: pa.Table) -> pa.Array:
        """The day in UTC, so that a night's new file touches only the newest shards."""
        return pa.array(steps_of(rows["time"]) // DAY)

    def clean(self, rows: pa.Table, settings: Settings) -> Rows:
        """Each row was checked as it was read. Health needs history, so it is judged later."""
        return Rows(rows)

    def traits(self, rows: pa.Table) -> dict[str, str]:
        lanes = pc.mode(rows["lanes"])
        if not len(lanes) or not pc.any(rows["guessed"]).as_py():
            return {}
        return {rows["station"][0].as_py(): f"a lane count of {lanes[0]['mode'].as_py():g}"}

    def notes(self, clean: pa.Table) -> dict[str, int]:
        observed = clean["observed_share"]
        partly = pc.and_(pc.greater(observed, 0), pc.less(observed, 1))
        return {
            "rows in which nothing was measured (0% observed), kept with that flag": pc.sum(
                pc.equal(observed, 0)
            ).as_py()
            or 0,
            "rows partly imputed": pc.sum(partly).as_py() or 0,
            "rows with no flow": clean["flow_veh"].null_count,
        }

    def derive(
        self, run: "Run", draft: "Draft", shards: list[int], options: ReadOptions
    ) -> list[str]:
        update_grids(run, draft, shards)
        if not options.links:
            return []
        links = sorted(set(_read_links(options.links, options)))
        draft.put_blob("links", json.dumps(links).encode())
        return [f"links between stations: {len(links):,}"]

    def implausible(self, before: "Lake", after: "Lake", shards: list[int]) -> list[str]:
        return doubts(before, after, shards)

    def zone(self, settings: Settings, lake: "Lake", rows: pa.Table | None = None) -> str:
        return settings.flow.zone


def _read_links(path: str, options: ReadOptions) -> Iterator[tuple[str, str]]:
    for source in find_sources([path]):
        sheets = recognise(source, [LINKS], options.settings.flow)
        if not sheets:
            raise source.error("is not a table of links. It needs the columns from and to.")
        for rows in LINKS.read(sheets[0], options):
            if rows.aside:
                first = rows.aside.to_pylist()[0]
                raise source.error(f"cannot be read at line {first['line']}: {first['reason']}.")
            yield from ((row["station"], row["downstream"]) for row in rows.kept.to_pylist())


INTAKE = FlowIntake()
