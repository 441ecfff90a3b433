"""Finds the links near a point, through a grid over the map."""

from typing import NamedTuple

import numpy as np
from numba import njit

from trafficlib.arrays import owners, spans, starts_of
from trafficlib.route.network.roads import Roads

MAX_CELLS = 4_000_000
SEGMENT = np.dtype(
    [(name, "f4") for name in ("x", "y", "dx", "dy", "length_m", "along_m", "road_m")]
    + [("road", "i4")]
)
# A place on a link: how far along it, and how far from the point that was looked up.
SPOT = np.dtype([("link", "i4"), ("offset_m", "f4"), ("gap_m", "f4")])


class Grid(NamedTuple):
    west: float
    south: float
    cell_m: float
    columns: int
    rows: int
    radius_m: float
    cell_first: np.ndarray
    cell_segments: np.ndarray  # all within `radius_m` of the cell, road by road
    segments: np.ndarray
    road_first_link: np.ndarray
    road_links: np.ndarray
    link_forward: np.ndarray


def build_grid(roads: Roads, radius_m: float) -> Grid:
    segments = road_segments(roads)
    corner = roads.point_xy.min(axis=0) - radius_m - 1
    size = roads.point_xy.max(axis=0) + radius_m + 1 - corner
    cell_m = max(1.5 * radius_m, float(np.sqrt(size.prod() / MAX_CELLS)))
    columns, rows = (size // cell_m + 1).astype(int).tolist()

    def cell_range(axis: str, origin: float) -> tuple[np.ndarray, np.ndarray]:
        start = segments[axis] - origin
        end = start + segments[f"d{axis}"] * segments["length_m"]
        low, high = np.minimum(start, end) - radius_m, np.maximum(start, end) + radius_m
        return (low // cell_m).astype(int), (high // cell_m).astype(int) + 1

    segment, column = spans(*cell_range("x", corner[0]))
    first_row, end_row = cell_range("y", corner[1])
    strip, row = spans(first_row[segment], end_row[segment])
    cell = row * columns + column[strip]
    by_cell = np.sort(cell << 32 | segment[strip])
    return Grid(
        float(corner[0]),
        float(corner[1]),
        cell_m,
        columns,
        rows,
        float(radius_m),
        starts_of(np.bincount(cell, minlength=columns * rows)),
        by_cell.astype(np.int32),
        segments,
        starts_of(np.bincount(roads.link_road)),
        np.argsort(roads.link_road, kind="stable"),
        roads.link_forward,
    )


def road_segments(roads: Roads) -> np.ndarray:
    """The straight pieces of all roads; `dx` and `dy` form a unit vector."""
    road = owners(roads.road_first_point)
    point = np.flatnonzero(road[1:] == road[:-1])
    vector = roads.point_xy[point + 1] - roads.point_xy[point]
    segments = np.empty(len(point), SEGMENT)
    segments["x"], segments["y"] = roads.point_xy[point].T
    segments["length_m"] = np.hypot(*vector.T)
    segments["dx"], segments["dy"] = vector.T / np.maximum(segments["length_m"], 1e-6)
    segments["along_m"] = roads.point_along_m[point]
    segments["road"] = road[point]
    segments["road_m"] = roads.point_along_m[roads.road_first_point[road[point] + 1] - 1]
    return segments


@njit(cache=True, inline="always")
def find_spots(grid: Grid, x: float, y: float, spots: np.ndarray) -> int:
    """Fill `spots` with the closest place on each of the nearest links; return how many."""
    column, row = (x - grid.west) / grid.cell_m, (y - grid.south) / grid.cell_m
    if not (0 <= column < grid.columns and 0 <= row < grid.rows):
        return 0
    cell = int(row) * grid.columns + int(column)
    found, nearest, along_m = 0, np.inf, 0.0
    end = grid.cell_first[cell + 1]
    for entry in range(grid.cell_first[cell], end):
        segment = grid.segments[grid.cell_segments[entry]]
        east, north = x - segment.x, y - segment.y
        ahead = min(max(east * segment.dx + north * segment.dy, 0.0), segment.length_m)
        squared = (east - ahead * segment.dx) ** 2 + (north - ahead * segment.dy) ** 2
        if squared < nearest:
            nearest, along_m = squared, segment.along_m + ahead
        if entry + 1 < end and grid.segments[grid.cell_segments[entry + 1]].road == segment.road:
            continue
        gap_m, nearest = np.sqrt(nearest), np.inf
        if gap_m > grid.radius_m:
            continue
        for at in range(grid.road_first_link[segment.road], grid.road_first_link[segment.road + 1]):
            if found == len(spots) and gap_m >= spots[found - 1].gap_m:
                break
            found = min(found + 1, len(spots))
            rank = found - 1
            while rank > 0 and spots[rank - 1].gap_m > gap_m:
                spots[rank] = spots[rank - 1]
                rank -= 1
            spot = spots[rank]
            spot.link, spot.gap_m = grid.road_links[at], gap_m
            forward = grid.link_forward[spot.link]
            spot.offset_m = along_m if forward else max(segment.road_m - along_m, 0.0)
    return found
