"""Reads what a car needs from an OpenStreetMap file: ways, restrictions and named places."""

import re
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

import osmium
from osmium.osm import Node, Relation, TagList, Way

from trafficlib.errors import InputError
from trafficlib.route.network.roads import COLLECTOR, LOCAL, MAIN, MOTORWAY, SERVICE, Point

# The class of each drivable kind of highway, and its speed in km/h where none is posted.
HIGHWAYS = {
    "motorway": (MOTORWAY, 90),
    "motorway_link": (MAIN, 50),
    "trunk": (MAIN, 60),
    "trunk_link": (MAIN, 45),
    "primary": (MAIN, 45),
    "primary_link": (MAIN, 35),
    "secondary": (MAIN, 40),
    "secondary_link": (COLLECTOR, 35),
    "tertiary": (COLLECTOR, 35),
    "tertiary_link": (COLLECTOR, 30),
    "unclassified": (LOCAL, 30),
    "residential": (LOCAL, 27),
    "road": (LOCAL, 27),
    "living_street": (SERVICE, 15),
    "service": (SERVICE, 15),
}
NOT_STREETS = {"parking_aisle", "driveway", "drive-through", "emergency_access"}
VEHICLES = ("taxi", "psv", "motorcar", "motor_vehicle", "vehicle")  # most specific first
CLOSED = {"no", "private", "agricultural", "forestry", "emergency", "delivery"}
BLOCKING = {"bollard", "block", "jersey_barrier", "cycle_barrier", "planter", "bus_trap"}
PLACE_KEYS = (
    *("amenity", "shop", "tourism", "leisure", "office", "historic", "building"),
    *("public_transport", "place", "healthcare"),
)
# How a file starts, and osmium's name for that format.
SIGNATURES = {b"\x1f\x8b": "osm.gz", b"BZh": "osm.bz2"}


class Street(NamedTuple):
    id: int
    forward: bool
    backward: bool
    road_class: int
    speed_mps: float
    name: str | None


class Restriction(NamedTuple):
    only: bool  # "only this way", rather than "not this way"
    ways: list[int]  # from, any via ways, to
    via_node: int | None


@dataclass
class Extract:
    positions: dict[int, Point] = field(default_factory=dict)
    segments: list[tuple[int, int, Street]] = field(default_factory=list)  # node, node, its way
    way_ends: dict[int, tuple[int, int]] = field(default_factory=dict)
    restrictions: list[Restriction] = field(default_factory=list)
    barriers: set[int] = field(default_factory=set)
    places: list[tuple[str, float, float]] = field(default_factory=list)


def read_osm(data: bytes, name: str) -> Extract:
    """Parse PBF or XML, plain or compressed, whatever the file is called."""
    extract, kind = Extract(), _format_of(data)
    source = osmium.io.FileBuffer(data, kind)
    wanted = osmium.filter.KeyFilter("highway", "name", "barrier", "type")
    try:
        # osmium places a way's nodes only if they come first and have positive ids. PBF is written
        # so, but the XML of Overpass and of map editors is not.
        nodes = () if kind == "pbf" else osmium.FileProcessor(source, osmium.osm.NODE)
        known = {node.id: at for node in nodes if (at := _position(node, {}))}
        for item in osmium.FileProcessor(source).with_locations().with_filter(wanted):
            if isinstance(item, Way):
                _add_way(extract, item, known)
            elif isinstance(item, Node):
                _add_node(extract, item)
            elif isinstance(item, Relation):
                _add_restriction(extract, item)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(
            f"{name} is not a whole OpenStreetMap file ({error}). "
            "--roads takes .osm.pbf or .osm, plain or compressed."
        ) from None
    if not extract.segments:
        raise InputError(f"{name} holds no drivable road. Export ways together with their nodes.")
    return extract


def _position(node: Any, known: dict[int, Point]) -> Point | None:
    location = node.location
    if location.valid():
        return location.lon, location.lat
    return known.get(node.ref) if known else None


