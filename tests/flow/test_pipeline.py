"""Training, evaluating and predicting on the synthetic freeway, with real Spark and H2O."""

import subprocess
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from trafficlib.errors import InputError
from trafficlib.files.find import find_sources
from trafficlib.flow.inputs.neighbours import read_links
from trafficlib.flow.intake import INTAKE
from trafficlib.flow.models.stored import CANDIDATES, MOJO, Models
from trafficlib.flow.models.tabular import Dense
from trafficlib.home import Home
from trafficlib.runtime.run import Run
from trafficlib.store.ingest import Implausible, ingest
from trafficlib.store.lake import open_lake
from trafficlib.task import ReadOptions, TrainRequest
from trafficlib.training import train_version

NOW = pd.Timestamp("2024-04-17T07:30-07:00")
VALUES = ["flow_veh", "lower", "upper"]
FIRST, DEAD = "990101", "990131"


@pytest.fixture(scope="module")
def evaluated(trained, tmp_path_factory):
    output = tmp_path_factory.mktemp("scores") / "forecasts.parquet"
    return trained.evaluate("flow", output=output), pd.read_parquet(output)


@pytest.fixture(scope="module")
def alone(trained, tmp_path_factory):
    """Forecasts by the trained version with an empty lake."""
    settings = {"lake": str(tmp_path_factory.mktemp("empty"))}
    return Home(trained.settings.home, settings=settings).load("flow").predict


def test_every_candidate_beats_the_last_value_and_the_best_is_served(trained, evaluated):
    summary = trained.load("flow").version.trained
    assert set(summary.candidates) == set(CANDIDATES)
    assert summary.candidates[summary.served] == min(summary.candidates.values())
    table = next(panel for panel in evaluated[0].panels if panel.title == "All horizons together")
    errors = {row["model"]: row["MAE"] for row in table.rows}
    assert max(errors[name] for name in CANDIDATES) < errors["last value"]
    assert errors[summary.served] < 0.9 * errors["weekly profile"]


def test_the_scores_are_those_of_the_written_forecasts(evaluated, rows):
    evaluation, forecasts = evaluated
    assert len(forecasts) == 6 * 12 * (4 * 288 - 11)
    both = forecasts.merge(rows, on=["station", "time"], suffixes=("", "_stored"))
    assert both["actual"].equals(both["flow_veh_stored"])
    dead = (both["station"] == DEAD) & (both["time"].dt.day == 16)
    assert both["scored"].equals((both["observed_share"] > 0) & ~dead)
    scored = both[both["scored"]]
    assert evaluation.scored == len(scored)
    assert evaluation.error == pytest.approx(
        (scored["flow_veh"] - scored["actual"]).abs().mean(), 1e-4
    )
    assert 0.86 < scored["actual"].between(scored["lower"], scored["upper"]).mean() < 0.94
    assert (forecasts["lower"] >= 0).all()
    assert forecasts["flow_veh"].between(forecasts["lower"], forecasts["upper"]).all()


def test_bad_detector_days_are_listed(evaluated):
    table = next(panel for panel in evaluated[0].panels if panel.title.startswith("Unhealthy"))
    assert [list(row.values()) for row in table.rows] == [
        ["2024-04-16", DEAD, "dead"],
        ["2024-04-15", "990111", "mostly imputed"],
    ]


def test_predict_agrees_with_evaluate_and_ignores_later_data(trained, evaluated, alone, rows):
    replayed = evaluated[1].query("issued_at == @NOW").sort_values(["station", "horizon_min"])
    with_later_data = trained.predict("flow", rows[rows["time"] == NOW])
    without = alone(rows[rows["time"] <= NOW])
    assert with_later_data["time"].tolist() == replayed["time"].tolist()
    assert with_later_data[VALUES].equals(without[VALUES])
    np.testing.assert_allclose(without[VALUES], replayed[VALUES], atol=0.01)


def test_a_station_is_not_told_the_future_by_its_neighbours(alone, rows):
    past = rows[rows["time"] <= NOW]
    others_later = rows[(rows["time"] > NOW) & (rows["station"] != FIRST)].assign(flow_veh=999.0)
    before, after = (
        alone(each).query("station == @FIRST")[VALUES]
        for each in (past, pd.concat([past, others_later]))
    )
    np.testing.assert_allclose(before, after, atol=0.002)


