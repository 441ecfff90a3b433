"""Keeps the lake's matched trips in step with its clean fixes and its map."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.files.find import find_sources
from trafficlib.route.matching.lattice import OFF_MAP
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.misfit import refuse_elsewhere, refuse_shifted
from trafficlib.route.matching.stored import (
    ROADS,
    TRIPS,
    require_map,
    stored_matcher,
    stored_roads,
    stored_trips,
)
from trafficlib.route.matching.trips import Trips, join_trips, match_trips, trips_from_fixes
from trafficlib.route.network.build import build_roads
from trafficlib.route.network.osm import read_osm
from trafficlib.route.network.roads import Roads
from trafficlib.route.reading.clean import ORDER, trip_starts
from trafficlib.route.week import zone_at
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Draft
from trafficlib.store.manifest import Part
from trafficlib.task import ReadOptions
from trafficlib.units import DAY_S

if TYPE_CHECKING:
    from pyspark import Broadcast

SAMPLE_FIXES = 2000
GROUP_TRIPS = 4096  # in a row group, so that reading an hour of a large fleet skips the rest


@dataclass(frozen=True)
class Rematched:
    day: int
    part: Part
    account: Counter[str]
    some_xy: np.ndarray  # of the fixes that were matched anew


def update_trips(run: Run, draft: Draft, days: list[int], options: ReadOptions) -> list[str]:
    settings, facts = options.settings.route, draft.catalog.facts
    if options.roads:
        _store_map(run, draft, options.roads)
    require_map(draft)
    centre_lon_lat = np.array(json.loads(facts["centre"]))[:, None]
    facts["zone"] = settings.zone or facts.get("zone") or zone_at(*centre_lon_lat)
    basis = {"map": draft.catalog.blobs[ROADS], "gps_noise_m": str(float(settings.gps_noise_m))}
    reuse = basis.items() <= facts.items()
    facts |= basis
    days = days if reuse else sorted({*draft.parts(), *draft.parts(TRIPS)})
    work = partial(_rematch, draft, settings.trip_gap_s, reuse, SAMPLE_FIXES // len(days or [0]))
    results = run.map_many(work, days, "Matching trips to the map")
    account = sum((result.account for result in results), Counter[str]())
    if account["fixes"]:
        some_xy = np.vstack([result.some_xy for result in results])
        run.call(partial(_refuse_misfit, draft, some_xy), "Checking that the GPS fits the map")
    for result in results:
        draft.put(TRIPS, result.day, result.part)
    return _describe(account)


def _store_map(run: Run, draft: Draft, path: str) -> None:
    [source, *more] = find_sources([path])
    if more:
        raise InputError(f"--roads takes one OpenStreetMap file, but {path} holds {1 + len(more)}.")
    with run.sharing(source.load().getvalue()) as osm:
        content, centre = run.call(partial(_read_map, draft, osm, source.name), "Reading the map")
    draft.put_blob(ROADS, content)
    draft.catalog.facts["centre"] = json.dumps(centre)


def _read_map(draft: Draft, osm: "Broadcast[bytes]", name: str) -> tuple[bytes, list[float]]:
    """The roads as they are stored, and their centre."""
    roads = build_roads(read_osm(osm.value, name))
    if ROADS in draft.catalog.blobs and not _overlap(stored_roads(draft), roads):
        raise InputError(
            f"{name} maps another place than this home's map does. A home has one map: "
            "use another --home for another city."
        )
    return roads.to_bytes(), roads.centre.tolist()


def _refuse_misfit(draft: Draft, some_xy: np.ndarray) -> None:
    matcher = stored_matcher(draft)
    refuse_elsewhere(matcher.roads, some_xy)
    refuse_shifted(matcher, some_xy)


def _overlap(old: Roads, new: Roads) -> bool:
    """Does most of one map lie within the bounds of the other?"""

    def share_inside(inner: Roads, outer: Roads) -> float:
        xy = outer.to_metres(*inner.to_degrees(inner.vertex_xy).T)
        low, high = outer.point_xy.min(axis=0) - 100, outer.point_xy.max(axis=0) + 100
        return ((low <= xy) & (xy <= high)).all(axis=1).mean()

    return max(share_inside(old, new), share_inside(new, old)) > 0.3


def _rematch(draft: Draft, gap_s: float, reuse: bool, sample: int, day: int) -> Rematched:
    matcher = stored_matcher(draft)
    trips = _trips_begun_on(draft, day, matcher.roads, gap_s)
    old = stored_trips(draft, [day] if reuse else [])
    new = match_trips(trips.take(~np.isin(trips.fingerprint, old.fingerprint)), matcher)
    table = join_trips([old.take(np.isin(old.fingerprint, trips.fingerprint)), new]).table
    table = table.sort_by([(name, "ascending") for name in ("start_s", "taxi_id", "trip_id")])
    part = draft.write(TRIPS, day, table, row_group_size=GROUP_TRIPS)
    some_xy = np.random.default_rng(0).permutation(new.tracks.xy)[: sample + 1].copy()
    return Rematched(day, part, _account(new), some_xy)


def _trips_begun_on(draft: Draft, day: int, roads: Roads, gap_s: float) -> Trips:
    if day not in draft.parts():
        return stored_trips(draft, [])
    fixes = draft.read(shards=[day])
    if beside := sorted(draft.parts().keys() & {day - 1, day + 1}):
        same_trips = pc.field("trip_id").isin(fixes["trip_id"].unique())
        around = draft.read(shards=beside, where=same_trips)
        fixes = pa.concat_tables([fixes, around]).sort_by(ORDER)
    trips = trips_from_fixes(fixes, roads, trip_starts(fixes, gap_s))
    return trips.take(trips.start_s // DAY_S == day)


def _account(trips: Trips) -> Counter[str]:
    pieces = np.bincount(trips.link_trip[trips.links == BREAK], minlength=len(trips))
    off_map = trips.flat("fix_outcome") == OFF_MAP
    counts = {
        "whole": trips.is_whole,
        "in parts": ~trips.is_whole & (pieces > 0),
        "unmatched": pieces == 0,
        "off the map": off_map,
        "unreachable": (trips.fix_step < 0) & ~off_map,
    }
    return Counter(
        {name: int(flags.sum()) for name, flags in counts.items()} | {"fixes": len(off_map)}
    )


def _describe(account: Counter[str]) -> list[str]:
    if not account["fixes"]:
        return []
    notes = [
        f"{account['whole']:,} trips matched the map whole, {account['in parts']:,} in parts and "
        f"{account['unmatched']:,} not at all",
        f"Of {account['fixes']:,} fixes, {account['off the map']:,} are near no road of the map "
        f"and {account['unreachable']:,} could not be reached by a legal route",
    ]
    if 2 * account["off the map"] > account["fixes"]:
        notes.append("Most of the GPS lies off the map: ingest a larger one with --roads")
    return notes