def _format_of(data: bytes) -> str:
    if b"OSMHeader" in data[:32]:
        return "pbf"
    return next((kind for start, kind in SIGNATURES.items() if data.startswith(start)), "osm")


def _add_node(extract: Extract, node: Node) -> None:
    if node.tags.get("barrier") in BLOCKING and _access(node.tags) in {None, *CLOSED}:
        extract.barriers.add(node.id)
    if _is_place(node.tags) and node.location.valid():
        extract.places.append((node.tags["name"], node.lon, node.lat))


def _add_way(extract: Extract, way: Way, known: dict[int, Point]) -> None:
    if "highway" not in way.tags and _is_place(way.tags):
        corners = [at for node in way.nodes if (at := _position(node, known))]
        if corners:
            lon, lat = map(median, zip(*corners, strict=True))
            extract.places.append((way.tags["name"], lon, lat))
    street = _street(way)
    if street is None or len(way.nodes) < 2:
        return
    extract.way_ends[way.id] = (way.nodes[0].ref, way.nodes[-1].ref)
    before = None
    for node in way.nodes:
        position, ref = _position(node, known), node.ref
        if position is None:  # an extract cuts the ways that leave its box
            before = None
            continue
        extract.positions[ref] = position
        if before is not None and before != ref:
            extract.segments.append((before, ref, street))
        before = ref


def _street(way: Way) -> Street | None:
    kind = way.tags.get("highway")
    if kind not in HIGHWAYS:
        return None
    tags = dict(way.tags)
    if tags.get("service") in NOT_STREETS or tags.get("area") == "yes" or _access(tags) in CLOSED:
        return None
    implied = kind == "motorway" or tags.get("junction") in ("roundabout", "circular")
    oneway = _most_specific(tags, "oneway:", "oneway") or ("yes" if implied else "no")
    if oneway == "reversible":  # which way it runs depends on the hour
        return None
    road_class, usual_kmh = HIGHWAYS[kind]
    return Street(
        way.id,
        forward=oneway not in ("-1", "reverse"),
        backward=oneway not in ("yes", "true", "1"),
        road_class=road_class,
        speed_mps=(_posted_kmh(tags.get("maxspeed", "")) or usual_kmh) / 3.6,
        name=tags.get("name") or tags.get("ref"),
    )


def _posted_kmh(text: str) -> float | None:
    posted = re.match(r"(\d{1,3})\s*(mph)?", text)
    return int(posted[1]) * (1.609344 if posted[2] else 1) if posted else None


def _add_restriction(extract: Extract, relation: Relation) -> None:
    rule = _most_specific(relation.tags, "restriction:", "restriction") or ""
    exempt = {vehicle.strip() for vehicle in (relation.tags.get("except") or "").split(";")}
    if not rule.startswith(("no_", "only_")) or exempt & set(VEHICLES):
        return
    members = [(member.role, member.type, member.ref) for member in relation.members]

    def refs(role: str, kind: str) -> list[int]:
        return [member[2] for member in members if member[:2] == (role, kind)]

    via_ways, via_node = refs("via", "w"), next(iter(refs("via", "n")), None)
    extract.restrictions += [
        Restriction(rule.startswith("only_"), [first, *via_ways, last], via_node)
        for first in refs("from", "w")
        for last in refs("to", "w")
    ]


def _is_place(tags: TagList) -> bool:
    return "name" in tags and any(key in tags for key in PLACE_KEYS)


def _access(tags: TagList | dict[str, str]) -> str | None:
    return _most_specific(tags, "", "access")


def _most_specific(tags: TagList | dict[str, str], prefix: str, general: str) -> str | None:
    """The value that binds a taxi."""
    for vehicle in VEHICLES:
        if prefix + vehicle in tags:
            return tags[prefix + vehicle]
    return tags.get(general)
