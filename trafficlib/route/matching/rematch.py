"""Keeps the lake's matched trips in step with its clean fixes and its map."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.files.find import find_sources
from trafficlib.route.clean import DAY_S, ORDER, trip_starts
from trafficlib.route.matching.lattice import OFF_MAP
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.matching.misfit import refuse_elsewhere, refuse_shifted
from trafficlib.route.matching.stored import (
    ROADS,
    TRIPS,
    stored_matcher,
    stored_roads,
    stored_trips,
)
from trafficlib.route.matching.trips import Trips, join_trips, match_trips, trips_from_fixes
from trafficlib.route.network.build import build_roads
from trafficlib.route.network.osm import read_osm
from trafficlib.route.network.roads import Roads
from trafficlib.route.week import zone_at
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Draft, Part
from trafficlib.task import ReadOptions

SAMPLE_FIXES = 2000


@dataclass(frozen=True)
class Rematched:
    day: int
    part: Part
    account: Counter[str]
    some_xy: np.ndarray  # of the fixes that were matched anew


def update_trips(run: Run, draft: Draft, days: list[int], options: ReadOptions) -> list[str]:
    if options.roads:
        with run.stage("Reading the map"):
            _store_map(draft, options.roads)
    roads, settings, facts = stored_roads(draft), options.settings.route, draft.catalog.facts
    facts["zone"] = settings.zone or facts.get("zone") or zone_at(*roads.centre[:, None])
    basis = {"map": draft.catalog.blobs[ROADS], "gps_noise_m": str(float(settings.gps_noise_m))}
    reuse = basis.items() <= facts.items()
    facts |= basis | {"centre": json.dumps(roads.centre.tolist())}
    days = days if reuse else sorted({*draft.parts(), *draft.parts(TRIPS)})
    tasks = min(len(days), 4 * run.slots)
    work = partial(
        _rematch_days, draft, settings.trip_gap_s, reuse, SAMPLE_FIXES // len(days or [0])
    )
    groups = run.map(work, [days[at::tasks] for at in range(tasks)], "Matching trips to the map")
    results = [result for group in groups for result in group]
    account = sum((result.account for result in results), Counter[str]())
    if account["fixes"]:
        some_xy = np.vstack([result.some_xy for result in results])
        refuse_elsewhere(roads, some_xy)
        refuse_shifted(stored_matcher(draft), some_xy)
    for result in results:
        draft.put(TRIPS, result.day, result.part)
    return _describe(account)


def _store_map(draft: Draft, path: str) -> None:
    sources = find_sources([path])
    if len(sources) > 1:
        raise InputError(f"--roads takes one OpenStreetMap file, but {path} holds {len(sources)}.")
    roads = build_roads(read_osm(sources[0].load().getvalue(), sources[0].name))
    if ROADS in draft.catalog.blobs and not _overlap(stored_roads(draft), roads):
        raise InputError(
            f"{path} maps another place than this home's map does. A home has one map: "
            "use another --home for another city."
        )
    draft.put_blob(ROADS, roads.to_bytes())


def _overlap(old: Roads, new: Roads) -> bool:
    """Does most of one map lie within the bounds of the other?"""

    def share_inside(inner: Roads, outer: Roads) -> float:
        xy = outer.to_metres(*inner.to_degrees(inner.vertex_xy).T)
        low, high = outer.point_xy.min(axis=0) - 100, outer.point_xy.max(axis=0) + 100
        return ((low <= xy) & (xy <= high)).all(axis=1).mean()

    return max(share_inside(old, new), share_inside(new, old)) > 0.3


def _rematch_days(
    draft: Draft, gap_s: float, reuse: bool, sample: int, days: list[int]
) -> list[Rematched]:
    matcher, results = stored_matcher(draft), []
    for day in days:
        trips = _trips_begun_on(draft, day, matcher.roads, gap_s)
        old = stored_trips(draft, [day] if reuse else [])
        new = match_trips(trips.take(~np.isin(trips.fingerprint, old.fingerprint)), matcher)
        table = join_trips([old.take(np.isin(old.fingerprint, trips.fingerprint)), new]).table
        order = [(name, "ascending") for name in ("start_s", "taxi_id", "trip_id")]
        some_xy = np.random.default_rng(0).permutation(new.tracks.xy)[: sample + 1]
        part = draft.write(TRIPS, day, table.sort_by(order))
        results.append(Rematched(day, part, _account(new), some_xy))
    return results


def _trips_begun_on(draft: Draft, day: int, roads: Roads, gap_s: float) -> Trips:
    own = draft.read(shards=[day])
    if own is None:
        return stored_trips(draft, [])
    same_trips = pc.field("trip_id").isin(own["trip_id"].unique())
    around = draft.read(shards=[day - 1, day + 1], where=same_trips)
    fixes = own if around is None else pa.concat_tables([own, around]).sort_by(ORDER)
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
