"""What a model version knows of its city, and the folder that holds it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from trafficlib.route.counts import Counts
from trafficlib.route.matching.matcher import Matcher
from trafficlib.route.matching.stored import ROADS, trips_during
from trafficlib.route.matching.trips import Trips, match_trips
from trafficlib.route.models.baselines import Naive, Tpmo
from trafficlib.route.models.chains import Backoff, Markov
from trafficlib.route.models.dhmtp import Dhmtp
from trafficlib.route.models.habits import Habits
from trafficlib.route.models.model import Model
from trafficlib.route.models.ranker import Ranker
from trafficlib.route.network.roads import Roads, projection
from trafficlib.route.traffic.load import Load
from trafficlib.route.traffic.speeds import Speeds
from trafficlib.store.lake import Lake

MODELS: dict[str, type[Model]] = {
    "ranker": Ranker,
    "dhmtp": Dhmtp,
    "backoff": Backoff,
    "tpmo": Tpmo,
    "markov": Markov,
    "naive": Naive,
}


class Facts(BaseModel):
    zone: str
    map: str  # the lake's name for the map that the links are numbered by
    gps_noise_m: float
    trip_gap_s: float
    # A whole trip takes this many times what its links add up to, and this long to start and stop.
    trip_scale: float = 1
    trip_overhead_s: float = 0
    hourly_pace_s_per_m: list[float] = []  # the baseline for travel times


@dataclass(frozen=True, eq=False)
class City:
    facts: Facts
    roads: Roads
    speeds: Speeds
    load: Load
    place_names: np.ndarray  # by link, from `places.nearest_names`

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.roads, self.facts.gps_noise_m)

    def save(self, folder: Path) -> None:
        (folder / "city.json").write_text(self.facts.model_dump_json())
        (folder / "roads.npz").write_bytes(self.roads.to_bytes())
        save_arrays(folder / "speeds.npz", self.speeds.factors)
        save_counts(folder / "load.npz", self.load.counts)
        by_link = {"district": self.speeds.link_district, "place_names": self.place_names}
        save_arrays(folder / "links.npz", by_link)

    @classmethod
    def open(cls, folder: Path) -> Self:
        roads, links = (
            Roads.from_bytes((folder / "roads.npz").read_bytes()),
            open_arrays(folder, "links"),
        )
        return cls(
            Facts.model_validate_json((folder / "city.json").read_bytes()),
            roads,
            Speeds(roads, links["district"], open_arrays(folder, "speeds")),
            Load(open_counts(folder, "load"), roads.link_count),
            links["place_names"],
        )

    def trips_during(self, lake: Lake, since_s: float, until_s: float) -> Trips:
        """Stored trips on this city's map, which the lake may since have replaced."""
        trips = trips_during(lake, since_s, until_s)
        if not len(trips) or lake.catalog.blobs[ROADS] == self.facts.map:
            return trips
        to_degrees = projection(*json.loads(lake.catalog.facts["centre"]))
        x, y = trips.tracks.xy.T.tolist()
        lon, lat = to_degrees(x, y, inverse=True)
        moved = trips.moved_to(self.roads.to_metres(np.array(lon), np.array(lat)))
        return match_trips(moved, self.matcher)


def open_habits(folder: Path, roads: Roads) -> Habits:
    return Habits(roads, open_counts(folder, "counts"))


def open_model(folder: Path, name: str, habits: Habits) -> Model:
    return MODELS[name](habits, open_arrays(folder, name))


def open_counts(folder: Path, name: str) -> Counts:
    stored = open_arrays(folder, name)
    return Counts(stored["keys"], stored["counts"])


def save_counts(path: Path, counts: Counts) -> None:
    np.savez(path, keys=counts.keys, counts=counts.counts)


def save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def open_arrays(folder: Path, name: str) -> dict[str, np.ndarray]:
    with np.load(folder / f"{name}.npz") as stored:
        return {key: stored[key] for key in stored.files}
