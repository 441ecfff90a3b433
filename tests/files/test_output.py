import csv
import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tests.tables import check, flow_rows, write
from trafficlib.files.output import in_zone, write_table, writing


def test_csv_times_carry_their_offset(tmp_path):
    times = [
        datetime(2018, 3, 11, 9, 55, tzinfo=UTC),
        datetime(2018, 3, 11, 10, 0, 0, 100_000, UTC),
    ]
    write_table(tmp_path / "t.csv", in_zone(pa.table({"time": times}), "America/Los_Angeles"))
    assert list(csv.reader((tmp_path / "t.csv").open())) == [
        ["time"],
        ["2018-03-11T01:55:00-08:00"],
        ["2018-03-11T03:00:00.100-07:00"],
    ]


def test_names_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path, cli):
    names = ["-5", "=1+1", "@home", "plain"]
    source = write(tmp_path / "in.csv", [row for name in names for row in flow_rows(name, 1)])
    cli("check", "flow", source, "--output", tmp_path / "out.csv")
    written = [row["station"] for row in csv.DictReader((tmp_path / "out.csv").open())]
    assert written == ["-5", "'=1+1", "'@home", "plain"]
    assert check(tmp_path / "out.csv")[0] == check(source)[0]


def test_geojson_holds_points_and_lines(tmp_path):
    table = pa.table(
        {"lon": [1.0, None], "lat": [2.0, None], "geometry": [None, [[1.0, 2.0], [3.0, 4.0]]]}
    )
    write_table(tmp_path / "t.geojson", table)
    features = json.loads((tmp_path / "t.geojson").read_text())["features"]
    assert [feature["geometry"] for feature in features] == [
        {"type": "Point", "coordinates": [1, 2]},
        {"type": "LineString", "coordinates": [[1, 2], [3, 4]]},
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), writing(path) as sink:  # noqa: PT012
        sink(pa.table({"a": [1]}))
        raise ZeroDivisionError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.csv", "old")]


def test_an_input_is_never_overwritten(tmp_path, cli):
    source = write(tmp_path / "in.csv", flow_rows())
    before = source.read_text()
    assert "also an input" in cli("check", "flow", tmp_path, "--output", source, code=2).err
    assert source.read_text() == before
