import re

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from trafficlib.errors import InputError
from trafficlib.home import Home

LANES = "5 Minutes,Lane 1 Flow (Veh/5 Minutes),Lane 1 Speed (mph),Lane 2 Flow (Veh/5 Minutes),"
LANES += "Lane 2 Speed (mph),# Lane Points,% Observed\n"
TOTALS = "5 Minutes,Flow (Veh/5 Minutes),# Lane Points,% Observed\n"


@pytest.fixture
def check(tmp_path):
    """Check some text, or the files already written, in the folder `north`."""
    (tmp_path / "north").mkdir()

    def run(text=None, settings=None, **options):
        if text:
            (tmp_path / "north/data.csv").write_text(text)
        home = Home(tmp_path / "home", settings=settings)
        return home.check("flow", tmp_path / "north", **options)

    return run


def reasons(account):
    return dict(account.aside_by_reason())


def workbook(path, heading, value, vds):
    book = Workbook()
    book.active.append(["5 Minutes", heading, "# Lane Points", "% Observed"])
    book.active.append(["3/01/2018 0:00", value, 1, 100])
    book.create_sheet().append(["", "Segment Name", f"Mainline VDS {vds} - MAIN ST"])
    book.save(path)


def test_lanes_make_the_total_and_a_blank_lane_leaves_it_unknown(check):
    rows, _ = check(
        LANES + "3/01/2018 0:00,30,60,10,40,2,100\n3/01/2018 0:05,30,60,,,2,50\n"
        "3/01/2018 0:10,0,60,0,50,2,100\n"
    )
    np.testing.assert_array_equal(rows["flow_veh"], [40, np.nan, 0])
    np.testing.assert_allclose(rows["speed_mps"] / 0.44704, [55, np.nan, 55])
    assert rows["observed_share"].tolist() == [1, 0.5, 1]
    assert rows["lane_3_flow_veh"].isna().all()


def test_clearinghouse_keeps_zeros_and_counts_only_the_lanes_present(check):
    rows, _ = check(
        "10/12/2021 00:00:00,400000,4,101,S,ML,.4,20,100,13,.0067,50,"
        "10,13,.01,50,1,10,0,0,60,1,,,,,0\n"
        "10/12/2021 00:00:00,400001,4,101,S,OR,,0,0,,,,,,,,0,,,,,0,,,,,0\n"
    )
    first, second = rows.to_dict("records")
    assert first["time"] == pd.Timestamp("2021-10-12T00:00-07:00")
    assert (first["flow_veh"], first["lanes"], first["lane_2_flow_veh"]) == (13, 2, 0)
    assert (first["occupancy"], first["speed_mps"]) == pytest.approx((0.0067, 22.352))
    assert pd.isna([first["lane_3_flow_veh"], second["flow_veh"], second["lanes"]]).all()


def test_one_workbook_for_each_quantity_makes_one_station(check, tmp_path):
    workbook(tmp_path / "north/a.xlsx", "Flow (Veh/5 Minutes)", 13, 1212230)
    workbook(tmp_path / "north/b.xlsx", "Occupancy (%)", 0.6, 1212230)
    rows, _ = check(station="ignored")
    assert rows[["station", "flow_veh", "occupancy"]].values.tolist() == [["1212230", 13, 0.006]]


def test_an_unnamed_export_takes_the_given_name_or_its_folder(check):
    text = TOTALS + "3/01/2018 0:00,7,1,100\n"
    assert check(text)[0]["station"].tolist() == ["north"]
    assert check(text, station="elm")[0]["station"].tolist() == ["elm"]


def test_two_unnamed_detectors_are_never_merged(check, tmp_path):
    (tmp_path / "north/other.csv").write_text(TOTALS + "3/01/2018 0:00,9,1,100\n")
    with pytest.raises(InputError, match="--station"):
        check(TOTALS + "3/01/2018 0:00,7,1,100\n")


def test_the_repeated_autumn_hour_is_its_first_pass_and_never_a_sum(check):
    rows, account = check(TOTALS + "11/04/2018 1:00,7,1,100\n11/04/2018 1:00,9,1,100\n")
    assert rows["time"].tolist() == [pd.Timestamp("2018-11-04T01:00-07:00")]
    assert rows["flow_veh"].tolist() == [7]
    assert (account.read, account.kept) == (2, 1)


def test_a_bad_value_costs_only_its_row(check):
    good = "".join(f"3/01/2018 0:{minute:02},7,1,100\n" for minute in range(0, 25, 5))
    rows, account = check(
        TOTALS + good + "3/01/2018 0:25,-1,1,100\n3/01/2018 0:32,7,1,100\n3/01/2018 0:35,7x,1,100\n"
    )
    assert len(rows) == 5
    assert sorted(aside.first_line for aside in account.files[0].aside.values()) == [7, 8, 9]


