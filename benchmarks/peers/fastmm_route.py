"""San Francisco matched by fastmm in one process: fastmm_route.py DATA_FOLDER

It reads the map and the cabs, builds its table of paths and matches every trip. It borrows our
road graph, and stores nothing.
"""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from fastmm import FastMapMatch, MatchErrorCode, Network, Trajectory, TransitionMode

from trafficlib.route.network.build import build_roads
from trafficlib.route.network.osm import read_osm
from trafficlib.route.network.roads import Roads

LONGEST_PATH_M = 2500.0  # a minute on the motorway, with some slack


def network_of(roads: Roads) -> Network:
    network = Network()
    for link, (tail, head) in enumerate(zip(roads.link_tail, roads.link_head, strict=True)):
        network.add_edge(link, int(tail), int(head), list(map(tuple, roads.shape(link).tolist())))
    network.finalize()
    return network


def trips_of(path: Path, roads: Roads) -> list[list[list[float]]]:
    cab = pd.read_csv(path, sep=" ", names=["lat", "lon", "occupied", "time"]).sort_values("time")
    fixes = np.column_stack([roads.to_metres(cab.lon.to_numpy(), cab.lat.to_numpy()), cab.time])
    starts = np.flatnonzero((cab.occupied.diff() != 0) | (cab.time.diff() > 300))
    return [fixes[a:b].tolist() for a, b in pairwise([*starts, len(cab)]) if b - a > 1]


def main(data: Path) -> None:
    folder = data / "route" / "sf"
    roads = build_roads(read_osm((folder / "roads.osm.pbf").read_bytes(), "roads"))
    network, trips, whole = network_of(roads), 0, 0
    with tempfile.TemporaryDirectory() as cache:
        matcher = FastMapMatch(network, TransitionMode.SHORTEST, LONGEST_PATH_M, cache_dir=cache)
        for path in sorted((folder / "cabs").glob("new_*")):
            for fixes in trips_of(path, roads):
                trip = Trajectory.from_xyt_tuples(list(map(tuple, fixes)))
                result = matcher.match(trip, 8, candidate_search_radius=60, gps_error=12)
                codes = [part.error_code for part in result.subtrajectories]
                trips, whole = trips + 1, whole + (codes == [MatchErrorCode.SUCCESS])
    print(f"{whole:,} of {trips:,} trips matched in one piece")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
