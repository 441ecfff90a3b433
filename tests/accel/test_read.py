import gzip

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.accel.tables import START_MS, clean, ngsim, own, read
from trafficlib.errors import InputError
from trafficlib.files.output import write_table

ZONES = ["O_Zone", "D_Zone", "Int_ID", "Section_ID", "Direction", "Movement"]
LENGTHS = ["Local_X", "Local_Y", "v_length", "v_Width", "v_Vel", "v_Acc", "Space_Headway"]


def arterial(frame):
    columns = [*frame.columns[:14], *ZONES, *frame.columns[14:]]
    return frame.assign(**dict.fromkeys(ZONES, 101))[columns]


def test_feet_become_si(tmp_path):
    first = clean(tmp_path, ngsim(Location="US-101")).to_pylist()[0]
    assert (first["site"], first["recording"], first["frame"]) == ("us-101", START_MS, 1)
    assert first["time"].isoformat() == "2017-07-14T02:40:00.100000+00:00"
    measured = [first[name] for name in ("speed_mps", "accel_mps2", "spacing_m", "across_m")]
    assert measured == pytest.approx([9.20496, 0.6096, 15.24, 1.8288])


VARIANTS = {
    "18 columns": lambda f: f.to_string(header=False, index=False),
    "24 columns": lambda f: arterial(f).to_csv(sep=" ", header=False, index=False),
    "no header, commas": lambda f: f.to_csv(header=False, index=False),
    "no header, decimal commas": lambda f: f.to_csv(
        sep=";", decimal=",", header=False, index=False
    ),
    "no header, trailing tab": lambda f: f.assign(x="").to_csv(sep="\t", header=False, index=False),
    "no header, a title": lambda f: "My tracks\n\n" + f.to_string(header=False, index=False),
    "times in seconds": lambda f: f.assign(Global_Time=f["Global_Time"] / 1000).to_csv(),
    "upper case": lambda f: f.to_csv(index=False).upper(),
    "decimal commas": lambda f: f.to_csv(sep=";", decimal=",", index=False),
    "thousands": lambda f: f.map("{:,}".format).to_csv(index=False),
    "mark, title, blank rows, CRLF": lambda f: (
        "\ufeffNGSIM\r\n" + f.to_csv(index=False, lineterminator="\r\n\r\n")
    ),
    "shuffled, with an index": lambda f: f.sample(frac=1, random_state=0).to_csv(),
    "older headings": lambda f: f.rename(
        columns={"Preceding": "Preceeding", "Space_Headway": "Space_Hdwy"}
    ).to_csv(index=False),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_way_of_saving_reads_alike(tmp_path, variant):
    tracks = pd.concat([ngsim(1), ngsim(2)])
    path = tmp_path / "saved.gz"
    path.write_bytes(gzip.compress(VARIANTS[variant](tracks).encode()))
    assert read(path)[0].equals(clean(tmp_path, tracks))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    "tracks", [ngsim(frames=[*range(1, 9), *range(12, 30)]), own(vehicle_id="van 7", recording="a")]
)
def test_our_own_output_reads_back(tmp_path, ending, tracks):
    rows = clean(tmp_path, tracks)
    write_table(tmp_path / f"clean.{ending}", rows)
    assert read(tmp_path / f"clean.{ending}")[0].equals(rows)


def test_any_names_and_units_with_seconds_for_time(tmp_path):
    theirs = pd.DataFrame({"Car": "veh0", "t": [0.0, 0.1, 0.2], "kmh": 36.0, "ax": 0.5})
    names = {"vehicle_id": "Car", "time": "t", "speed_mps": "kmh", "accel_mps2": "ax"}
    settings = [f"accel.columns.{ours}='{name}'" for ours, name in names.items()]
    rows = clean(tmp_path, theirs, settings=[*settings, "accel.units.speed_mps=km/h"]).to_pydict()
    assert (rows["frame"], rows["vehicle_name"]) == ([0, 1, 2], ["veh0"] * 3)
    assert rows["speed_mps"] == pytest.approx([10] * 3)
    assert rows["time"] == rows["spacing_m"] == [None] * 3


