"""Joins an extract's segments into roads, links and legal turns."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from trafficlib.arrays import starts_of
from trafficlib.route.network.osm import Extract, Street
from trafficlib.route.network.restrictions import Link, forbidden_sequences, legal_turns
from trafficlib.route.network.roads import Roads, projection


class Side(NamedTuple):
    """A segment, as seen from one of its two nodes."""

    leaves: bool
    arrives: bool
    street: Street


Sides = dict[int, dict[int, Side]]  # by node, then by the node at the other end


def build_roads(extract: Extract) -> Roads:
    sides = _sides(extract)
    roads = list(_walk_roads(sides, _vertices(sides, extract)))
    links = list(_links(roads, sides))
    original, turns = legal_turns(links, forbidden_sequences(links, extract))
    order = sorted(range(len(original)), key=lambda copy: links[original[copy]].tail)
    number = np.argsort(order).astype(np.int32)
    ordered = [links[original[copy]] for copy in order]

    vertex_id = np.unique([[nodes[0], nodes[-1]] for nodes in roads])
    streets = [_main_street(nodes, sides) for nodes in roads]
    labels = [street.name for street in streets] + [place[0] for place in extract.places]
    names = {name: index for index, name in enumerate(sorted(set(filter(None, labels))))}
    name_of = np.array([names[label] if label else -1 for label in labels], np.int32)
    centre = _centre(np.array([extract.positions[node] for node in vertex_id]))

    numbers = number.tolist()

    def renumbered(copies: list[int]) -> list[int]:
        return [numbers[copy] for copy in copies]

    def metres(points: list[tuple[float, float]]) -> np.ndarray:
        lon, lat = np.reshape(points, (-1, 2)).T
        return np.column_stack(projection(*centre)(lon.tolist(), lat.tolist()))

    return Roads(
        centre=centre,
        vertex_id=vertex_id,
        vertex_xy=metres([extract.positions[node] for node in vertex_id]),
        is_junction=np.array([len(sides[node]) >= 3 for node in vertex_id]),
        road_first_point=starts_of(np.array([len(nodes) for nodes in roads])),
        point_xy=metres([extract.positions[node] for node in chain(*roads)]),
        road_class=np.array([street.road_class for street in streets], np.int8),
        road_speed_mps=np.array([street.speed_mps for street in streets]),
        road_name=name_of[: len(roads)],
        link_road=np.array([link.road for link in ordered], np.int32),
        link_forward=np.array([link.forward for link in ordered]),
        link_tail=np.searchsorted(vertex_id, [link.tail for link in ordered]).astype(np.int32),
        link_head=np.searchsorted(vertex_id, [link.head for link in ordered]).astype(np.int32),
        link_original=number[np.array(original)[order]],
        link_first_turn=starts_of(np.array([len(turns[copy]) for copy in order])),
        turn_to=np.array(
            [link for copy in order for link in sorted(renumbered(turns[copy]))], np.int32
        ),
        place_xy=metres([place[1:] for place in extract.places]),
        place_name=name_of[len(roads) :],
        name_bytes=np.frombuffer(
            "\n".join(name.replace("\n", " ") for name in names).encode(), np.uint8
        ),
    )


def _sides(extract: Extract) -> Sides:
    """Ways that overlap count as one street, open in each direction that any of them allows."""
    sides: Sides = defaultdict(dict)
    for first, second, street in extract.segments:
        leaves, arrives = street.forward, street.backward
        if known := sides[first].get(second):
            leaves, arrives = leaves or known.leaves, arrives or known.arrives
        sides[first][second] = Side(leaves, arrives, street)
        sides[second][first] = Side(arrives, leaves, street)
    return sides


def _vertices(sides: Sides, extract: Extract) -> set[int]:
    """The nodes at which a road must end."""
    restricted = {way for restriction in extract.restrictions for way in restriction.ways}
    ends = {node for way in restricted for node in extract.way_ends.get(way, ())}
    ends |= {rule.via_node for rule in extract.restrictions if rule.via_node is not None}
    vertices = (ends | extract.barriers) & sides.keys()
    for node, around in sides.items():
        if len(around) != 2:
            vertices.add(node)
            continue
        one, other = around.values()
        if (one.leaves, one.arrives) != (other.arrives, other.leaves):
            vertices.add(node)
    return vertices


def _walk_roads(sides: Sides, vertices: set[int]) -> Iterator[list[int]]:
    """Each road's nodes. A ring that touches no other street leads nowhere, and is left out."""
    walked = set()
    for start in sorted(vertices):
        for second in sides[start]:
            if (start, second) in walked:
                continue
            nodes = [start, second]
            while nodes[-1] not in vertices:
                one, other = sides[nodes[-1]]
                nodes.append(other if one == nodes[-2] else one)
            walked.add((nodes[-1], nodes[-2]))
            yield nodes


def _links(roads: list[list[int]], sides: Sides) -> Iterator[Link]:
    for road, nodes in enumerate(roads):
        first, last = sides[nodes[0]][nodes[1]], sides[nodes[-1]][nodes[-2]]
        if first.leaves:
            yield Link(road, True, nodes[0], nodes[-1], first.street.id, last.street.id)
        if first.arrives:
            yield Link(road, False, nodes[-1], nodes[0], last.street.id, first.street.id)


def _main_street(nodes: list[int], sides: Sides) -> Street:
    first, second = list(pairwise(nodes))[len(nodes) // 2 - 1]
    return sides[first][second].street


def _centre(lon_lat: np.ndarray) -> np.ndarray:
    """Longitudes are averaged on the circle, for maps that straddle the date line."""
    lon = np.angle(np.exp(1j * np.radians(lon_lat[:, 0])).mean(), deg=True)
    return np.round([lon, lon_lat[:, 1].mean()], 3)
