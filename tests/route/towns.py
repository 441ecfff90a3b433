"""Small maps and trips, laid out in metres so that a reader can check them by eye."""

from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyproj import Geod

from trafficlib.route.matching.matcher import BREAK, Matcher
from trafficlib.route.matching.trips import match_trips, trips_from_fixes
from trafficlib.route.network.build import build_roads
from trafficlib.route.network.osm import read_osm
from trafficlib.route.reading.clean import trip_starts

PORTO = (-8.6, 41.15)
MONDAY_NOON_S = datetime(2024, 3, 4, 12, tzinfo=UTC).timestamp()


def degrees(x, y, centre=PORTO):
    """By the geodesic, which the product does not use."""
    return Geod(ellps="WGS84").fwd(*centre, np.degrees(np.arctan2(x, y)), np.hypot(x, y))[:2]


def osm_xml(nodes, ways, restrictions=(), node_tags=None, centre=PORTO):
    """`ways` maps an id to (nodes, tags); a restriction is (from, via node or ways, to, tags)."""

    def tags(values):
        return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in values.items())

    lines = ['<?xml version="1.0"?><osm version="0.6">']
    for number, xy in sorted(nodes.items()):
        lon, lat = degrees(*xy, centre)
        described = tags((node_tags or {}).get(number, {}))
        lines.append(f'<node id="{number}" lon="{lon:.7f}" lat="{lat:.7f}">{described}</node>')
    for number, (refs, values) in sorted(ways.items()):
        members = "".join(f'<nd ref="{ref}"/>' for ref in refs)
        lines.append(
            f'<way id="{number}">{members}{tags({"highway": "residential"} | values)}</way>'
        )
    for number, (first, via, last, values) in enumerate(restrictions, 1):
        vias = [("node", via)] if isinstance(via, int) else [("way", way) for way in via]
        roles = [("way", first, "from"), *((*each, "via") for each in vias), ("way", last, "to")]
        members = "".join(f'<member type="{t}" ref="{r}" role="{role}"/>' for t, r, role in roles)
        described = tags({"type": "restriction"} | values)
        lines.append(f'<relation id="{number}">{members}{described}</relation>')
    return "\n".join([*lines, "</osm>"]).encode()


def town(*arguments, **options):
    return build_roads(read_osm(osm_xml(*arguments, **options), "town.osm"))


def grid(side=6, block_m=200, tags=None):
    """Node 23 is in column 2 and row 3, counted from 1. Way 2324 joins it to node 24."""
    places = range(1, side + 1)
    nodes = {10 * x + y: (block_m * x, block_m * y) for x in places for y in places}
    pairs = [(a, b) for a in nodes for b in (a + 1, a + 10) if b in nodes]
    return nodes, {100 * a + b: ([a, b], (tags or {}).get(100 * a + b, {})) for a, b in pairs}


def ends(roads, link):
    return int(roads.vertex_id[roads.link_tail[link]]), int(roads.vertex_id[roads.link_head[link]])


def links_along(roads, nodes):
    """The links that drive these vertices in turn, or None if that is not legal."""
    links, options = [], np.unique(roads.link_original)
    for pair in pairwise(nodes):
        link = next((link for link in options if ends(roads, link) == pair), None)
        if link is None:
            return None
        links.append(int(link))
        options = roads.turn_to[roads.link_first_turn[link] : roads.link_first_turn[link + 1]]
    return links


def drive(points, speed_mps=10, interval_s=5, start_s=MONDAY_NOON_S):
    """Rows of x, y and time, from a quarter along the first leg to three quarters of the last."""
    points = np.array(points, float)
    legs_m = np.hypot(*np.diff(points, axis=0).T)
    along_m = np.r_[0, np.cumsum(legs_m)]
    first_m, last_m = legs_m[0] / 4, along_m[-1] - legs_m[-1] / 4
    at_m = np.r_[np.arange(first_m, last_m - 1, speed_mps * interval_s), last_m]
    x, y = (np.interp(at_m, along_m, axis) for axis in points.T)
    return np.column_stack([x, y, start_s + (at_m - first_m) / speed_mps])


def clean_rows(tracks, taxis=None, centre=PORTO):
    trip = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    x, y, time_s = np.vstack(tracks).T
    lon, lat = np.transpose([degrees(*xy, centre) for xy in zip(x, y, strict=True)])
    return pa.table(
        {
            "trip_id": [f"trip {number:04}" for number in trip],
            "taxi_id": pa.array([taxis and taxis[number] for number in trip], pa.string()),
            "occupied": pa.nulls(len(trip), pa.bool_()),
            "time": pa.array((time_s * 1e6).astype(np.int64), pa.timestamp("us", "UTC")),
            "lon": lon,
            "lat": lat,
            "cut_from_trace": np.zeros(len(trip), bool),
        }
    )


def matched(roads, tracks, taxis=None, centre=PORTO):
    rows = clean_rows(tracks, taxis, centre)
    return match_trips(trips_from_fixes(rows, roads, trip_starts(rows, 300)), Matcher(roads, 12))


def pieces(roads, trips):
    """The vertices of each unbroken piece of the matched drives."""
    found = np.split(trips.links, np.flatnonzero(trips.links == BREAK) + 1)[:-1]
    return [
        [ends(roads, links[0])[0], *(ends(roads, link)[1] for link in links[:-1])]
        for links in found
    ]
