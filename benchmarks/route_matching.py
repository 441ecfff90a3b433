"""Map matching against true routes: python benchmarks/route_matching.py DATA_FOLDER

Scores the 17 sound tracks of Kubicka et al. (2015), at their own rate and thinned.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from trafficlib.route.matching.matcher import BREAK, Matcher, Tracks
from trafficlib.route.network.build import build_roads
from trafficlib.route.network.osm import Extract, Street
from trafficlib.route.network.roads import LOCAL, Roads
from trafficlib.route.settings import RouteSettings

UNSOUND = {75, 80, 90}  # two disconnected routes and one long gap
INTERVALS_S = (1, 15, 60)

Arc = tuple[float, ...]  # x and y of its start, then of its end


def load(folder: Path, number: int) -> tuple[Roads, np.ndarray, Counter[Arc]]:
    track, nodes, arcs, route = (
        np.loadtxt(folder / f"{number:08}.{kind}.gz")
        for kind in ("track", "nodes", "arcs", "route")
    )
    arcs = arcs.astype(int)
    one_way = Street(0, True, False, LOCAL, 10.0, None)
    segments = [(a, b, one_way) for a, b in arcs.tolist() if a != b]
    roads = build_roads(Extract(dict(enumerate(map(tuple, nodes))), segments))
    xy = roads.to_metres(*nodes.T)
    return roads, track, Counter(tuple(xy[arc].ravel()) for arc in arcs[route.astype(int)])


def matched_arcs(matcher: Matcher, track: np.ndarray) -> Counter[Arc]:
    """The segments driven. The first and last links count from the first fix and to the last."""
    roads = matcher.roads
    xy = roads.to_metres(track[:, 0], track[:, 1])
    found = matcher.match(Tracks(np.array([0, len(track)]), xy, track[:, 2].copy()))
    arcs: Counter[Arc] = Counter()
    for step, link in enumerate(found.links):
        if link == BREAK:
            continue
        road = roads.link_road[link]
        points = roads.point_xy[roads.road_first_point[road] : roads.road_first_point[road + 1]]
        points = points if roads.link_forward[link] else points[::-1]
        along = np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))]
        offsets = found.fix_offset_m[found.fix_step == step]
        start = offsets[0] if found.links[step - 1] == BREAK else 0
        end = offsets[-1] if found.links[step + 1] == BREAK else np.inf
        driven = (along[1:] > start) & (along[:-1] < end)
        arcs.update(map(tuple, np.hstack([points[:-1], points[1:]])[driven]))
    return arcs


def length_m(arcs: Counter[Arc]) -> float:
    return sum(np.hypot(x1 - x0, y1 - y0) * times for (x0, y0, x1, y1), times in arcs.items())


def main(data: Path) -> None:
    folder = data / "route" / "kubicka"
    numbers = sorted({int(path.name[:8]) for path in folder.glob("*.track.gz")} - UNSOUND)
    lengths = np.zeros((len(numbers), len(INTERVALS_S), 3))
    for row, number in zip(lengths, numbers, strict=True):
        roads, track, true = load(folder, number)
        matcher = Matcher(roads, RouteSettings().gps_noise_m)
        for cell, interval_s in zip(row, INTERVALS_S, strict=True):
            found = matched_arcs(matcher, np.vstack([track[:-1:interval_s], track[-1]]))
            cell[:] = length_m(true), length_m(true & found), length_m(found - true)
    print(f"{len(numbers)} tracks, {lengths[:, 0, 0].sum() / 1000:.0f} km\n")
    print("| One fix every | True length found | Length added | Found, mean of tracks |")
    print("|---|---|---|---|")
    for interval_s, cells in zip(INTERVALS_S, lengths.swapaxes(0, 1), strict=True):
        true_m, found_m, added_m = cells.sum(axis=0)
        mean = np.mean(cells[:, 1] / cells[:, 0])
        print(f"| {interval_s} s | {found_m / true_m:.2%} | {added_m / true_m:.2%} | {mean:.2%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
