from collections import Counter
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.route.towns import clean_rows, drive
from trafficlib.config import load_settings
from trafficlib.errors import InputError
from trafficlib.files.find import find_sources
from trafficlib.files.output import write_table
from trafficlib.files.read import read_clean
from trafficlib.route.intake import INTAKE
from trafficlib.route.reading.clean import is_stray
from trafficlib.task import ReadOptions

PORTO_HEADER = "TRIP_ID,CALL_TYPE,TAXI_ID,TIMESTAMP,POLYLINE\n"
LINE = '"[[-8.61,41.14],[-8.611,41.141]]"'
T0 = 1_211_000_000


@pytest.fixture
def read(tmp_path):
    """Clean rows as dicts, and how many were set aside for each reason."""

    def run(files, *settings):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            if text is not None:
                (tmp_path / name).write_text(text)
        options = ReadOptions(load_settings(tmp_path, pairs=settings))
        sources = find_sources([tmp_path / name for name in files])
        rows, aside, account = read_clean(INTAKE, sources, options)
        assert sum(file.read for file in account.files) == len(rows) + len(aside)
        run.table = rows
        return rows.to_pylist(), Counter(aside["reason"].to_pylist())

    return run


def cab(*fixes):
    """From (metres north, fare, seconds), newest first as Cabspotting has it."""
    lines = [f"{37.75 + m / 111_000:.5f} -122.39488 {fare} {T0 + s}\n" for m, fare, s in fixes]
    return "".join(reversed(lines))


def column(rows, name):
    return [row[name] for row in rows]


def test_a_trace_is_sorted_and_cut_at_fare_changes_and_gaps(read):
    rows, _ = read({"new_abc.txt": cab((0, 0, 0), (90, 1, 60), (500, 1, 120), (900, 1, 421))})
    assert column(rows, "trip_id") == [f"abc@{T0 + s}" for s in (0, 60, 60, 421)]
    assert column(rows, "occupied") == [False, True, True, True]
    assert (rows[0]["taxi_id"], rows[0]["lat"], rows[0]["lon"]) == ("abc", 37.75, -122.39488)


def test_null_island_and_a_spike_are_set_aside(read):
    text = cab((0, 1, 0), (300, 1, 60), (90_000, 1, 120), (900, 1, 180), (1200, 1, 240))
    rows, aside = read({"a.txt": f"0.0 0.0 1 {T0 + 30}\n{text}"})
    assert aside == {"a fix at 0,0": 1, "an impossible jump": 1}
    assert len(rows) == 4


def test_a_jump_that_the_track_never_returns_from_is_kept(read):
    _, aside = read({"a.txt": cab((0, 1, 0), (300, 1, 60), (9000, 1, 120), (9300, 1, 180))})
    assert not aside


@given(st.sets(st.integers(0, 9), max_size=4), st.integers(1, 60))
def test_exactly_the_thrown_fixes_are_stray(thrown, interval_s):
    track = drive([(0, 0), (700 * interval_s, 0)], interval_s=interval_s)[:28]
    thrown = sorted(3 * at for at in thrown)
    track[thrown, 1] += 20_000
    assert is_stray(clean_rows([track]), 300).nonzero()[0].tolist() == thrown


def test_a_cab_under_another_file_name_counts_once(read):
    text = cab((0, 1, 0), (300, 1, 60), (600, 1, 120))
    rows, aside = read({"new_abc.txt": text, "new_abc (1).txt": text.replace("\n", "\r\n")})
    assert (len(rows), aside) == (3, {"repeats another row": 3})


def test_two_cabs_in_files_of_one_name_are_never_merged(read):
    with pytest.raises(InputError, match="a name of its own"):
        read({"a/gps.txt": cab((0, 1, 0), (9, 1, 60)), "b/gps.txt": cab((700, 1, 0), (900, 1, 60))})


def test_our_own_output_reads_back_the_same_and_merges_with_its_source(read, tmp_path):
    rows, _ = read({"abc.txt": cab((0, 0, 0), (90, 1, 60), (500, 1, 120))})
    write_table(tmp_path / "clean.csv", read.table)
    again, _ = read({"clean.csv": None})
    assert again == [row | {"cut_from_trace": False} for row in rows]
    assert read({"abc.txt": None, "clean.csv": None})[0] == rows


def test_t_drive_clock_times_are_those_of_the_place(read):
    text = "1,2008-02-02 15:36:08,116.51172,39.92123\n1,2008-02-02 15:37:08,116.51135,39.93883\n"
    rows, _ = read({"1.txt": text})
    assert rows[0]["time"] == datetime(2008, 2, 2, 7, 36, 8, tzinfo=UTC)
    assert (rows[0]["taxi_id"], rows[0]["occupied"], rows[0]["lon"]) == ("1", None, 116.51172)
    assert read({"1.txt": None}, "route.zone=UTC")[0][0]["time"].hour == 15


