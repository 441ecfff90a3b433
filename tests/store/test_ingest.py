"""The lake loses nothing, counts nothing twice, and can take any batch back."""

import csv
import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.tables import as_text, check, flow_rows, write
from trafficlib.config import load_settings
from trafficlib.files import text
from trafficlib.files.find import find_sources
from trafficlib.files.ledger import FileReport
from trafficlib.files.read import read_file
from trafficlib.runtime.run import Run
from trafficlib.store import staging
from trafficlib.store.ingest import ingest
from trafficlib.store.lake import Draft, open_lake, read_manifest
from trafficlib.task import ReadOptions, intake_of

UNNAMED = ["time", "flow_veh", "speed_mps"]


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def stored(home):
    lake = open_lake(load_settings(home), "flow")
    return lake.read().sort_by("station")["flow_veh"].to_pylist() if lake.rows() else []


def files_of(home):
    return {
        path: path.read_bytes() for path in (home / "lake" / "flow").rglob("*") if path.is_file()
    }


def test_repeats_overlaps_corrections_and_undo(tmp_path, home, cli):
    def add(path):
        return cli("ingest", "flow", path, "--home", home).out

    rows = flow_rows(count=600)
    first = write(tmp_path / "first.csv", rows[:400])
    assert "kept 400" in add(first)

    before = files_of(home)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(first.read_bytes()))
    assert "Nothing new" in add(shutil.copy(first, tmp_path / "copy.csv"))
    assert "Nothing new" in add(tmp_path / "packed.gz")
    assert files_of(home) == before

    assert "kept 200, set aside 100" in add(write(tmp_path / "overlap.csv", rows[300:]))
    assert "3 rows replaced" in add(write(tmp_path / "fixed.csv", flow_rows(count=3, flow=7)))
    assert stored(home) == [7, 8, 9, *range(103, 700)]

    cli("batches", "undo", "flow-3", "--home", home)
    assert stored(home) == list(range(100, 700))
    cli("batches", "undo", "flow-1", "--home", home)
    assert stored(home) == list(range(400, 700))
    assert cli("batches", "list", "--home", home).out.count("undone") == 2
    assert "no stored batch" in cli("batches", "undo", "flow-1", "--home", home, code=2).err


def test_new_files_leave_other_shards_alone(tmp_path, home, cli):
    cli("ingest", "flow", write(tmp_path / "old.csv", flow_rows(count=600)), "--home", home)
    before = open_lake(load_settings(home), "flow").parts()
    new = write(tmp_path / "new.csv", flow_rows(start=datetime(2018, 4, 1)))
    cli("ingest", "flow", new, "--home", home)
    after = open_lake(load_settings(home), "flow").parts()
    assert len(after) == len(before) + 1
    assert all(after[shard] == part for shard, part in before.items())


def test_a_guessed_name_never_merges_two_detectors(tmp_path, home, cli):
    one, two = (
        write(tmp_path / "in" / name, [row[1:] for row in flow_rows(flow=flow)], header=UNNAMED)
        for name, flow in [("1.csv", 100), ("2.csv", 500)]
    )
    assert "--station" in cli("ingest", "flow", one.parent, "--home", home, code=2).err
    assert stored(home) == []
    cli("ingest", "flow", one, "--home", home)
    assert "2.csv, line 2" in cli("ingest", "flow", two, "--home", home, code=2).err
    cli("ingest", "flow", two, "--station", "other", "--home", home)
    assert stored(home) == [*range(100, 130), *range(500, 530)]


def test_nor_two_that_share_no_time_but_differ_in_their_lanes(tmp_path, home, cli):
    def export(name, day, lanes):
        rows = [[f"3/{day}/2018 0:{at:02}", "50", lanes] for at in range(0, 60, 5)]
        header = ["5 Minutes", "Flow (Veh/5 Minutes)", "# Lane Points"]
        return write(tmp_path / "in" / name, rows, header=header)

    cli("ingest", "flow", export("1.csv", 20, "4"), export("2.csv", 21, "4"), "--home", home)
    other = export("3.csv", 22, "1")
    for command in ["check", "flow", other.parent], ["ingest", "flow", other]:
        error = cli(*command, "--home", home, code=2).err
        assert "3.csv names no station and has a lane count of 1" in error
        assert "--station" in error
    assert len(stored(home)) == 24


