"""The demo's home, through the Python interface, MLflow and the command line."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

import trafficlib
from tests.tables import HEADER, flow_rows
from trafficlib.sample.files import sample_folder
from trafficlib.task import TASKS

COLUMNS = {
    "flow": "station issued_at horizon_min time flow_veh lower upper",
    "accel": "site recording vehicle_id frame horizon_s accel_mps2 lower upper cluster",
    "route": "trip_id step junction lon lat probability places eta_s",
}
RECENT = {"flow": "this_morning.txt", "accel": "recent.csv", "route": "recent"}


@pytest.fixture
def home(demo_home):
    return trafficlib.Home(demo_home)


def recent(home, task):
    return sample_folder(home.settings.home) / task / RECENT[task]


def recent_frame(home, task):
    """A cab's trace comes without trip ids. With them, every trip in it would be forecast."""
    return home.check(task, recent(home, task))[0].drop(columns="trip_id", errors="ignore")


@pytest.mark.parametrize("task", TASKS)
def test_the_demos_champions_beat_their_plainest_baseline(task, home):
    scores = home.load(task).version.evaluation()
    assert scores.error < 0.95 * max(scores.baselines.values())


@pytest.mark.parametrize("task", TASKS)
def test_files_frames_and_spark_tasks_give_one_forecast(task, home, cli, tmp_path):
    def from_files(*options):
        output = "--output", tmp_path / "forecast.parquet"
        cli("predict", task, recent(home, task), "--home", home.settings.home, *output, *options)
        return in_order(pd.read_parquet(tmp_path / "forecast.parquet"))

    def in_order(forecast):
        return forecast.sort_values(COLUMNS[task].split()[:5], ignore_index=True)

    expected = from_files()
    assert len(expected)
    assert set(COLUMNS[task].split()) <= set(expected)
    frame = recent_frame(home, task)
    for forecast in in_order(home.predict(task, frame)), from_files("--set=large_input_mb=1e-9"):
        pd.testing.assert_frame_equal(forecast, expected, atol=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_a_large_check_gives_what_a_small_one_does_with_no_jvm(task, home, cli, tmp_path):
    files = shutil.copytree(sample_folder(home.settings.home) / task, tmp_path / "files")
    text = next(path for path in sorted(files.rglob("*.txt")) if "meta" not in path.name)
    text.write_text(text.read_text() + "no row\n" + text.read_text().splitlines(True)[5])

    def arguments(name):
        outputs = "--output", tmp_path / f"{name}.parquet", "--set-aside", tmp_path / f"{name}.csv"
        return "check", task, files, *outputs, "--home", tmp_path / "home"

    said = cli(*arguments("small")).out
    command = sys.executable, "-m", "trafficlib", *arguments("large"), "--set=large_input_mb=1e-9"
    large_said = subprocess.check_output(command, env={"PATH": ""}, text=True)
    assert sorted(large_said.replace("large.", "small.").split("\n")) == sorted(said.split("\n"))
    small, large = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("small", "large"))
    pd.testing.assert_frame_equal(
        *(rows.sort_values(list(rows), ignore_index=True) for rows in (small, large))
    )
    assert "repeats another row" in (tmp_path / "small.csv").read_text()
    assert (tmp_path / "large.csv").read_text() == (tmp_path / "small.csv").read_text()
    assert not (tmp_path / "home").exists()


def test_a_large_input_may_mix_numbers_and_names_as_ids(home, cli, tmp_path):
    track = {"frame": range(30), "speed_mps": 10, "accel_mps2": 0}
    for recording, vehicle in (1, 7), (2, "van"):
        rows = pd.DataFrame(track).assign(recording=recording, vehicle_id=vehicle)
        rows.to_csv(tmp_path / f"{recording}.csv", index=False)
    options = "--home", home.settings.home, "--set=large_input_mb=1e-9"
    cli("predict", "accel", tmp_path, "--output", tmp_path / "out.parquet", *options)
    assert set(pd.read_parquet(tmp_path / "out.parquet")["vehicle_id"]) == {"7", "van"}


def test_a_spark_frame_gets_a_spark_frame(home, run):
    frame, _ = home.check("flow", recent(home, "flow"))
    columns = ["station", "time", "flow_veh"]
    forecast = home.predict("flow", run.spark.createDataFrame(frame[columns]))
    expected = home.predict("flow", frame[columns])["flow_veh"]
    assert sorted(row.flow_veh for row in forecast.collect()) == pytest.approx(sorted(expected))


def test_a_frame_is_ingested_once_and_can_be_taken_back(tmp_path):
    home = trafficlib.Home(tmp_path, settings={"flow.zone": "UTC"})
    frame = pd.DataFrame(flow_rows(), columns=HEADER)
    assert (home.ingest("flow", frame).id, home.ingest("flow", frame).id) == (1, 0)
    assert home.table("flow").count() == 30
    home.undo(home.batches()["id"][0])
    with pytest.raises(trafficlib.InputError, match="No flow data"):
        home.train("flow")


def test_mlflow_loads_each_champion_and_predicts_with_no_jvm(home, tmp_path):
    arguments = []
    for task in TASKS:
        recent_frame(home, task).to_parquet(tmp_path / task)
        arguments += [home.load(task).version.folder, tmp_path / task]
    script = """if True:
        import sys, mlflow.pyfunc, pandas
        for folder, rows in zip(sys.argv[1::2], sys.argv[2::2]):
            mlflow.pyfunc.load_model(folder).predict(pandas.read_parquet(rows)).to_parquet(rows)
    """
    no_java = {"PATH": "", "MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, "-c", script, *arguments], env=no_java, check=True)
    assert len(pd.read_parquet(tmp_path / "flow")) == 6 * 12
    for task in "accel", "route":  # these read nothing from the lake
        got, expected = pd.read_parquet(tmp_path / task), home.predict(task, recent(home, task))
        column = COLUMNS[task].split()[5]
        assert got[column].to_numpy() == pytest.approx(expected[column], abs=1e-3, nan_ok=True)


def test_the_demo_keeps_out_of_a_real_home(tmp_path, cli):
    (tmp_path / "lake").mkdir()
    assert "--home of its own" in cli("demo", "--home", tmp_path, code=2).err
