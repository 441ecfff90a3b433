"""The commands, on real Spark and the synthetic city."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.route.towns import clean_rows
from trafficlib.config import load_settings
from trafficlib.route.city import MODELS
from trafficlib.route.intake import INTAKE
from trafficlib.route.matching.stored import TRIPS, stored_roads
from trafficlib.route.pipeline import PIPELINE
from trafficlib.route.training import counting
from trafficlib.sample import route as sample
from trafficlib.store.lake import open_lake
from trafficlib.store.registry import Registry
from trafficlib.task import TrainRequest
from trafficlib.units import DAY_S

QUICK = ["--set=route.epsilons_m=[100]", "--set=route.ranker_updates=200"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("city")
    sample.write(folder, seed=0)
    return folder


@pytest.fixture(scope="module")
def home(cli, files, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    cli("ingest", "route", files / "cabs", "--roads", files / "city.osm", "--home", home)
    cli("train", "route", "--home", home, *QUICK)
    return home


@pytest.fixture
def own_home(home, tmp_path):
    return shutil.copytree(home, tmp_path / "home")


@pytest.fixture
def answer(cli, home, tmp_path):
    def run(*arguments, home=home):
        cli(*arguments, "--home", home, "--output", tmp_path / "answer.parquet")
        return pd.read_parquet(tmp_path / "answer.parquet")

    return run


def lake_of(home):
    return open_lake(load_settings(home), "route")


def champion(home):
    return Registry(load_settings(home), "route").require_champion()


def rewrite(source, target, change):
    """Copy cab files through a function of their rows of lat, lon, fare and time."""
    target.mkdir()
    for path in source.iterdir():
        np.savetxt(target / path.name, change(np.loadtxt(path)), fmt="%.5f %.5f %d %d")
    return target


def is_a_legal_block(first, second):
    """By the generator's own list of streets. The corners are no junctions, so lie in between."""
    legal, corners = sample._free_speeds_mps(), (0, 13, 182, 195)
    a, b = first - 1, second - 1
    return (a, b) in legal or any((a, c) in legal and (c, b) in legal for c in corners)


def test_the_served_model_beats_the_baselines_and_its_forecasts_add_up_to_the_score(answer, home):
    rows, version = answer("evaluate", "route").dropna(subset="actual"), champion(home)
    evaluation = version.evaluation()
    assert set(version.trained.candidates) == {
        "ranker",
        "dhmtp",
        "backoff",
        "tpmo",
        "markov",
        "naive",
    }
    assert version.trained.served == "ranker"
    assert evaluation.error < min(evaluation.baselines.values())
    assert version.trained.candidates["dhmtp"] < version.trained.candidates["markov"]
    right = rows.junction == rows.actual
    assert (len(rows), 1 - right.mean()) == (evaluation.scored, pytest.approx(evaluation.error))
    assert rows.probability.mean() == pytest.approx(right.mean(), abs=0.07)
    assert rows.issued_at.min() >= version.trained.seen_until


@pytest.mark.parametrize("model", ["ranker", "dhmtp", "naive"])
def test_forecasts_are_legal_paths_for_each_cabs_last_trip(answer, files, model):
    rows = answer("predict", "route", files / "recent", "--steps=6", "--top=3", "--model", model)
    assert rows.groupby("taxi_id").trip_id.nunique().tolist() == [1] * sample.CABS
    for _, trip in rows.groupby("trip_id"):
        paths = [path for _, path in trip.groupby("rank")]
        assert len({tuple(path.junction) for path in paths}) == 3
        assert (
            trip.drop_duplicates(["step", "junction"]).groupby("step").probability.sum().max() <= 1
        )
        for path in paths:
            assert path.step.tolist() == [1, 2, 3, 4, 5, 6]
            assert all(is_a_legal_block(*pair) for pair in pairwise(path.junction))
            assert path.eta_s.is_monotonic_increasing
            assert path.places.notna().all()


def test_a_users_trip_ids_survive_and_a_trip_off_the_map_gets_a_reason(answer, tmp_path):
    def fixes(trip, *places):
        lon_lat = sample.CORNER + np.array(places) * sample.BLOCK_M * sample.DEGREES_PER_M
        return [(trip, f"2024-03-07 09:00:{10 * n:02}", *at) for n, at in enumerate(lon_lat)]

    rows = fixes("east", (5.2, 7), (5.9, 7), (6.5, 7)) + fixes("lost", (40, 40))
    pd.DataFrame(rows, columns=["trip_id", "time", "lon", "lat"]).to_csv(tmp_path / "trips.csv")
    east, lost = (
        row for _, row in answer("predict", "route", tmp_path / "trips.csv", "--steps=1").iterrows()
    )
    assert (east.trip_id, east.junction, east.places) == ("east", 7 * 14 + 7 + 1, "Central Station")
    assert east.issued_at.isoformat() == "2024-03-07T09:00:20-08:00"
    assert 4 < east.eta_s < 25
    assert (lost.trip_id, lost.reason) == ("lost", "the last fix is not near a road of the map")


