"""Which stations belong together, and whose recent traffic says most about each."""

import json
from collections.abc import Sequence

import numpy as np

from trafficlib.flow.inputs.references import TYPICAL
from trafficlib.flow.inputs.scene import Scene
from trafficlib.flow.schema import HOUR
from trafficlib.store.lake import Lake

Link = tuple[str, str]
MAX_LINK_MILES = 3
DUPLICATE_CORRELATION = 0.98  # PeMS gives some stations one imputed series, which adds nothing


def read_links(lake: Lake) -> list[Link]:
    """Those that were given, and those between stations that the metadata puts next in line."""
    given = json.loads(lake.blob("links")) if "links" in lake.catalog.blobs else []
    links = [(start, end) for start, end in given]
    if lake.rows("links"):
        links += [(row["station"], row["downstream"]) for row in lake.read("links").to_pylist()]
    if lake.rows("stations"):
        road = ["freeway", "direction"]
        placed = lake.read("stations").to_pandas().dropna(subset=[*road, "postmile"])
        placed = placed.sort_values([*road, "postmile", "station"])
        following = placed.groupby(road)[["station", "postmile"]].shift(-1)
        close = following["postmile"] - placed["postmile"] <= MAX_LINK_MILES
        links += zip(placed["station"][close], following["station"][close], strict=True)
    return links


def group_stations(stations: Sequence[str], links: Sequence[Link], size: int) -> list[list[str]]:
    """Groups of about equal size, in which linked stations mostly stay together."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    names = sorted(stations)
    starts, ends = _link_ends(names, links)
    graph = csr_array((np.ones(len(starts)), (starts, ends)), shape=(len(names), len(names)))
    order = reverse_cuthill_mckee(graph, symmetric_mode=True) if len(starts) else range(len(names))
    parts = np.array_split(np.asarray(order), -(-len(names) // size))
    return [[names[at] for at in sorted(part)] for part in parts]


def neighbour_weights(scene: Scene, links: Sequence[Link]) -> np.ndarray:
    """(neighbourhood, station, station), from how departures from the typical day go together."""
    stations = scene.readings.history.stations
    usual = scene.references[TYPICAL, : len(scene.flow)]
    departure = np.nan_to_num(scene.flow - usual)
    departure = np.clip(departure / (departure.std(axis=0) + 1e-3), -3, 3)
    span = HOUR // 2
    running = np.cumsum(departure, axis=0)
    trend, departure = (running[span:] - running[:-span]) / span, departure[span:]
    change = np.diff(departure, axis=0)
    surprise = departure[1:] - 0.5 * departure[:-1] - 0.4 * trend[:-1]
    linked = np.zeros((len(stations), len(stations)))
    linked[_link_ends(stations, links)] = 1
    weights = np.stack(
        [
            _strongest(_correlation(departure, departure), 6),
            _strongest(_correlation(change, change), 2),
            _strongest(_correlation(surprise, (departure - trend)[:-1]), 3),
            linked,
            np.ones_like(linked),
        ]
    ) * (1 - np.eye(len(stations)))
    return (weights / np.maximum(weights.sum(axis=2, keepdims=True), 1e-6)).astype(np.float32)


def _link_ends(stations: Sequence[str], links: Sequence[Link]) -> tuple[np.ndarray, np.ndarray]:
    """The positions of both ends of each link among `stations`, in both directions."""
    position = {station: at for at, station in enumerate(stations)}
    pairs = [[position[end] for end in link] for link in links if position.keys() >= set(link)]
    starts, ends = np.array(pairs, int).reshape(-1, 2).T
    return np.r_[starts, ends], np.r_[ends, starts]


def _correlation(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    left, right = ((each - each.mean(0)) / (each.std(0) + 1e-6) for each in (rows, columns))
    return left.T @ right / len(left)


def _strongest(correlation: np.ndarray, count: int) -> np.ndarray:
    useful = np.where(correlation < DUPLICATE_CORRELATION, np.maximum(correlation, 0), 0)
    np.fill_diagonal(useful, 0)
    weakest_kept = np.sort(useful, axis=1)[:, -min(count, len(useful)), None]
    return np.where(useful >= weakest_kept, useful**2, 0)
