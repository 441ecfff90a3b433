import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import Akima1DInterpolator

from tests.accel.tables import clean, ngsim, own, read
from trafficlib.accel.reading import akima
from trafficlib.accel.reading.plausibility import doubts
from trafficlib.sample.accel import recording


def test_nine_missing_frames_are_filled_and_ten_split_the_track(tmp_path):
    rows = clean(tmp_path, ngsim(frames=[1, 2, 3, 13, 14, 15, 26, 27])).to_pandas()
    assert rows["frame"].tolist() == [*range(1, 16), 26, 27]
    assert rows["frame"][rows["interpolated"]].tolist() == list(range(4, 13))
    assert rows["track"].tolist() == [1] * 15 + [2] * 2
    assert rows["speed_mps"].tolist() == pytest.approx((30 + 0.2 * rows["frame"]) * 0.3048)
    assert (rows["time"].diff()[1:15].dt.total_seconds() == 0.1).all()


def test_no_gap_is_filled_between_two_vehicles(tmp_path):
    assert len(clean(tmp_path, own(1, range(5)), own(2, range(8, 12)))) == 9


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(-4, 4)), min_size=3, max_size=12))
def test_filling_is_scipys_modified_akima(knots):
    steps, values = np.array(knots).T
    frames = steps.cumsum()
    at = np.setdiff1d(np.arange(frames[0], frames[-1]), frames)
    expected = Akima1DInterpolator(frames, values, method="makima")(at)
    # Other tracks lie on either side, and must have no say.
    padded = [np.r_[0, 1, column, 0, 1] for column in (frames, values.astype(float))]
    track = np.r_[0, 0, np.ones(len(frames)), 2, 2]
    before = np.searchsorted(frames, at) + 1
    assert akima.fill(*padded, track, before, at) == pytest.approx(expected, abs=1e-9)


def test_a_filled_speed_is_never_negative(tmp_path):
    rows = clean(tmp_path, own(frames=[0, 1, 2, 11, 12, 13], speed_mps=[4, 2, 0.1, 0.1, 2, 4]))
    assert rows["speed_mps"].to_numpy().min() == 0


def test_spacing_is_capped_and_zero_means_no_leader_unless_there_is_one(tmp_path):
    tracks = ngsim(frames=[1, 2, 3, 4], Space_Headway=[100, 400, 0, 0], Preceding=[7, 7, 0, 7])
    assert clean(tmp_path, tracks)["spacing_m"].to_pylist() == [pytest.approx(30.48), 80, 80, None]
    assert clean(tmp_path, tracks.drop(columns="Preceding"))["spacing_m"].to_pylist()[3] == 80


def test_spacing_is_not_filled_across_a_change_of_leader(tmp_path):
    tracks = own(frames=[0, 2, 4], spacing_m=[20, 20, 50], leader_id=[7, 7, 8])
    rows = clean(tmp_path, tracks).to_pydict()
    assert rows["leader_id"] == [7, 7, 7, None, 8]
    assert [spacing is None for spacing in rows["spacing_m"]] == [False] * 3 + [True, False]


def test_a_recording_lends_its_site_to_rows_without_one(tmp_path):
    ngsim(1).to_csv(tmp_path / "a.txt", header=False, index=False)
    ngsim(2, Location="i-80").to_csv(tmp_path / "b.csv", index=False)
    ngsim(3, start_ms=1_400_000_000_000).to_csv(tmp_path / "c.csv", index=False)
    sites = read(tmp_path)[0].to_pandas().groupby("vehicle_id")["site"].first()
    assert sites.tolist() == ["i-80", "i-80", None]


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda t: t, None),
        (lambda t: t[t["v_Vel"] < 25], None),
        (lambda t: t.assign(v_Vel=30.0), "stuck"),
        (lambda t: t.assign(v_Vel=0.0, v_Acc=0.0), "stuck"),
        (lambda t: t.assign(v_Vel=(t["v_Vel"] * 3.28).round(2)), "wrong units"),
        (lambda t: t.assign(v_Acc=t["v_Acc"] * 0.3048), "wrong units"),
    ],
    ids=["another day", "a jam", "stuck", "all zero", "speed too large", "acceleration too small"],
)
def test_a_new_batch_is_judged_against_the_stored_one(tmp_path, change, doubt):
    stored, new = (recording(1_700_000_000_000, 3, seed).drop(columns="Local_Y") for seed in (0, 1))
    found = doubts(clean(tmp_path, stored), clean(tmp_path, change(new)))
    assert doubt in found[0] if doubt else found == []