def test_a_large_input_gives_the_same_forecasts_through_spark(answer, files):
    limits = ([], ["--set=large_input_mb=0.001"])
    local, spread = (answer("predict", "route", files / "recent", *each) for each in limits)
    spread = spread.sort_values(["taxi_id", "step"], ignore_index=True)
    pd.testing.assert_frame_equal(local, spread, atol=1e-4)


def test_with_no_files_the_trips_under_way_at_the_lakes_end_are_forecast(answer, home):
    assert answer("predict", "route").issued_at.max() == lake_of(home).span()[1]


def test_the_centre_is_slower_in_the_rush_hour(answer):
    def central_speed_mps(at):
        rows = answer("congestion", "--at", at)
        return rows[(rows.from_node == 7 * 14 + 7) & (rows.to_node == 7 * 14 + 8)].speed_mps.iloc[0]

    assert central_speed_mps("2024-03-11T08:15") < 0.75 * central_speed_mps("2024-03-11T13:00")


def test_a_recommendation_is_written_as_geojson(cli, home, tmp_path):
    places = ["--from", "37.7629,-122.448", "--to", "37.7758,-122.428", "--at", "2024-03-05T13:00"]
    cli("recommend", *places, "--home", home, "--output", tmp_path / "routes.geojson")
    best = json.loads((tmp_path / "routes.geojson").read_text())["features"][0]
    assert best["geometry"]["type"] == "LineString"
    assert best["properties"]["length_m"] == pytest.approx(11 * 160 + 9 * 160, abs=30)
    assert best["properties"]["travel_time_s"] == pytest.approx(3200 / 12 * 1.15, rel=0.2)
    assert all(is_a_legal_block(*pair) for pair in pairwise(best["properties"]["junctions"]))


def test_two_ingests_cut_mid_trip_give_the_lake_and_counts_of_one(cli, files, home, tmp_path):
    cut_s, other = (sample.MONDAY_S // DAY_S + 1) * DAY_S + 1800, tmp_path / "other"
    early = rewrite(files / "cabs", tmp_path / "early", lambda rows: rows[rows[:, 3] < cut_s])
    late = rewrite(files / "cabs", tmp_path / "late", lambda rows: rows[rows[:, 3] >= cut_s])
    cli("ingest", "route", early, "--roads", files / "city.osm", "--home", other)
    before = lake_of(other).read(TRIPS)
    second = cli("ingest", "route", late, "--home", other)
    for table in ("clean", TRIPS):
        assert lake_of(other).read(table).equals(lake_of(home).read(table))
    fixes_matched = int((second.out + second.err).split("Of ")[1].split()[0].replace(",", ""))
    assert 0 <= fixes_matched - sum(len(np.loadtxt(path)) for path in late.iterdir()) < 600

    cli("train", "route", "--model", "backoff", "--home", other)
    counts = [np.load(champion(each).folder / "counts.npz") for each in (home, other)]
    assert all(np.array_equal(counts[0][name], counts[1][name]) for name in ("keys", "counts"))
    cli("batches", "undo", "route-2", "--home", other)
    assert lake_of(other).read(TRIPS).equals(before)


def test_training_sees_nothing_from_until_on(cli, files, own_home, tmp_path):
    options = [
        "--model",
        "markov",
        "--until",
        "2024-03-05T12:00-08:00",
        "--validate-from",
        "2024-03-05T09:00",
    ]
    until_s, short = sample.MONDAY_S + DAY_S + 6 * 3600, tmp_path / "short"
    # Fixes of the next minutes stay in, so that a trip under way at --until is whole in both.
    cabs = rewrite(files / "cabs", tmp_path / "cabs", lambda rows: rows[rows[:, 3] < until_s + 60])
    cli("ingest", "route", cabs, "--roads", files / "city.osm", "--home", short)
    for each in (short, own_home):
        cli("train", "route", *options, "--home", each)
    for name in ("counts.npz", "load.npz", "speeds.npz", "markov.npz", "city.json"):
        assert len({(champion(each).folder / name).read_bytes() for each in (short, own_home)}) == 1


def test_a_newer_map_rematches_and_the_old_champion_still_scores(cli, files, own_home, tmp_path):
    cli("evaluate", "route", "--home", own_home)
    error = champion(own_home).evaluation().error
    lines = (files / "city.osm").read_text().splitlines()
    (tmp_path / "new.osm").write_text("\n".join(line for line in lines if "Willow Av" not in line))
    outcome = cli(
        "ingest", "route", files / "cabs", "--roads", tmp_path / "new.osm", "--home", own_home
    )
    assert f"Of {lake_of(own_home).rows():,} fixes" in outcome.out + outcome.err
    assert "Willow Avenue" not in stored_roads(lake_of(own_home)).names
    cli("evaluate", "route", "--home", own_home)
    assert champion(own_home).evaluation().error == pytest.approx(error, abs=0.01)


def test_another_citys_map_or_gps_is_refused_and_changes_nothing(cli, files, own_home, tmp_path):
    before = lake_of(own_home).fingerprint()
    (tmp_path / "far.osm").write_text(
        (files / "city.osm").read_text().replace('lat="37', 'lat="34')
    )
    far = rewrite(files / "recent", tmp_path / "far", lambda rows: rows - [3, 0, 0, 0])
    for arguments, message in [
        (["ingest", "route", files / "recent", "--roads", tmp_path / "far.osm"], "one map"),
        (["ingest", "route", far], "does not lie on the map"),
        (["predict", "route", far], "does not lie on the map"),
        (["train", "route", "--until", "2024-03-04T06:06"], "Too few"),
    ]:
        assert message in cli(*arguments, "--home", own_home, code=2).err
    assert lake_of(own_home).fingerprint() == before


def test_the_first_ingest_asks_for_a_map(cli, files, tmp_path):
    assert "--roads" in cli("ingest", "route", files / "recent", "--home", tmp_path, code=2).err


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda rows: rows, ""),
        (
            lambda rows: np.column_stack([np.tile(rows[0, :2], (len(rows), 1)), rows[:, 2:]]),
            "stuck",
        ),
        (lambda rows: rows + np.outer(rows[:, 3] - rows[-1, 3], [0, 0, 0, 3]), "wrong unit"),
    ],
)
def test_a_feed_gone_wrong_is_implausible(cli, files, own_home, tmp_path, change, doubt):
    before = lake_of(own_home)
    cli(
        "ingest", "route", rewrite(files / "recent", tmp_path / "night", change), "--home", own_home
    )
    after = lake_of(own_home)
    doubts = " ".join(INTAKE.implausible(before, after, after.shards()))
    assert doubt in doubts
    assert bool(doubt) == bool(doubts)