def test_each_forecast_is_marked_with_its_basis(alone, rows):
    past = rows[rows["time"] <= NOW].copy()
    age = NOW - past["time"]
    for station, blank in (("990111", "15min"), ("990121", "5h"), (DEAD, "30D")):
        past.loc[(past["station"] == station) & (age < blank), "flow_veh"] = np.nan
    past = past[(past["station"] != "990141") | (age < "2h")]
    past.loc[past["station"] == "990151", "station"] = "new"
    forecast = alone(past)
    first = forecast.groupby("station").first()
    assert first["basis"].tolist() == [
        "full",
        "gap",
        "stale",
        "stale",
        "short history",
        "new station",
    ]
    np.testing.assert_array_equal(first["data_age_min"], [0, 15, 300, np.nan, 0, 0])
    assert first["reason"].notna().tolist() == first["flow_veh"].isna().tolist()
    assert first.index[first["flow_veh"].isna()].tolist() == [DEAD]
    actual = rows.replace({"station": {"990151": "new"}})
    both = forecast.dropna(subset="flow_veh").merge(actual, on=["station", "time"])
    totals = both.groupby("station")[["flow_veh_x", "flow_veh_y"]].sum()
    np.testing.assert_allclose(totals["flow_veh_x"], totals["flow_veh_y"], rtol=0.3)


def test_a_stray_late_row_costs_no_station_its_forecast(trained, rows, tmp_path):
    stray = rows.tail(1).assign(station="stray", time=NOW + pd.Timedelta("100D"))
    Home(tmp_path).ingest(
        "flow", pd.concat([rows[rows["time"].between(NOW.floor("D"), NOW)], stray])
    )
    forecast = Home(trained.settings.home, settings={"lake": str(tmp_path / "lake")}).predict(
        "flow"
    )
    assert forecast["flow_veh"].notna().all()
    assert forecast["basis"].value_counts().to_dict() == {"stale": 72, "new station": 12}
    assert (forecast.query("basis == 'stale'")["issued_at"] == NOW).all()


def test_predict_from_the_lake_loads_neither_spark_nor_torch(trained):
    script = (
        "import sys; from trafficlib.home import Home\n"
        "forecast = Home(sys.argv[1]).predict('flow')\n"
        "print(len(forecast), forecast.issued_at.min(), {'pyspark', 'torch'} & set(sys.modules))"
    )
    said = subprocess.check_output([sys.executable, "-c", script, trained.settings.home], text=True)
    assert said.strip() == "72 2024-04-17 23:55:00-07:00 set()"


def test_the_stored_weights_equal_the_mojo(trained, tmp_path):
    folder = trained.load("flow").version.folder
    models = Models.load(folder)
    network = Dense(*models.plan.dense["dnn"], models.arrays["dnn"])
    values = np.random.default_rng(0).normal(size=(50, len(network.inputs)))
    table = pd.DataFrame(values, columns=network.inputs)
    table.to_csv(tmp_path / "in.csv", index=False)
    jar = files("h2o") / "backend/bin/h2o.jar"
    scorer = [
        "java",
        "-cp",
        jar,
        "hex.genmodel.tools.PredictCsv",
        "--decimal",
        "--mojo",
        folder / MOJO,
    ]
    paths = ["--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv"]
    subprocess.run([*scorer, *paths], check=True, capture_output=True)
    ours = network.apply({name: table[name].to_numpy() for name in table})
    np.testing.assert_allclose(ours, pd.read_csv(tmp_path / "out.csv")["predict"], atol=1e-4)


def night(trained, home, validate_from, drifted=False):
    previous = trained.load("flow").version
    settings = trained.settings.model_copy(update={"home": home})
    request = TrainRequest(None, pd.Timestamp(validate_from), NOW, previous, drifted)
    version = train_version(Run(settings), open_lake(trained.settings, "flow"), request)
    old, new = (Models.load(each.folder) for each in (previous, version))
    assert new.plan.chosen == old.plan.chosen
    before, after = (each.arrays["mlp/0/0"]["output"].ravel() for each in (old, new))
    assert 0.9 < np.corrcoef(before, after)[0, 1] < 1
    assert set(version.trained.candidates) == set(CANDIDATES)
    assert [each.title for each in version.trained.panels] == [
        each.title for each in previous.trained.panels
    ]
    return old, new, version


