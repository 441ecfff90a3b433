"""A file as people really save it gives the same rows as a clean one."""

import gzip
import io
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from tests.tables import HEADER, as_text, check, flow_rows, write
from trafficlib.errors import InputError
from trafficlib.files import text

ROWS = flow_rows(station="Peñasquitos", flow=990)
CLEAN = as_text(ROWS)


def changed(column, change, separator=","):
    rows = [[change(cell) if at == column else cell for at, cell in enumerate(row)] for row in ROWS]
    return as_text(rows, separator)


def dated(layout):
    return changed(1, lambda cell: datetime.fromisoformat(cell).strftime(layout)).encode()


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("week/flow.csv.gz", gzip.compress(content))
        file.writestr("__MACOSX/week/._flow.csv", b"\0\5")
    return archive.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    for rows in ROWS[:10], ROWS[10:]:
        sheet = book.create_sheet()
        sheet.append(HEADER)
        for station, time, flow, speed in rows:
            sheet.append([station, datetime.fromisoformat(time), int(flow), float(speed)])
    book.save(content := io.BytesIO())
    return content.getvalue()


FORMS = {
    "windows line ends": lambda: CLEAN.replace("\n", "\r\n").encode(),
    "old mac line ends": lambda: CLEAN.replace("\n", "\r").encode(),
    "no last line end": lambda: CLEAN.rstrip().encode(),
    "byte-order mark": lambda: CLEAN.encode("utf-8-sig"),
    "utf-16": lambda: as_text(ROWS, "\t").encode("utf-16"),
    "windows-1252": lambda: CLEAN.encode("cp1252"),
    "pipes": lambda: as_text(ROWS, "|").encode(),
    "spaces after commas": lambda: as_text(ROWS, ", ").encode(),
    "decimal commas": lambda: changed(3, lambda cell: cell.replace(".", ","), ";").encode(),
    "quoted decimal commas": lambda: changed(
        3, lambda cell: f'"{cell}"'.replace(".", ",")
    ).encode(),
    "thousands": lambda: changed(2, lambda cell: f'"{int(cell):,}"').encode(),
    "upper-case header": lambda: as_text(ROWS, header=[name.upper() for name in HEADER]).encode(),
    "title rows": lambda: ("Flow, March\n\n" + CLEAN).encode(),
    "blank rows": lambda: CLEAN.replace("\n", "\n\n,,,\n", 3).encode(),
    "spare separators": lambda: as_text([[*row, ""] for row in ROWS]).encode(),
    "newest first": lambda: as_text(ROWS[::-1]).encode(),
    "day first": lambda: dated("%d.%m.%Y %H:%M:%S"),
    "short year and noon": lambda: dated("%-m/%-d/%y %-I:%M %p"),
    "offset": lambda: dated("%Y-%m-%dT%H:%M:%S-07:00"),
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "gzip in zip": lambda: zipped(CLEAN.encode()),
    "workbook of two sheets": workbook,
    "parquet": lambda: pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_rows_however_saved(form, tmp_path):
    (tmp_path / "download").write_bytes(FORMS[form]())
    rows, aside, _ = check(tmp_path / "download")
    assert len(aside) == 0
    assert rows["station"].to_pylist() == ["Peñasquitos"] * 30
    assert rows["flow_veh"].to_pylist() == list(range(990, 1020))
    assert rows["speed_mps"].to_pylist() == [20.5 + at % 7 for at in range(30)]
    expected = pd.date_range("2018-03-20 07:00", periods=30, freq="5min", tz="UTC")
    assert rows["time"].to_pylist() == list(expected)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("a,2018-03-20 00:50,1o0,20.5", "flow_veh is not a number"),
        ("a,2018-03-20 00:50,inf,20.5", "flow_veh is not a number"),
        ("a,2018-03-20 00:50,100", "not a row of 4 cells"),
        ("a,2018-03-20 00:50,100,20,5", "not a row of 4 cells"),
        ('a,"2018-03-20 00:50,100,20.5', "not a row of 4 cells"),
        ("a,2018-03-20 0o:50,100,20.5", "unreadable time"),
        ("a,2018-03-11 02:30,100,20.5", "a time that the clocks skipped"),
        ("a,2081-03-20 00:50,100,20.5", "a year far from that of the rows around it"),
        ("a,2018-03-20 00:45,109,22.5", "repeats another row"),
        ("a,2018-03-20 00:45,55,22.5", "contradicts an earlier row of the same file"),
    ],
)
def test_a_typo_costs_only_its_own_row(line, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)  # so that lines are counted across blocks
    lines = as_text(flow_rows(count=600)).splitlines()
    lines.insert(400, line)
    path = tmp_path / "flow.csv"
    path.write_text("\n".join(lines) + "\n")
    rows, aside, account = check(path)
    assert aside.to_pylist() == [{"file": str(path), "line": 401, "reason": reason}]
    assert rows["flow_veh"].to_pylist() == list(range(100, 700))
    assert (account.read, account.kept) == (601, 600)


