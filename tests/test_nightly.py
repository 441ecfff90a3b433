"""Simulated nights, on synthetic data."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from trafficlib.config import load_settings
from trafficlib.nightly.inbox import Inbox
from trafficlib.runtime.run import Run
from trafficlib.sample import accel
from trafficlib.sample.flow import freeway
from trafficlib.store.lake import open_lake
from trafficlib.store.registry import Registry

QUICK = "--config", Path(__file__).with_name("quick.toml")
ROWS = freeway(20, seed=1).rename(columns={"flow": "flow_veh"})[["station", "time", "flow_veh"]]


def days(first, last):
    return ROWS[ROWS["time"].dt.day.between(first, last)]


def deliver(home, name, rows, task="flow"):
    (home / "inbox" / task).mkdir(parents=True, exist_ok=True)
    rows.to_csv(home / "inbox" / task / name, index=False)
    return home / "inbox" / task / name


def night(cli, home, *options, code=0):
    summary = json.loads(cli("nightly", "--home", home, *QUICK, *options, code=code).out)
    assert summary["declined"] or summary == json.loads((home / "nightly/summary.json").read_text())
    return summary


def state(home):
    settings = load_settings(home)
    return (
        open_lake(settings, "flow").fingerprint(),
        Registry(settings, "flow").require_champion().number,
        (home / "forecasts" / "flow.csv").read_bytes(),
    )


@pytest.fixture(scope="module")
def first_night(tmp_path_factory, cli):
    """A weak champion from three days, and then a night that brings two weeks."""
    home = tmp_path_factory.mktemp("nightly")
    cli("ingest", "flow", deliver(home, "first.csv", days(1, 3)), "--home", home)
    cli("train", "flow", "--model", "gru", "--home", home, *QUICK, "--set", "flow.effort=0.01")
    deliver(home, "more.csv", days(4, 17))
    return home, night(cli, home, "--set", "nightly.drift_ratio=9")


@pytest.fixture
def home(first_night, tmp_path):
    return shutil.copytree(first_night[0], tmp_path / "moved")


def test_good_data_promotes_a_model(first_night):
    home, summary = first_night
    flow = summary["tasks"]["flow"]
    assert (flow["rows_added"], flow["promoted"], flow["champion"]) == (14 * 288 * 6, True, 2)
    registry = Registry(load_settings(home), "flow")
    assert "for version 1" in registry.entries()[-1].decision
    held_back = pd.Timestamp("2024-04-18T00:00-07:00") - registry.champion().trained.seen_until
    assert pd.Timedelta("24h") <= held_back <= pd.Timedelta("25h")
    assert set(pd.read_csv(flow["forecast"])["issued_at"]) == {"2024-04-17T23:55:00-07:00"}
    assert "for version 1" in Path(summary["report"]).read_text()


def test_with_nothing_new_nothing_is_done(home, cli):
    before = state(home)
    night(cli, home)  # the first after the move
    summary = night(cli, home)
    assert summary["report"] is summary["tasks"]["flow"]["challenger"] is None
    assert state(home) == before


@pytest.mark.parametrize(
    ("spoil", "cause"), [(lambda flow: 0 * flow + 77, "stuck"), (lambda flow: 12 * flow, "units")]
)
def test_a_night_of_corrupt_data_harms_nothing(spoil, cause, home, cli):
    before, rows = state(home), days(18, 18)
    path = deliver(home, "bad.csv", rows.assign(flow_veh=spoil(rows["flow_veh"])))
    for _ in range(2):  # a monitor hears of it every night
        assert cause in night(cli, home, code=2)["tasks"]["flow"]["held"][str(path)]
    assert state(home) == before
    assert cause in (home / "report" / "index.html").read_text()


def test_one_tasks_failure_does_not_stop_the_others_and_a_worse_model_is_not_promoted(home, cli):
    (home / "lake" / "route").mkdir()
    (home / "lake" / "route" / "manifest.json").write_text("{")
    tracks = [accel.recording(1_717_425_000_000 + 900_000 * at, 12, at) for at in range(2)]
    small = "--set", "accel.models=['mlp']"
    deliver(home, "1.csv", tracks[0], "accel")
    (home / "inbox" / "accel" / "cut.csv.gz").write_bytes(b"\x1f\x8b\x08")
    tasks = night(cli, home, *small, code=1)["tasks"]
    assert tasks["route"]["error"]
    assert (tasks["accel"]["champion"], len(tasks["accel"]["held"])) == (1, 1)

    shutil.rmtree(home / "lake" / "route")
    (home / "inbox" / "accel" / "cut.csv.gz").unlink()
    deliver(home, "2.csv", tracks[1], "accel")
    ruinous = "--set", "accel.mlp.learning_rate=0.5", "--set", "accel.mlp.epochs=1"
    alarmed = "--set", "nightly.drift_ratio=0.01"
    result = night(cli, home, *small, *ruinous, *alarmed, code=3)["tasks"]["accel"]
    assert (result["challenger"], result["champion"], result["drifted"]) == (2, 1, True)
    assert result["decision"].startswith("not promoted")


def test_stale_input_is_reported_and_old_logs_go(home, cli):
    (home / "logs").mkdir(exist_ok=True)
    for name in "old.log", "new.log":
        (home / "logs" / name).touch()
    os.utime(home / "logs" / "old.log", (0, 0))
    assert night(cli, home, "--set", "nightly.stale_hours=1e-9", code=3)["tasks"]["flow"]["stale"]
    assert [path.name for path in (home / "logs").iterdir()] == ["new.log"]


def test_a_second_run_at_the_same_time_declines(home, cli):
    with FileLock(home / "locks" / "nightly.lock"):
        assert night(cli, home, code=4)["status"] == "declined"


def test_ingesting_a_held_file_by_hand_accepts_it(home, cli):
    path = deliver(home, "odd.csv", days(18, 18).assign(flow_veh=77))
    inbox = Inbox(load_settings(home), "flow", {})
    inbox.ingest_new(Run(load_settings(home)))
    assert str(path) in inbox.held()
    cli("ingest", "flow", path, "--home", home)
    assert Inbox(load_settings(home), "flow", inbox.seen).held() == {}
