"""Accuracy on San Francisco and Porto: python benchmarks/route_accuracy.py DATA_FOLDER [HOMES]

Runs `ingest`, `train` and `evaluate` with default settings. With HOMES, it reuses the trained
homes `sf` and `porto` in that folder.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from trafficlib.home import Home
from trafficlib.panels import Chart, Panel, Table
from trafficlib.route.city import City, open_arrays, open_habits, open_model
from trafficlib.route.evaluation.exam import Exam, choose_moments
from trafficlib.route.forecaster import lake_end_s
from trafficlib.route.models.baselines import Naive
from trafficlib.route.traffic.load import SLOT_S
from trafficlib.route.traffic.moment import Traffic
from trafficlib.route.traffic.speeds import drives_of
from trafficlib.store.lake import open_lake
from trafficlib.store.versions import Version

CITIES = {"sf": "sf/cabs", "porto": "porto/train.csv.gz"}


def show(panel: Panel) -> None:
    if isinstance(panel, Table):
        print(f"\n{panel.title}\n{pd.DataFrame(panel.rows).to_string(index=False)}")
    elif isinstance(panel, Chart) and panel.title != "Accuracy by step":
        view, lines = next(iter(panel.views.items()))
        values = {line.name: pd.Series(line.y, line.x) for line in lines if line.name != "ideal"}
        print(f"\n{panel.title}, {view}. {panel.note}\n{pd.DataFrame(values).T.to_string()}")


def test_start_s(version: Version) -> float:
    assert version.trained.seen_until is not None
    return version.trained.seen_until.timestamp()


def blind_naive(home: Home, version: Version) -> float | None:
    """Naive as the paper has it, with so little sense of direction that it may turn back."""
    city, lake = City.open(version.folder), open_lake(home.settings, "route")
    since_s = test_start_s(version)
    trips = city.trips_during(lake, since_s, lake_end_s(lake))
    trips = trips.take(trips.has_fare & (trips.start_s >= since_s))
    settings = open_arrays(version.folder, "naive") | {"turning_back": 1}
    model = Naive(open_habits(version.folder, city.roads), settings)
    exam = Exam(trips, choose_moments(trips), city.matcher, city.facts.zone)
    return exam.from_junctions(model).accuracy[0]


def load_errors(home: Home, version: Version) -> pd.DataFrame:
    """The forecast load against the taxis that then entered each link, at moments of the test."""
    city, lake = City.open(version.folder), open_lake(home.settings, "route")
    roads, sums = city.roads, []
    model = open_model(version.folder, version.trained.served, open_habits(version.folder, roads))
    for now_s in np.linspace(test_start_s(version), lake_end_s(lake) - 1800, 16):
        traffic = Traffic.at(city, lake, None, now_s, 2700)
        drives = drives_of(city.trips_during(lake, now_s, now_s + 1800), roads, city.facts.zone)
        entering, time_s = drives.entries()
        link, slot = drives.passages.link[entering], (time_s - now_s) // SLOT_S
        for at, forecast in enumerate(traffic.load(model, seed=0)[0]):
            actual = np.bincount(link[slot == at], minlength=len(forecast))
            usual = city.load.usual(traffic.hour(SLOT_S * (at + 0.5))[0])
            errors = [np.sum((each - actual) ** 2) for each in (forecast, usual)]
            sums.append([5 * (at + 1), forecast.sum(), actual.sum(), *errors])
    total = pd.DataFrame(sums).groupby(0).sum().rename_axis("minutes ahead")
    ratios = {
        "total over actual": total[1] / total[2],
        "MSE over usual load's": total[3] / total[4],
    }
    return pd.DataFrame(ratios).T.round(2)


def score(data: Path, homes: Path, city: str) -> None:
    is_trained = (homes / city).exists()
    home = Home(homes / city)
    if not is_trained:
        home.ingest("route", data / CITIES[city], roads=data / city / "roads.osm.pbf")
        home.train("route")
    evaluation, version = home.evaluate("route"), home.load("route").version
    print(f"\n=== {city}", *version.trained.notes, *evaluation.notes, sep="\n")
    for panel in (*evaluation.panels, *version.trained.panels):
        show(panel)
    tables = {each.title: each.rows for each in evaluation.panels if isinstance(each, Table)}
    known = pd.DataFrame(tables["Exact junction, from known junctions"])
    first = dict(zip(known["model"], known["step 1"], strict=True))
    first["naive that may turn back"] = blind_naive(home, version)
    print("\nDHMTP at step 1, from known junctions, against")
    for name in ("naive", "naive that may turn back", "tpmo"):
        print(f"  {name} ({first[name]:.3f}): {first['dhmtp'] / first[name]:.3f} times")
    print(f"\nTaxi load\n{load_errors(home, version).to_string()}")


def main(data: Path, homes: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for city in CITIES:
            score(data / "route", homes or Path(scratch), city)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
