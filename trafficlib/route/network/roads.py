"""The road network as arrays, in metres.

A *road* runs between two vertices: junctions, dead ends, or points where the traffic rules change.
A *link* is a road in one direction of travel, and a *turn* is a legal move from link to link.
"""

import io
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from pyproj import Proj

from trafficlib.arrays import PairIndex, owners, starts_of

MOTORWAY, MAIN, COLLECTOR, LOCAL, SERVICE = range(5)
ROAD_CLASSES = 5
Point = tuple[float, float]


@lru_cache(maxsize=8)
def projection(lon: float, lat: float) -> Proj:
    """Degrees to metres east and north of a centre. Holds at the poles and the date line too."""
    return Proj(proj="stere", lon_0=lon, lat_0=lat, ellps="WGS84")


@dataclass(frozen=True, eq=False)
class Roads:
    centre: np.ndarray  # lon, lat
    vertex_id: np.ndarray  # OpenStreetMap's node id
    vertex_xy: np.ndarray
    is_junction: np.ndarray  # do three or more streets meet at the vertex?
    road_first_point: np.ndarray
    point_xy: np.ndarray
    road_class: np.ndarray
    road_speed_mps: np.ndarray  # the speed limit, or what is usual for the class
    road_name: np.ndarray  # index into `names`, or -1
    # Links are sorted by tail. A restriction that spans several roads adds copies of their links,
    # which remember where the vehicle came from; `link_original` leads back from a copy.
    link_road: np.ndarray
    link_forward: np.ndarray
    link_tail: np.ndarray
    link_head: np.ndarray
    link_original: np.ndarray
    link_first_turn: np.ndarray
    turn_to: np.ndarray  # ascending for each link
    place_xy: np.ndarray
    place_name: np.ndarray
    name_bytes: np.ndarray  # UTF-8, one name a line

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **{field.name: getattr(self, field.name) for field in fields(self)})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**np.load(io.BytesIO(data)))

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_metres(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return np.column_stack(projection(*self.centre)(list_if_single(lon), list_if_single(lat)))

    def to_degrees(self, xy: np.ndarray) -> np.ndarray:
        x, y = list_if_single(xy[:, 0]), list_if_single(xy[:, 1])
        return np.column_stack(projection(*self.centre)(x, y, inverse=True)).round(7)

    @property
    def link_count(self) -> int:
        return len(self.link_road)

    @cached_property
    def names(self) -> list[str]:
        return self.name_bytes.tobytes().decode().split("\n")

    @cached_property
    def point_along_m(self) -> np.ndarray:
        """How far along its road each point lies."""
        total = np.r_[0, np.cumsum(np.hypot(*np.diff(self.point_xy, axis=0).T))]
        return total - total[self.road_first_point[owners(self.road_first_point)]]

    @cached_property
    def link_length_m(self) -> np.ndarray:
        return np.maximum(self.point_along_m[self.road_first_point[1:] - 1], 0.1)[self.link_road]

    @cached_property
    def link_class(self) -> np.ndarray:
        return self.road_class[self.link_road]

    @cached_property
    def link_ends_in_junction(self) -> np.ndarray:
        return self.is_junction[self.link_head]

    @cached_property
    def link_slot(self) -> np.ndarray:
        """Each link's number among those that leave the same vertex."""
        first = starts_of(np.bincount(self.link_tail, minlength=len(self.vertex_id)))
        return np.arange(self.link_count) - first[self.link_tail]

    @cached_property
    def link_headings(self) -> tuple[np.ndarray, np.ndarray]:
        """The angle in radians, from east, at which each link starts and at which it ends."""
        first, last = self.road_first_point[:-1], self.road_first_point[1:] - 1
        start = angle_of(self.point_xy[first + 1] - self.point_xy[first])[self.link_road]
        end = angle_of(self.point_xy[last] - self.point_xy[last - 1])[self.link_road]
        forward = self.link_forward
        return np.where(forward, start, end + np.pi), np.where(forward, end, start + np.pi)

    @cached_property
    def turn_from(self) -> np.ndarray:
        return owners(self.link_first_turn)

    @cached_property
    def turn_angle(self) -> np.ndarray:
        """Radians to the left."""
        start, end = self.link_headings
        return (start[self.turn_to] - end[self.turn_from] + np.pi) % (2 * np.pi) - np.pi

    @cached_property
    def turn_is_back(self) -> np.ndarray:
        before, after = self.turn_from, self.turn_to
        same_road = self.link_road[before] == self.link_road[after]
        return same_road & (self.link_forward[before] != self.link_forward[after])

    @cached_property
    def _turns(self) -> PairIndex:
        return PairIndex(self.turn_from, self.turn_to)

    def turn_between(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The turn from each link onto the next, or the number of turns where there is none."""
        return self._turns.find(before, after)

    def street(self, link: int) -> str | None:
        name = self.road_name[self.link_road[link]]
        return self.names[name] if name >= 0 else None

    def shape(self, link: int, from_m: float = 0, to_m: float = np.inf) -> np.ndarray:
        """The points of a link, or of a stretch of it, in the order of travel."""
        road = self.link_road[link]
        points = slice(self.road_first_point[road], self.road_first_point[road + 1])
        xy, along = self.point_xy[points], self.point_along_m[points]
        if not self.link_forward[link]:
            xy, along = xy[::-1], along[-1] - along[::-1]
        to_m = min(to_m, along[-1])
        stops = np.r_[from_m, along[(along > from_m) & (along < to_m)], to_m]
        return np.column_stack([np.interp(stops, along, axis) for axis in xy.T])


def angle_of(vectors: np.ndarray) -> np.ndarray:
    return np.arctan2(vectors[:, 1], vectors[:, 0])


def list_if_single(values: np.ndarray) -> np.ndarray | list[float]:
    """pyproj takes an array of one element for a scalar, which NumPy objects to."""
    return values.tolist() if len(values) == 1 else values
