"""The task through its commands, on real Spark."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.accel.tables import own, read
from trafficlib import training
from trafficlib.accel.models.storage import load_model
from trafficlib.accel.split import Part, part_of
from trafficlib.config import load_settings
from trafficlib.files.find import find_sources
from trafficlib.runtime.run import Run
from trafficlib.sample.accel import recording
from trafficlib.store.ingest import Implausible, ingest
from trafficlib.store.lake import open_lake
from trafficlib.store.registry import Registry
from trafficlib.task import ReadOptions, TrainRequest, intake_of

QUICK = ["accel.max_windows=20000", "accel.max_clusters=2", "accel.mlp.members=1"]
QUICK += ["accel.mlp.max_steps=500", "accel.recurrent.max_steps=60"]
KEY = ["recording", "vehicle_id", "frame"]


def options(home, pairs=()):
    return ["--home", home, *(f"--set={pair}" for pair in pairs)]


def table(evaluation, title):
    [found] = (panel for panel in evaluation.panels if panel.title == title)
    return pd.DataFrame(found.rows)


@pytest.fixture(scope="module")
def home(cli, accel_sample, tmp_path_factory):
    home = tmp_path_factory.mktemp("accel-home")
    cli("ingest", "accel", *accel_sample.history, *options(home))
    cli("train", "accel", *options(home, QUICK))
    return home


@pytest.fixture(scope="module")
def scored(home):
    pieces = []
    _, evaluation = training.evaluate(Run(load_settings(home)), "accel", sink=pieces.append)
    return evaluation, pd.concat(piece.to_pandas() for piece in pieces)


@pytest.fixture
def predict(cli, home, tmp_path):
    def run(tracks, *more):
        tracks.to_csv(tmp_path / "in.csv", index=False)
        output = tmp_path / "out.parquet"
        cli("predict", "accel", tmp_path / "in.csv", "--output", output, *options(home), *more)
        return pd.read_parquet(output)

    return run


def test_the_model_beats_every_baseline_on_unseen_vehicles(scored):
    evaluation, rows = scored
    assert evaluation.error < 0.95 * min(evaluation.baselines.values())
    assert (part_of(*rows[KEY[:2]].to_numpy().T, fold=0) == Part.TEST).all()
    assert 0.86 < rows["actual"].between(rows["lower"], rows["upper"]).mean() < 0.94


def test_the_scores_follow_from_the_forecasts_and_the_files(scored, sample_rows):
    evaluation, rows = scored
    later = rows.assign(frame=rows["frame"] + (10 * rows["horizon_s"]).round().astype(int))
    actual = later[KEY].merge(sample_rows.to_pandas(), how="left")["accel_mps2"].to_numpy()
    np.testing.assert_allclose(rows["actual"], actual, atol=1e-6)
    squared = (rows["accel_mps2"].to_numpy() - actual) ** 2
    assert (evaluation.error, evaluation.scored) == pytest.approx(
        (squared.mean() ** 0.5, len(rows))
    )
    served = table(evaluation, "Skill with 10 s of history").iloc[0]
    for seconds in 1, 2, 5:
        within = rows["horizon_s"].to_numpy() <= seconds
        skill = 1 - squared[within].sum() / (actual[within] ** 2).sum()
        assert served[f"skill {seconds} s"] == pytest.approx(skill, abs=0.001)
    by_cluster = table(evaluation, "By cluster, with 10 s of history").set_index(
        ["data", "network"]
    )
    cluster = rows["cluster"].to_numpy()
    rmse = [squared[cluster == n].mean() ** 0.5 for n in (1, 2)]
    expected = [*rmse, np.average(rmse, weights=np.bincount(cluster)[1:])]
    found = by_cluster.xs(served["model"], level="network")["RMSE 5 s"]
    assert found.tolist() == pytest.approx(expected, abs=0.001)


def test_predict_gives_what_evaluate_scored(scored, sample_rows, predict):
    _, rows = scored
    recording, vehicle_id, frame = rows[KEY].iloc[500]
    seen = sample_rows.to_pandas().query(f"recording == {recording} and frame <= {frame}")
    mine = f"recording == {recording} and vehicle_id == {vehicle_id} and frame == {frame}"
    columns = ["horizon_s", "accel_mps2", "lower", "upper", "cluster", "speed_mps", "distance_m"]
    live = predict(seen).query(mine)
    assert len(live) == 50
    np.testing.assert_allclose(live[columns], rows.query(mine)[columns], atol=1e-4)


def test_two_seconds_get_a_forecast_and_less_a_reason(predict):
    after_a_gap = own("bus", [*range(100), *range(200, 205)])
    rows = predict(pd.concat([own("car", range(20)), own("van", range(19)), after_a_gap]))
    car = rows[rows["vehicle_id"] == "car"]
    assert car["horizon_s"].tolist() == [n / 10 for n in range(1, 51)]
    assert (car["lower"] <= car["accel_mps2"]).all()
    assert car["reason"].isna().all()
    reasons = rows.dropna(subset="reason").set_index("vehicle_id")["reason"]
    assert "1.9 s of history" in reasons["van"]
    assert "0.5 s of history" in reasons["bus"]


@pytest.mark.parametrize(
    "dropped",
    [["Preceding", "Lane_ID"], ["Local_X", "Local_Y", "Location"], ["Preceding", "Space_Headway"]],
)
def test_the_model_works_without_some_columns(predict, dropped):
    whole = recording(1_720_000_000_000, 12, seed=3).drop(columns=dropped)
    age = whole.groupby("Vehicle_ID").cumcount()
    actual = whole["v_Acc"][age.between(150, 199)].to_numpy() * 0.3048
    errors = predict(whole[age < 150])["accel_mps2"] - actual
    assert np.square(errors).mean() < 0.9 * np.square(actual).mean()


def test_a_large_input_gives_the_same_forecasts_through_spark(predict):
    tracks = pd.concat(recording(1_720_000_000_000 + 900_000 * n, 1, seed=0) for n in range(3))
    local, spark = (
        predict(tracks, *more).sort_values([*KEY, "horizon_s"], ignore_index=True)
        for more in ([], ["--set=large_input_mb=0.001"])
    )
    assert len(local) == 9 * 50
    pd.testing.assert_frame_equal(local, spark, atol=1e-4)


def test_predict_needs_neither_spark_nor_torch(home, accel_sample):
    command = [sys.executable, "-X", "importtime", "-m", "trafficlib", "predict", "accel"]
    command += [*accel_sample.recent, "--home", home, "--model", "hybrid"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"numpy", "pyspark", "torch", "sklearn"} == {"numpy"}


def test_with_no_files_the_newest_recording_is_forecast(cli, home, tmp_path):
    cli("predict", "accel", "--output", tmp_path / "out.csv", *options(home))
    rows = pd.read_csv(tmp_path / "out.csv")
    assert (rows["recording"].unique().tolist(), len(rows)) == ([1_717_425_900_000], 45 * 50)


def test_a_warm_start_is_no_worse_than_where_it_started(home):
    run = Run(load_settings(home, pairs=QUICK))
    previous = Registry(run.settings, "accel").champion()
    request = TrainRequest(previous=previous)
    version = training.train_version(run, open_lake(run.settings, "accel"), request)
    assert "Started from the previous version" in version.trained.notes[-1]
    assert version.trained.candidates["gru"] <= previous.trained.candidates["gru"] + 1e-6
    old, new = (load_model(each.folder).networks for each in (previous, version))
    of_clusters = [name for name in old if "cluster" in name]
    assert of_clusters
    for name in of_clusters:
        np.testing.assert_equal(new[name].weights, old[name].weights)


def test_a_stuck_feed_is_held_back(home, tmp_path):
    run, path = Run(load_settings(home)), tmp_path / "stuck.csv"
    recording(1_720_000_000_000, 2, seed=0).assign(v_Vel=30.0).to_csv(path, index=False)
    with pytest.raises(Implausible, match="stuck"):
        ingest(run, intake_of("accel"), find_sources([path]), ReadOptions(run.settings), vet=True)


def test_the_papers_settings_give_its_tables(cli, accel_sample, tmp_path):
    paper = Path(__file__).parents[2] / "conf/paper.toml"
    pairs = ["accel.recurrent.epochs=1", "accel.recurrent.units=8", "accel.max_clusters=2"]
    run = Run(load_settings(tmp_path, paper, pairs))
    cli("ingest", "accel", *accel_sample.history, *options(tmp_path))
    version = training.train(run, "accel")
    sizes = read(*accel_sample.history)[0].to_pandas().groupby(KEY[:2]).size()
    trained_on = part_of(*sizes.index.to_frame().to_numpy().T, fold=0) == Part.TRAIN
    segments = (sizes[trained_on & (sizes >= 600)] // 200).sum()
    assert version.trained.notes[0].startswith(f"Fitted on {segments} windows")
    assert not load_model(version.folder).networks["lstm"].reads_context
    _, evaluation = training.evaluate(run, "accel")
    for history in "10 s", "2 s":
        rows = table(evaluation, f"By cluster, with {history} of history")
        assert set(rows["data"]) == {
            *("cluster 1", "cluster 2", "weighted average", "best combination", "unclustered")
        }
        assert rows.filter(like="RMSE").notna().all(axis=None)


def test_real_us101(cli, data, tmp_path):
    cli("ingest", "accel", data / "accel/us101.csv.gz", *options(tmp_path))
    quick = ["accel.mlp.members=1", "accel.mlp.max_steps=1000", "accel.max_windows=60000"]
    cli("train", "accel", "--model", "mlp", *options(tmp_path, quick))
    _, evaluation = training.evaluate(Run(load_settings(tmp_path)), "accel")
    served = table(evaluation, "Skill with 10 s of history").iloc[0]
    assert (served[["skill 1 s", "skill 2 s", "skill 5 s"]] > [0.33, 0.21, 0.10]).all()
    assert 88 <= served["coverage (%)"] <= 92
