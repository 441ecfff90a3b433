"""A synthetic grid city as OpenStreetMap XML, and its cabs' traces in Cabspotting's layout."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trafficlib.sample.files import Sample

SIDE, BLOCK_M = 14, 160.0
CORNER = (-122.45, 37.76)  # lon, lat
DEGREES_PER_M = np.array([1 / 88_100, 1 / 110_990])
AVENUES = (2, 7, 11)  # these rows and columns are wide and quick
ONE_WAY = {4: 1, 5: -1, 9: 1}  # row -> whether it runs east or west
STREETS = "Alder Birch Cedar Elm Fir Hazel Juniper Larch Maple Oak Pine Rowan Spruce Willow"
PLACES = {  # column, row
    "Central Station": (7, 7),
    "Harbour Market": (12, 2),
    "City Hospital": (2, 11),
    "Museum of Maps": (10, 12),
    "Grand Hotel": (3, 3),
    "Riverside Stadium": (13, 8),
}
MONDAY_S = 1_709_560_800  # 06:00 on 4 March 2024, by the city's clock
CABS, DAYS, SHIFT_H = 18, 2, 13
FIX_INTERVAL_S, NOISE_M = 20, 5.0
HABITS = 3  # groups of drivers, each with its own idea of the best way

GRID_XY = BLOCK_M * np.array([(column, row) for row in range(SIDE) for column in range(SIDE)])


def write(folder: Path, seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    for name in ("cabs", "recent"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "city.osm").write_text("\n".join(_map_lines()), encoding="utf-8")
    for cab in range(CABS):
        fixes = np.vstack([_shift(cab, day, rng) for day in range(DAYS + 1)])
        is_history = fixes[:, 3] < MONDAY_S + DAYS * 86_400
        recent = fixes[~is_history & (fixes[:, 3] < MONDAY_S + DAYS * 86_400 + 7200)]
        for name, rows in (("cabs", fixes[is_history]), ("recent", recent)):
            np.savetxt(folder / name / f"new_cab{cab:02}.txt", rows[::-1], fmt="%.5f %.5f %d %d")
    return Sample(
        history=[folder / "cabs"],
        recent=[folder / "recent"],
        options={"roads": str(folder / "city.osm")},
        settings=["route.epsilons_m=[100, 300]", "route.ranker_updates=400"],
    )


def _map_lines() -> Iterator[str]:
    def node(number: int, xy: np.ndarray, tags: str = "") -> str:
        lon, lat = CORNER + xy * DEGREES_PER_M
        return f'<node id="{number}" lon="{lon:.7f}" lat="{lat:.7f}">{tags}</node>'

    def tags(**values: str) -> str:
        return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in values.items())

    yield '<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6" generator="synthetic">'
    yield from (node(number, xy) for number, xy in enumerate(GRID_XY, 1))
    for number, (name, place) in enumerate(PLACES.items(), 1001):
        yield node(number, BLOCK_M * np.array(place) + 25, tags(name=name, tourism="attraction"))
    nodes = np.arange(1, SIDE**2 + 1).reshape(SIDE, SIDE)
    for number, (is_row, line) in enumerate(product((True, False), range(SIDE)), 1):
        refs = "".join(f'<nd ref="{ref}"/>' for ref in (nodes if is_row else nodes.T)[line])
        described = tags(
            highway="primary" if line in AVENUES else "residential",
            name=f"{STREETS.split()[line]} {'Street' if is_row else 'Avenue'}",
            oneway={1: "yes", -1: "-1", 0: "no"}[ONE_WAY.get(line, 0) * is_row],
        )
        yield f'<way id="{number}">{refs}{described}</way>'
    yield "</osm>\n"


@cache
def _free_speeds_mps() -> dict[tuple[int, int], float]:
    speeds: dict[tuple[int, int], float] = {}
    for line, at in product(range(SIDE), range(SIDE - 1)):
        west, south = line * SIDE + at, at * SIDE + line
        legal = [(south, south + SIDE), (south + SIDE, south)]
        legal += [(west, west + 1)] * (ONE_WAY.get(line) != -1)
        legal += [(west + 1, west)] * (ONE_WAY.get(line) != 1)
        speeds |= dict.fromkeys(legal, 12.0 if line in AVENUES else 8.0)
    return speeds


@cache
def _predecessors(habit: int) -> np.ndarray:
    speeds = _free_speeds_mps()
    taste = np.random.default_rng(habit).uniform(0.8, 1.25, len(speeds))
    costs = csr_array((taste / list(speeds.values()), tuple(zip(*speeds, strict=True))))
    return dijkstra(costs, return_predecessors=True)[1]


def _shift(cab: int, day: int, rng: np.random.Generator) -> np.ndarray:
    """A day's rows of latitude, longitude, fare and time: a fare, a vacant drive, and so on."""
    start_s = MONDAY_S + day * 86_400 + float(rng.integers(600))
    here, occupied = int(rng.integers(SIDE**2)), 0
    stops = [(start_s, *GRID_XY[here], occupied)]
    while stops[-1][0] < start_s + SHIFT_H * 3600:
        column, row = list(PLACES.values())[rng.integers(len(PLACES))]
        path = [row * SIDE + column if rng.random() < 0.6 else int(rng.integers(SIDE**2))]
        while path[-1] != here:
            path.append(_predecessors(cab % HABITS)[here, path[-1]])
        for before, after in pairwise(reversed(path)):
            time_s = stops[-1][0] + _block_s(before, after, stops[-1][0]) * rng.lognormal(0, 0.15)
            stops.append((time_s, *GRID_XY[after], occupied))
        here, occupied = path[0], 1 - occupied
        # A cab waits for its next fare, and is off again as soon as one ends.
        stops.append((stops[-1][0] + 1 + occupied * rng.uniform(20, 300), *GRID_XY[here], 0))
    stop_s, x, y, fare = np.array(stops).T
    time_s = np.arange(start_s, stop_s[-1], FIX_INTERVAL_S)
    xy = np.column_stack([np.interp(time_s, stop_s, axis) for axis in (x, y)])
    lon, lat = (CORNER + rng.normal(xy, NOISE_M) * DEGREES_PER_M).T
    return np.column_stack([lat, lon, fare[np.searchsorted(stop_s, time_s)], time_s])


def _block_s(before: int, after: int, time_s: float) -> float:
    """The centre slows down in the rush hours."""
    hour = (6 + (time_s - MONDAY_S) / 3600) % 24
    rush = np.exp(-((hour - 8.5) ** 2) / 2) + np.exp(-((hour - 17.5) ** 2) / 2)
    central = np.exp(-np.sum((GRID_XY[after] - GRID_XY.mean(axis=0)) ** 2) / 700**2)
    return (
        BLOCK_M / _free_speeds_mps()[before, after] * (1.1 + 0.2 * central + 1.3 * rush * central)
    )