def test_a_night_with_little_that_is_new_needs_no_h2o(trained, tmp_path, monkeypatch):
    monkeypatch.delattr(Run, "h2o")
    old, new, version = night(trained, tmp_path, "2024-04-13T00:00-07:00")
    for name in "dnn", "ridge", "gru":
        np.testing.assert_equal(new.arrays[name], old.arrays[name])
    assert (version.folder / MOJO).read_bytes() == (
        trained.load("flow").version.folder / MOJO
    ).read_bytes()
    assert new.plan.fitted_in_full == old.plan.validate_from


@pytest.mark.parametrize(("day", "drifted"), [(15, False), (13, True)])
def test_after_much_new_data_or_drift_a_night_fits_every_model(trained, tmp_path, day, drifted):
    old, new, _ = night(trained, tmp_path, f"2024-04-{day}T00:00-07:00", drifted)
    for name, weights in ("ridge", "matrix_0"), ("gru", "output.bias"):
        assert not np.array_equal(new.arrays[name][weights], old.arrays[name][weights])
    assert new.plan.fitted_in_full is None


def test_several_groups_learn_from_the_first_and_forecast_alike_in_spark(rows, tmp_path):
    home = Home(tmp_path, settings={"flow.effort": 0.2, "flow.members": 1, "flow.group_size": 2})
    history = rows[rows["time"].dt.day <= 9]
    home.ingest("flow", history[(history["station"] != FIRST) | (history["time"].dt.day > 3)])
    models = Models.load(home.train("flow", model="mlp").folder)
    assert FIRST in models.plan.groups[-1]  # it has the least to teach
    first, *others = (models.arrays[f"mlp/{group}/0"]["output"].ravel() for group in range(3))
    assert all(0.9 < np.corrcoef(first, other)[0, 1] < 1 for other in others)

    today = rows[rows["time"].dt.day == 10].replace({"station": {FIRST: "new"}})
    spread = Home(tmp_path, settings={"large_input_mb": 1e-9}).predict("flow", today)
    spread = spread.sort_values(["station", "time"], ignore_index=True)
    pd.testing.assert_frame_equal(spread, home.predict("flow", today), atol=0.002)


def test_training_sees_nothing_from_until_on(rows, tmp_path):
    """Also on three days with nothing measured, in several groups."""
    rows = rows[rows["time"].dt.day <= 3].assign(observed_share=0.0)
    changed = rows.assign(flow_veh=rows["flow_veh"].where(rows["time"].dt.day < 3, 55))
    arrays = []
    for name, each in (("same", rows), ("changed", changed)):
        settings = {"flow.effort": 0.02, "flow.members": 1, "flow.group_size": 3}
        home = Home(tmp_path / name, settings=settings)
        home.ingest("flow", each)
        version = home.train("flow", model="mlp", until="2024-04-03")
        arrays.append(Models.load(version.folder).arrays)
    assert "training data: 12 mostly imputed" in " ".join(version.trained.notes)
    assert {"mlp/0/0", "mlp/1/0", "intervals/mlp"} < set(arrays[0])
    np.testing.assert_equal(*arrays)
    with pytest.raises(InputError, match="Unscored: stations 990101"):
        home.evaluate("flow")


def test_too_little_data_is_explained(rows, tmp_path):
    home = Home(tmp_path)
    home.ingest("flow", rows[rows["station"] == FIRST].head(20))
    with pytest.raises(InputError, match="at least a day"):
        home.train("flow")


def test_a_corrupt_night_is_held_and_a_quiet_one_is_not(rows, run, tmp_path):
    def add(day, **options):
        path = tmp_path / "day.parquet"
        day.to_parquet(path)
        return ingest(
            run, INTAKE, find_sources([path]), ReadOptions(run.settings, **options), vet=True
        )

    (tmp_path / "links.txt").write_text("from,to,cost\n1,2,9\n1,2,9\n")
    add(rows[rows["time"].dt.day.isin([4, 5])], links=str(tmp_path / "links.txt"))
    assert read_links(open_lake(run.settings, "flow")) == [("1", "2")]
    saturday = rows[rows["time"].dt.day == 6]
    for corrupt, message in [
        (saturday.assign(flow_veh=123.0), "stuck"),
        (saturday.assign(flow_veh=saturday["flow_veh"] * 12), "flow_veh .* units"),
        (saturday.assign(speed_mps=saturday["speed_mps"] * 1.61), "speed_mps .* units"),
    ]:
        with pytest.raises(Implausible, match=message):
            add(corrupt)
    assert add(saturday).kept == len(saturday)
