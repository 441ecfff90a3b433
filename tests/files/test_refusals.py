"""Files that cannot be trusted are refused by name, and no bytes at all give a traceback."""

import contextlib
import gzip
import random

import pytest

from tests.tables import as_text, check, flow_rows, write
from trafficlib.errors import InputError
from trafficlib.files import find

CLEAN = as_text(flow_rows(count=300)).encode()
SAMPLES = {
    "flow": [
        as_text(flow_rows()),
        "5 Minutes,Lane 1 Flow (Veh/5 Minutes),Flow (Veh/5 Minutes),# Lane Points,% Observed\n"
        + "".join(f"3/14/2018 1:{at:02},7,7,1,100\n" for at in range(0, 60, 5)),
        "".join(
            f"10/18/2019 00:{at:02}:00,1201054,12,133,S,ML,1.2,30,100,8,.0038,68.8,10,8,.01,70,1\n"
            for at in range(0, 60, 5)
        ),
    ],
    "accel": [
        "".join(
            f" 2 {at} 437 {1118846978900 + 100 * at} 16.4 {4 * at}.3 6451137.6 1873344.9 14.5 4.9 2"
            " 40.00 0.00 2 0 0 0.00 0.00\n"
            for at in range(1, 30)
        ),
        "Vehicle_ID,Frame_ID,Global_Time,Local_Y,v_Vel,v_Acc,Space_Headway,Location\n"
        + "".join(
            f"2,{at},{1118846978900 + 100 * at},{4 * at},40,0,50,us-101\n" for at in range(30)
        ),
    ],
    "route": [
        "".join(f"37.75{at}1 -122.39488 1 {1213084687 + 60 * at}\n" for at in range(10, 30)),
        "".join(f"7,2008-02-02 15:{at}:08,116.51{at}2,39.92123\n" for at in range(10, 30)),
        "TRIP_ID,TAXI_ID,TIMESTAMP,POLYLINE\n"
        + "".join(
            f'T{at},20,{1372636858 + at},"[[-8.618643,41.141412],[-8.618499,41.141376]]"\n'
            for at in range(10)
        ),
    ],
}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CLEAN)[:-200], "is truncated or damaged"),
        (CLEAN[:-12], "is truncated in the middle of line 301"),
        (CLEAN.replace(b":", b"h", 200), "is mostly unreadable: 200 of 300 rows, from line 2"),
        (CLEAN + b"x" * 1_100_000 + b"\n", "has a line of over 1 MB, line 302"),
        (SAMPLES["route"][0].encode(), "holds route data"),
        (b"PK\x03\x04" + bytes(100), "is truncated or damaged"),
        (b"PAR1" + bytes(100), "is truncated or damaged"),
    ],
    ids=["gzip", "cut", "unreadable", "long line", "other task", "zip", "parquet"],
)
def test_refused_by_name_even_beside_a_good_file(content, cause, tmp_path):
    write(tmp_path / "good.csv", flow_rows("b"))
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.csv {cause}"):
        check(tmp_path)


def test_a_file_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(find, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(CLEAN + b"\n" * (4 << 20)))
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        check(tmp_path)


def test_other_files_beside_the_data_are_skipped_and_named(tmp_path, cli):
    write(tmp_path / "deep" / "er" / "flow.csv", flow_rows())
    (tmp_path / "README.txt").write_text("Counts, by station.\n")
    (tmp_path / "empty.csv").touch()
    out = cli("check", "flow", tmp_path).out
    assert "Read 30 rows from 1 file" in out
    assert "README.txt: it is in no flow format" in out
    assert "empty.csv: it is empty" in out


@pytest.mark.parametrize(
    ("task", "sample"),
    [(task, sample) for task, samples in SAMPLES.items() for sample in samples],
    ids=lambda value: value[:9],
)
def test_damaged_files_give_rows_or_a_message(task, sample, tmp_path):
    path = tmp_path / "new_cab.txt"
    path.write_text(sample)
    assert check(path, task=task)[2].kept >= 12
    chance = random.Random(0)
    pieces = [b'"', b",", b"\n", b" ", b"-", b"\0", b"\xff", b"e99", b"[", b"]", b"9" * 30, b""]
    for _ in range(25):
        content = bytearray(sample.encode())
        for _ in range(chance.choice([1, 3, 30])):
            at = chance.randrange(len(content))
            content[at : at + chance.choice([0, 1, 8])] = chance.choice(pieces)
        path.write_bytes(content)
        with contextlib.suppress(InputError):
            _, aside, account = check(path, task=task)
            assert account.read == account.kept + len(aside)