def test_a_mapped_table_is_converted_to_our_units(check):
    settings = {
        "flow.columns": {"station": "Site", "time": "When", "flow_veh": "Q", "speed_mps": "V"},
        "flow.units": {"flow_veh": "veh/h", "speed_mps": "km/h"},
    }
    rows, _ = check("Site,When,Q,V\nA1,2020-05-01T08:00Z,1200,90\n", settings)
    assert rows[["flow_veh", "speed_mps"]].values.tolist() == [pytest.approx([100, 25])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Hour,Flow (Veh/Hour),% Observed\n3/01/2018 0:00,900,100\n", "granularity"),
        ("time,flow_veh\n" + "".join(f"2020-05-01 {h}:00,9\n" for h in range(14)), "every 60"),
        ("time,flow_veh,occupancy\n2020-05-01 08:00,9,7.5\n", "flow.units"),
        ("time,flow_veh\n03/04/2020 08:00,9\n", "date_order"),
        ("station,time,horizon_min,flow_veh\na,2020-05-01 08:00,5,9\n", "forecasts"),
    ],
)
def test_what_would_be_misread_is_refused(check, text, message):
    with pytest.raises(InputError, match=message):
        check(text)


def test_an_array_has_a_station_a_column_and_three_channels(check, tmp_path):
    array = np.array([[[10, 0.1, 50], [np.nan, 0, 60]], [[0, 0.2, 40], [-5, 0, 60]]])
    np.savez(tmp_path / "north/a.npz", data=array)
    rows, account = check(start="2016-07-01T00:00")
    assert rows["station"].tolist() == ["0", "0", "1"]
    np.testing.assert_array_equal(rows["flow_veh"], [10, 0, np.nan])
    assert rows.loc[1, "time"] == pd.Timestamp("2016-07-01T00:05-07:00")
    assert rows.loc[1, ["occupancy", "speed_mps"]].tolist() == pytest.approx([0.2, 17.8816])
    assert reasons(account) == {"an impossible flow": 1}


@pytest.mark.parametrize(
    ("start", "last"), [("2018-11-04T00:00", "23:55"), ("2018-11-04T00:00-07:00", "22:55")]
)
def test_an_array_follows_the_clock_unless_its_start_has_an_offset(check, tmp_path, start, last):
    np.savez(tmp_path / "north/a.npz", data=np.ones((288, 1), np.uint16))
    assert f"{check(start=start)[0]['time'].max():%H:%M}" == last


@pytest.mark.parametrize(
    ("array", "start", "message"),
    [
        (np.ones((3, 2)), None, "--start"),
        (np.ones((3, 2, 5)), "2016-07-01", "shape"),
        (np.ones((0, 2)), "2016-07-01", "shape"),
        (np.array([{"a": 1}]), "2016-07-01", "not a readable array"),
    ],
)
def test_unusable_arrays_are_refused(check, tmp_path, array, start, message):
    np.savez(tmp_path / "north/a.npz", data=array)
    with pytest.raises(InputError, match=message):
        check(start=start)


def test_damaged_arrays_never_end_in_a_traceback(check, tmp_path):
    path = tmp_path / "north/a.npz"
    np.savez_compressed(path, data=np.arange(60).reshape(20, 3))
    whole, random = path.read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        path.write_bytes(damaged[: random.choice([len(whole), random.integers(len(whole))])])
        try:
            assert len(check(start="2016-07-01")[0]) == 60
        except InputError:
            refused += 1
    assert refused > 75


@pytest.mark.parametrize(
    ("path", "kept", "aside", "stations"),
    [
        ("la_2018", 26_748, 0, 3),
        ("odd/day_first_train.csv", 7776, 0, 1),
        ("odd/day_first_test.csv", 4320, 0, 1),
        ("odd/week_twice.csv", 6912, 2016, 1),
        ("odd/typo_and_impossible_hour.txt", 2004, 12, 1),
        ("odd/one_file_per_quantity", 2016, 0, 1),
        ("clearinghouse", 115_202, 0, 402),
    ],
)
def test_real_files(data, tmp_path, path, kept, aside, stations):
    rows, account = Home(tmp_path).check("flow", data / "flow" / path)
    assert (len(rows), account.read - account.kept) == (kept, aside)
    assert rows["station"].nunique() == stations
    assert rows["time"].dt.month.nunique() <= 2


def test_the_user_hears_that_nothing_was_measured(data, cli):
    said = cli("check", "flow", data / "flow/odd/never_observed.xlsx")
    assert re.search(r"nothing was measured.*2,016", said.out + said.err)