def test_the_repeated_hour_of_autumn_is_never_summed(tmp_path):
    hour = datetime(2018, 11, 4, 1)
    write(tmp_path / "f.csv", flow_rows("a", 12, hour, 10) + flow_rows("a", 12, hour, 50))
    rows, aside, _ = check(tmp_path / "f.csv")
    assert rows["flow_veh"].to_pylist() == list(range(10, 22))
    assert rows["time"][0].as_py().isoformat() == "2018-11-04T08:00:00+00:00"
    assert aside["line"].to_pylist() == list(range(14, 26))


def test_dates_that_read_both_ways_ask_for_the_setting(tmp_path):
    path = write(tmp_path / "f.csv", [["a", "03/04/2018 00:00", "5", "9"]])
    with pytest.raises(InputError, match=r"f\.csv.*03/04/2018.*line 2.*date_order"):
        check(path)
    assert check(path, pairs=["flow.date_order=day_first"])[0]["time"][0].as_py().month == 4


def test_days_on_end_decide_the_order_and_one_typo_does_not(tmp_path):
    rows = flow_rows(count=3 * 288, start=datetime(2018, 6, 1))
    for row in rows:
        row[1] = datetime.fromisoformat(row[1]).strftime("%d/%m/%Y %H:%M")
    rows[500][1] = "02/16/2018 17:40"
    clean, aside, _ = check(write(tmp_path / "f.csv", rows))
    assert {time.month for time in clean["time"].to_pylist()} == {6}
    assert aside["line"].to_pylist() == [502]


def test_numbers_that_read_both_ways_are_refused(tmp_path):
    path = write(tmp_path / "f.csv", [["a", "2018-03-20 00:00", "1,234", "20"]], separator="\t")
    with pytest.raises(InputError, match="thousands or decimals"):
        check(path)


@pytest.mark.parametrize("cell", ["-1.5", "\u22121.5", "\u20131.5", "(1.5)", "1.5-", "-\uff11.5"])
def test_negative_numbers_as_people_write_them(cell, tmp_path):
    header = ["vehicle_id", "frame", "speed_mps", "accel_mps2"]
    path = write(tmp_path / "f.csv", [["1", str(at), "9", cell] for at in range(90)], header=header)
    assert check(path, task="accel")[0]["accel_mps2"].to_pylist() == [-1.5] * 90


def test_any_names_and_units_through_the_settings(tmp_path):
    path = write(tmp_path / "f.csv", flow_rows(flow=120), header=["Site", "When", "Count", "Spd"])
    pairs = ["flow.columns={station='Site', time='When', flow_veh='Count', speed_mps='Spd'}"]
    rows = check(path, pairs=[*pairs, "flow.units={speed_mps='km/h', flow_veh='veh/h'}"])[0]
    assert rows["flow_veh"][0].as_py() == pytest.approx(10)
    assert rows["speed_mps"][0].as_py() == pytest.approx(20.5 / 3.6)