def test_a_dozen_trips_are_enough_for_every_model(cli, files, answer, tmp_path):
    rows, small = np.loadtxt(files / "cabs/new_cab00.txt"), tmp_path / "small"
    np.savetxt(
        tmp_path / "cab.txt", rows[rows[:, 3] < sample.MONDAY_S + 2.5 * 3600], fmt="%.5f %.5f %d %d"
    )
    cli("ingest", "route", tmp_path / "cab.txt", "--roads", files / "city.osm", "--home", small)
    cli("train", "route", "--home", small, *QUICK)
    assert len(champion(small).trained.candidates) == 6
    assert (
        answer("predict", "route", files / "recent", home=small).step.tolist()
        == [1, 2, 3, 4] * sample.CABS
    )


def test_a_city_with_too_many_habits_keeps_the_commonest(home, run, tmp_path, monkeypatch):
    whole = np.load(champion(home).folder / "counts.npz")
    common = whole["counts"] >= 3
    monkeypatch.setattr(counting, "MOST_HABITS", common.sum() + 1)
    trained = PIPELINE.train(run, lake_of(home), TrainRequest("ranker"), tmp_path)
    assert np.array_equal(np.load(tmp_path / "counts.npz")["keys"], whole["keys"][common])
    assert "under 3 times" in trained.notes[-1]
    error = champion(home).trained.candidates["ranker"]
    assert trained.candidates["ranker"] == pytest.approx(error, abs=0.02)


def test_a_night_keeps_the_settings_and_builds_on_the_weights(home, run, tmp_path):
    previous = champion(home)
    trained = PIPELINE.train(run, lake_of(home), TrainRequest(previous=previous), tmp_path)
    assert trained.candidates == pytest.approx(previous.trained.candidates, abs=0.02)
    assert np.load(tmp_path / "dhmtp.npz")["epsilon_m"] == 100
    old, new = (
        np.load(folder / "ranker.npz")["turn_weight_1"] for folder in (previous.folder, tmp_path)
    )
    assert np.corrcoef(old.ravel(), new.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=15)
@given(
    walks=st.lists(
        st.lists(st.tuples(st.floats(-3, 16), st.floats(-3, 16)), min_size=1, max_size=6),
        min_size=1,
        max_size=4,
    ),
    steps=st.integers(1, 9),
    top=st.integers(1, 3),
)
def test_any_fixes_get_a_legal_forecast_or_a_reason(home, model, walks, steps, top):
    tracks = [
        np.column_stack([sample.BLOCK_M * np.array(walk), 1e9 + 40 * np.arange(len(walk))])
        for walk in walks
    ]
    rows = clean_rows(tracks, centre=sample.CORNER)
    forecaster = PIPELINE.load(champion(home), model)
    forecast = forecaster.predict(rows, lake_of(home), steps=steps, top=top).to_pandas()
    assert forecast.trip_id.nunique() == len(walks)
    assert (forecast.step.isna() == forecast.reason.notna()).all()
    for _, path in forecast.groupby(["trip_id", "rank"]):
        assert path.step.tolist() == list(range(1, steps + 1))
        assert path.probability.between(0, 1).all()
        assert all(is_a_legal_block(*pair) for pair in pairwise(path.junction))