def test_frames_come_from_the_time(tmp_path):
    rows = clean(tmp_path, ngsim().drop(columns="Frame_ID").rename(columns=str.lower))
    # 02:40 UTC is 19:40 of the day before in Los Angeles.
    assert rows["frame"].to_pylist() == [(19 * 60 + 40) * 600 + n for n in range(1, 31)]
    assert rows["time"].equals(clean(tmp_path, ngsim())["time"])


def test_frameless_rows_find_their_recording_where_two_overlap(tmp_path):
    first, second = 1118846978900, 1118847842000
    late, early = ngsim(2900, range(8700, 8730), first), ngsim(15, range(69, 99), second)
    late = late.assign(Local_Y=early["Local_Y"], v_Vel=early["v_Vel"])
    assert late["Global_Time"].equals(early["Global_Time"])
    frameless = pd.concat([late, early]).drop(columns="Frame_ID")
    assert clean(tmp_path, frameless).equals(clean(tmp_path, late, early))


def test_a_reused_id_is_two_vehicles(tmp_path):
    rows = clean(tmp_path, ngsim(), ngsim(frames=range(20, 50), start_ms=START_MS + 11_700))
    assert rows.to_pandas().groupby("recording").size().tolist() == [30, 30]


def test_ten_digit_times_start_in_seconds(tmp_path):
    first = clean(tmp_path, ngsim(start_ms=1163018600)).to_pylist()[0]
    assert first["recording"] == 1163018600
    assert first["time"].isoformat() == "2006-11-08T20:43:20.100000+00:00"


def test_bad_rows_cost_only_themselves(tmp_path):
    tracks = ngsim().astype(object)
    faults = [("v_Vel", -3), ("v_Acc", 900), ("v_Vel", "3O.2"), ("Frame_ID", 9.5), ("v_Acc", "")]
    faults += [("Global_Time", 1_900_000_002_400)]
    for row, (column, value) in enumerate(faults):
        tracks.loc[3 + 4 * row, column] = value
    pd.concat([tracks, tracks[:1]]).to_csv(tmp_path / "a.csv", index=False)
    rows, aside, _ = read(tmp_path / "a.csv")
    assert dict(zip(aside["line"].to_pylist(), aside["reason"].to_pylist(), strict=True)) == {
        5: "impossible speed",
        9: "impossible acceleration",
        13: "v_vel is not a number",
        17: "frame is not a whole number",
        21: "no v_acc",
        25: "a time or frame that does not fit the next rows",
        32: "repeats another row",
    }
    assert np.flatnonzero(rows["interpolated"]).tolist() == [3, 7, 11, 15, 19, 23]


def in_metres(tracks):
    return tracks.assign(**{name: tracks[name] * 0.3048 for name in LENGTHS})


@pytest.mark.parametrize(
    "tracks",
    [
        in_metres(ngsim()).round(2),
        in_metres(ngsim()).drop(columns=["v_length", "v_Width"]),
        in_metres(ngsim(v_Acc=[11.2, -11.2, 1] * 10)).round(2).drop(columns="v_Width"),
    ],
    ids=["by their sizes", "by their decimals", "by their limit"],
)
def test_metres_under_ngsim_names_are_noticed(tmp_path, tracks):
    with pytest.raises(InputError, match="seems to hold metres"):
        clean(tmp_path, tracks)
    rows = clean(tmp_path, tracks, settings=["accel.ngsim_unit=m"])
    assert rows["spacing_m"].to_pylist() == pytest.approx([15.24] * 30)


def test_a_motorcycle_is_not_taken_for_metres(tmp_path):
    assert len(clean(tmp_path, ngsim(v_length=6.0, v_Width=2.5, v_Class=1))) == 30


@pytest.mark.parametrize("digits", [-3, -10])
@pytest.mark.parametrize("dropped", [[], ["Frame_ID"]])
def test_rounded_times_are_refused(tmp_path, digits, dropped):
    tracks = ngsim().round({"Global_Time": digits}).drop(columns=dropped)
    with pytest.raises(InputError, match="may have rounded"):
        clean(tmp_path, tracks)