def test_rows_set_aside_are_stored_and_a_refusal_changes_nothing(tmp_path, home, cli):
    rows = flow_rows()
    rows[4][2] = "1o4"
    source = write(tmp_path / "f.csv", [*rows, rows[0]])
    cli("ingest", "flow", source, "--home", home)
    cli("batches", "show", "flow-1", "--output", tmp_path / "aside.csv", "--home", home)
    assert list(csv.reader((tmp_path / "aside.csv").open()))[1:] == [
        [str(source), "6", "flow_veh is not a number"],
        [str(source), "32", "repeats another row"],
    ]
    before = files_of(home)
    (tmp_path / "cut.csv").write_text(as_text(flow_rows("b"))[:-12])
    good = write(tmp_path / "good.csv", flow_rows("c"))
    assert (
        "cut.csv" in cli("ingest", "flow", good, tmp_path / "cut.csv", "--home", home, code=2).err
    )
    assert files_of(home) == before


def test_an_ingest_that_dies_before_its_commit_is_completed_by_the_next(tmp_path, home, cli):
    cli("ingest", "flow", write(tmp_path / "a.csv", flow_rows("a")), "--home", home)
    second = write(tmp_path / "b.csv", flow_rows("b", flow=500))
    with pytest.MonkeyPatch.context() as dying:
        dying.setattr(Draft, "commit", lambda *_: 1 / 0)
        dying.setattr("trafficlib.store.lake._sweep", lambda *_: None)  # the dead do not tidy up
        cli("ingest", "flow", second, "--home", home, code=1)
    assert stored(home) == list(range(100, 130))
    orphans = files_of(home).keys() - {
        home / "lake/flow" / path
        for path in ("manifest.json", *read_manifest(load_settings(home), "flow").paths())
    }
    cli("ingest", "flow", second, "--home", home)
    assert stored(home) == [*range(100, 130), *range(500, 530)]
    assert orphans
    assert not any(path.exists() for path in orphans)


def test_two_ingests_at_once_both_arrive(tmp_path, home):
    settings = load_settings(home)
    Run(settings).context  # noqa: B018 - one Spark for both

    def add(name):
        sources = find_sources([write(tmp_path / f"{name}.csv", flow_rows(name))])
        return ingest(Run(settings), intake_of("flow"), sources, ReadOptions(settings)).id

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(add, "ab")) == [1, 2]
    assert stored(home) == 2 * list(range(100, 130))


def test_the_shares_of_a_large_file_hold_each_line_once(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr(staging, "SHARE_BYTES", 1000)
    [source] = find_sources([write(tmp_path / "f.csv", flow_rows(count=600))])
    report, options = FileReport(source=0, name="f"), ReadOptions(load_settings())
    tasks = staging._plan([(source, report)], slots=3)
    lines = [
        [
            line
            for _, rows in read_file(intake_of("flow"), source, options, report, task.share)
            for line in rows.kept["line"].to_pylist()
        ]
        for [task] in tasks
    ]
    assert min(map(len, lines)) > 100
    assert sorted(line for share in lines for line in share) == list(range(2, 602))


def test_the_lake_holds_what_check_shows_wherever_the_home_moves(tmp_path, home, cli, run):
    source = write(tmp_path / "f.csv", flow_rows("b") + flow_rows("a"))
    cli("ingest", "flow", source, "--home", home)
    lake = open_lake(load_settings(home.rename(tmp_path / "moved here")), "flow")
    assert lake.read() == check(source)[0]
    assert lake.frame(run.spark).groupBy().sum("flow_veh").first()[0] == 2 * sum(range(100, 130))


def test_a_newer_lake_is_refused(home, cli):
    (home / "lake/flow").mkdir(parents=True)
    (home / "lake/flow/manifest.json").write_text(json.dumps({"format": 99}))
    assert "format 99" in cli("train", "flow", "--home", home, code=2).err