def test_polylines_have_a_fix_every_15_seconds_and_bad_ones_cost_their_own_row(read):
    lines = [
        f"a,C,7,{T0},{LINE}",
        f'b,C,7,{T0},"[]"',
        f'c,C,7,{T0},"[[1,2],[3]]"',
        f"d,C,7,x,{LINE}",
    ]
    rows, aside = read({"p.csv": PORTO_HEADER + "\n".join([*lines, f"e,C,8,{T0},{LINE}\n"])})
    assert column(rows, "trip_id") == ["a", "a", "e", "e"]
    assert [row["time"].timestamp() - T0 for row in rows] == [0, 15, 0, 15]
    assert aside == {"an empty polyline": 1, "an unreadable polyline": 1, "unreadable time": 1}


@pytest.mark.parametrize("rounded", ["1.37263685862E+018", "1.37E+18", "1372636858620000000"])
def test_rounded_ids_are_restored(read, rounded):
    lines = [f"{rounded},C,{taxi},1372636858,{LINE}\n" for taxi in (20000589, 20000596)]
    rows, _ = read({"p.csv": PORTO_HEADER + "".join(lines)})
    assert set(column(rows, "trip_id")) == {"1372636858620000589", "1372636858620000596"}


def test_different_trips_under_one_id_stay_apart_and_a_repeat_does_not(read):
    lines = [f"a,C,7,{T0},{line}\n" for line in (LINE, LINE, LINE.replace("41.14", "41.15"))]
    rows, aside = read({"p.csv": PORTO_HEADER + "".join(lines)})
    assert list(Counter(column(rows, "trip_id")).values()) == [2, 2]
    assert aside == {"repeats another row": 2}


def test_an_endless_polyline_is_refused(read):
    polyline = "[" + ",".join(["[-8.6,41.1]"] * 20_001) + "]"
    with pytest.raises(InputError, match="over 20,000 fixes"):
        read({"p.csv": f'{PORTO_HEADER}a,C,7,{T0},"{polyline}"\n'})


def test_a_table_keeps_its_trip_ids_under_any_headings(read):
    text = (
        "Ride;When;X;Y\n007;2024-03-04T12:00:00Z;-8,61;41,14\n007;2024-03-04T13:00:00Z;-8,62;41,1\n"
    )
    mapping = 'route.columns={trip_id="Ride", time="When", lon="X", lat="Y"}'
    rows, _ = read({"rides.csv": text}, mapping)
    assert [(row["trip_id"], row["lon"]) for row in rows] == [("007", -8.61), ("007", -8.62)]


@pytest.mark.parametrize(
    ("change", "is_tidy"),
    [
        (lambda frame: frame, True),
        (lambda frame: frame.assign(taxi_id=7, occupied=[False] * 3 + [True] * 8), True),
        (lambda frame: frame.rename(columns={"trip_id": "taxi_id"}), True),
        (lambda frame: frame.assign(lat=frame.lat + (frame.index == 4)), True),
        (lambda frame: frame.assign(time=frame.time.dt.tz_convert("Asia/Tokyo")), True),
        (lambda frame: frame.assign(time=frame.time.dt.tz_localize(None)), False),
        (lambda frame: frame.assign(lat=frame.lat.where(frame.index != 4)), False),
        (lambda frame: frame.assign(trip_id=" a "), False),
        (lambda frame: frame.iloc[::-1], False),
    ],
)
def test_the_short_cut_for_one_trip_gives_what_reading_does(read, tmp_path, change, is_tidy):
    trip = clean_rows([drive([(0, 0), (1000, 0)])]).select(["time", "lon", "lat"]).to_pandas()
    frame = change(trip.assign(trip_id="a"))
    frame.to_parquet(tmp_path / "trip.parquet")
    read({"trip.parquet": None})
    quick = INTAKE.clean_frame(frame, load_settings(tmp_path))
    assert quick.equals(read.table) if is_tidy else quick is None


def test_swapped_columns_are_named(read):
    with pytest.raises(InputError, match="swapped"):
        read({"a.csv": f"trip_id,time,lon,lat\na,{T0},37.7,-122.4\n"})


def test_a_readme_that_names_the_columns_is_skipped(read):
    readme = "Each line has the latitude, longitude and time of a fix, where time is in seconds.\n"
    assert len(read({"README.txt": readme, "a.txt": cab((0, 1, 0))})[0]) == 1


def test_the_rounded_porto_file_holds_the_same_trips_as_the_original(read, data):
    original, _ = read({data / "route/porto/train.csv.gz": None})
    rounded, _ = read({data / "route/odd/porto_rounded_ids.csv.gz": None})
    ids = set(column(rounded, "trip_id"))
    assert len(ids) > 1200
    assert rounded == [row for row in original if row["trip_id"] in ids]