def test_whole_seconds_are_not_taken_for_ten_digit_milliseconds(tmp_path):
    tracks = ngsim()
    with pytest.raises(InputError, match="may have rounded"):
        clean(tmp_path, tracks.assign(Global_Time=tracks["Global_Time"] // 1000))


def test_a_stated_unit_holds_under_ngsim_names_too(tmp_path):
    rows = clean(tmp_path, ngsim(v_Vel=36.0), settings=["accel.units.speed_mps=km/h"]).to_pylist()
    assert (rows[0]["speed_mps"], rows[0]["spacing_m"]) == pytest.approx((10, 15.24))


def test_tracks_faster_than_10_hz_are_refused(tmp_path):
    tracks = own(time=np.arange(30) / 25, speed_mps=np.arange(30.0)).drop(columns="frame")
    with pytest.raises(InputError, match="Resample"):
        clean(tmp_path, tracks)


def test_speeds_that_disagree_with_positions_are_refused(tmp_path):
    speed_mps = np.linspace(5, 20, 100)
    tracks = own(frames=range(100), along_m=speed_mps.cumsum() / 10, speed_mps=3.6 * speed_mps)
    with pytest.raises(InputError, match=r"0\.28 times as far"):
        clean(tmp_path, tracks)


def test_two_unnamed_runs_never_overwrite_each_other(tmp_path):
    for name, speed_mps in ("a.csv", 10), ("b.csv", 20):
        own(speed_mps=speed_mps).drop(columns="recording").to_csv(tmp_path / name, index=False)
    with pytest.raises(InputError, match="`recording` column"):
        read(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        ngsim(frames=[*range(1, 6), *range(8, 14)]).to_csv(index=False),
        ngsim(frames=range(1, 12)).to_csv(sep=" ", header=False, index=False),
        ngsim(frames=range(1, 12)).drop(columns="Frame_ID").to_csv(index=False),
        own(frames=range(12), time=np.arange(12) / 10, lane=1, leader_id=2).to_csv(index=False),
        own(frames=range(12), time="2024-05-01T08:00:00.1").to_csv(index=False),
    ],
    ids=["portal", "headerless", "api", "seconds", "dates"],
)
@pytest.mark.filterwarnings("error")
def test_mangled_files_are_read_or_refused(tmp_path, text):
    random = np.random.default_rng(0)
    junk = ["", "-", "9" * 19, "1e308", "-1e300", "x", ",", " ", "\n", ".", "nan", '"', "0"]
    accounted = 0
    for _ in range(60):
        mangled = text
        for at in random.integers(len(text), size=random.integers(1, 6)):
            mangled = mangled[:at] + random.choice(junk) + mangled[at + random.integers(4) :]
        (tmp_path / "a.txt").write_text(mangled)
        try:
            rows, aside, account = read(tmp_path / "a.txt")
        except InputError:
            continue
        measured = len(rows) - np.sum(rows["interpolated"].to_numpy())
        assert account.files[0].read == measured + len(aside)
        accounted += 1
    assert accounted > 20


def test_real_layouts_merge(data):
    names = ("us101.csv.gz", "us101_with_leaders.txt.gz")
    rows, _, account = read(*(data / "accel" / name for name in names))
    vehicles = rows.to_pandas().groupby(["recording", "vehicle_id"])
    assert (len(rows), vehicles.ngroups, account.replaced) == (229_209, 427, 0)
    assert (vehicles["leader_id"].count() > 0).sum() == 149
    with_api = read(data / "accel" / names[0], data / "accel/odd/api_lower_case_no_frame.csv")[0]
    assert len(with_api) == 229_209 + 789  # of its two vehicles, one is in the other file


def test_real_odd_files(data, cli, tmp_path):
    odd = data / "accel/odd"
    portal = read(odd / "portal_unsorted_reused_ids.csv.gz")[0]
    cli("check", "accel", odd / "portal_thousands.csv.gz", "--output", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").cast(portal.schema).equals(portal)
    assert len(portal["recording"].unique()) == 2
    assert portal["spacing_m"].null_count > 0
    headerless = read(odd / "arterial_24_columns.txt.gz")[0].drop_columns("site").to_pandas()
    pd.testing.assert_frame_equal(
        headerless, portal.drop_columns("site").to_pandas()[: len(headerless)]
    )
    refusal = cli("check", "accel", odd / "metres_and_rounded_time.csv", code=2).err
    assert "metres" in refusal.replace("metres_and", "")
    assert "rounded the times" in refusal
