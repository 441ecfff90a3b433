import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture

from tests.accel.tables import clean, own
from trafficlib.accel.inputs import features, windows
from trafficlib.accel.inputs.encoder import raw_context
from trafficlib.accel.inputs.mixture import CHOSEN, describe, fit_mixture, normalise
from trafficlib.accel.inputs.roads import LOOK_S, fit_profiles, read_held_out, read_profiles
from trafficlib.accel.inputs.tracks import Tracks
from trafficlib.accel.inputs.windows import Input, Windows
from trafficlib.accel.split import Part, part_of
from trafficlib.sample.accel import recording


def last_window(rows):
    return Windows.at(Tracks.of(rows), np.array([len(rows) - 1]))


def test_the_16_features_of_a_short_history(tmp_path):
    tracks = own(
        frames=range(20),
        speed_mps=[0] * 5 + [4] * 15,
        accel_mps2=[1, 3, 0.1, -0.1, -2] * 4,
        spacing_m=[10, 30] * 9 + [None] * 2,
    )
    [found] = features.statistics(last_window(clean(tmp_path, tracks)))
    speed = [3, 3**0.5, 4, 0]
    accel = [2, -2, (14.02 / 5 - 0.4**2) ** 0.5, 3, -2]
    assert found == pytest.approx([*speed, *accel, 0.4, 0.2, 0.25, 20, 10, 30, 10])


def test_the_leaders_speed_comes_from_the_spacing():
    spacing_m = np.array([[20, 20.1, 20.3, 9, 8.9, np.nan, 79.9, 80]])
    [gain] = features.leader_gain_mps(spacing_m)
    assert gain == pytest.approx([0, 1, 2, 0, -1, 0, 0, 0])


def test_the_trail_shows_where_the_leader_braked():
    # The leader lost 1 m/s between 1.5 and 1 s ago, and has since driven 9 of its 20 m lead.
    gain = np.r_[np.zeros(85), np.linspace(-0.2, -1, 5), -np.ones(10)][None]
    [accel], _ = features.leaders_trail(
        np.full((1, 100), 10.0), gain, np.array([20.0]), np.array([100])
    )
    braking_s = features.TRAIL_S[accel < -1.5]
    assert braking_s == pytest.approx([0.7, 0.8, 0.9, 1.0])


def test_neighbours_are_joined_within_a_frame(tmp_path):
    def car(vehicle_id, lane, along_m, leader_id=0, **more):
        columns = {"speed_mps": 10 + vehicle_id, "accel_mps2": vehicle_id / 10, "spacing_m": 20}
        return own(
            vehicle_id, [5], lane=lane, along_m=along_m, leader_id=leader_id, **columns | more
        )

    cars = [car(1, 2, 100, 2), car(2, 2, 120, 3, spacing_m=33), car(3, 2, 153, 99)]
    cars += [car(4, 1, 90), car(5, 1, 112), car(6, 1, 130), car(7, 3, 190)]
    tracks = Tracks.of(clean(tmp_path, *cars, car(8, 3, 105, recording=2)))
    first = {name: float(values[0]) for name, values in tracks.columns.items()}
    expected = {"leader_gain_mps": 1, "leader_accel_mps2": 0.2, "leader_spacing_m": 33}
    expected |= {"second_gain_mps": 2, "left_gain_mps": 4, "left_spacing_m": 12}
    assert {name: first[name] for name in expected} == pytest.approx(expected)
    assert np.isnan([first["right_gain_mps"], tracks["leader_gain_mps"][2]]).all()


def test_no_input_depends_on_later_frames_of_any_vehicle(tmp_path):
    whole = recording(1_700_000_000_000, 3, seed=0).query("Frame_ID < 220")
    whole = whole[np.random.default_rng(0).random(len(whole)) > 0.15]
    found = windows.overlapping(Tracks.of(clean(tmp_path, whole)))
    for frame in range(130, 142):
        cut = Tracks.of(clean(tmp_path, whole[whole["Frame_ID"] <= frame]))
        replayed = found[found.now("frame") == frame]
        live = (cut["frame"] == frame) & np.isin(cut["vehicle_id"], replayed.now("vehicle_id"))
        no_road = np.zeros((len(replayed), 0))
        assert len(replayed)
        np.testing.assert_array_equal(
            raw_context(replayed, no_road),
            raw_context(Windows.at(cut, np.flatnonzero(live)), no_road),
        )


@pytest.mark.parametrize(
    ("hidden", "columns"),
    [
        (Input.NEIGHBOURS, ["Preceding", "Lane_ID"]),
        (Input.NEIGHBOURS | Input.POSITION, ["Preceding", "Local_X", "Local_Y"]),
        (Input.NEIGHBOURS | Input.SPACING, ["Preceding", "Lane_ID", "Space_Headway"]),
    ],
)
def test_hiding_an_input_equals_a_file_without_it(tmp_path, hidden, columns):
    whole = recording(1_700_000_000_000, 3, seed=0).query("Frame_ID < 200")
    full, bare = (last_window(clean(tmp_path, f)) for f in (whole, whole.drop(columns=columns)))
    assert (features.motion(full) != features.motion(bare)).any()
    np.testing.assert_array_equal(features.motion(full.without(hidden)), features.motion(bare))


def test_filled_frames_are_never_targets(tmp_path):
    tracks = Tracks.of(clean(tmp_path, own(frames=[*range(30), *range(32, 90)])))
    found = windows.overlapping(tracks)
    assert found.now("frame").tolist() == [*range(19, 30), *range(34, 40)]
    assert np.flatnonzero(np.isnan(found.actual()[0])).tolist() == [10, 11]


def test_the_papers_segments_and_the_scored_windows(tmp_path):
    cars = (own(n, range(frames)) for n, frames in enumerate([69, 80, 599, 650]))
    tracks = Tracks.of(clean(tmp_path, *cars))
    cut = windows.segments(tracks)
    assert (cut.now("vehicle_id").tolist(), cut.now("frame").tolist()) == ([3] * 3, [149, 349, 549])
    scored = windows.for_scoring(tracks, 300)
    assert scored.now("vehicle_id").tolist() == [1, 2, 2, 3, 3]
    assert scored.now("frame").tolist() == [29, 99, 399, 99, 399]


def test_vehicles_split_70_15_15_and_folds_share_no_test_vehicle():
    vehicles = np.full(20_000, 1118846978900), np.arange(20_000)
    parts = np.array([part_of(*vehicles, fold) for fold in range(5)])
    assert np.bincount(parts[0]) / 20_000 == pytest.approx([0.7, 0.15, 0.15], abs=0.01)
    assert (parts == Part.TEST).sum(0).max() == 1


@pytest.mark.parametrize("heading", [1, -1])
def test_a_road_profile_finds_a_bump_but_not_a_vehicles_own_future(tmp_path, heading):
    along_m = np.arange(150.0)
    bump = np.where(np.abs(along_m - 60) < 4, 2.0, 0)
    quirk = np.where(np.abs(along_m - 85) < 4, 15.0, 0)
    cars = [
        own(n, range(150), along_m=heading * along_m, accel_mps2=bump + quirk * (n == 0))
        for n in range(40)
    ]
    tracks = Tracks.of(clean(tmp_path, *cars))
    everyone, at_50_m = np.ones(len(tracks), bool), Windows.at(tracks, np.array([50]))
    profiles = fit_profiles(tracks, everyone)
    seen, held_out = (
        pd.Series(row[:-1], LOOK_S.round(1))
        for [row] in (read_profiles(profiles, at_50_m), read_held_out(at_50_m, everyone))
    )
    assert held_out[[0, 3.6]].tolist() == [0, 0]
    assert 1.7 < held_out[1] < 2  # shrunk a little, as only 40 vehicles vouch for it
    assert seen[3.6] == pytest.approx(15 / 40, abs=0.05)
    elsewhere = last_window(clean(tmp_path, cars[1][:51].assign(recording=2)))
    assert not read_profiles(profiles, elsewhere).any()


def test_the_mixture_finds_three_groups_and_gives_sklearns_probabilities():
    random = np.random.default_rng(0)
    centres = random.uniform(0, 10, (3, 16))
    points = (centres.repeat(200, axis=0) + random.normal(0, 0.3, (600, 16))).astype(np.float32)
    mixture = fit_mixture(points, max_clusters=5, regularisation=0.01, seed=0)
    assert mixture.typical == pytest.approx(centres[centres[:, 0].argsort()], abs=0.1)
    scaled = normalise(points, mixture.low, mixture.span)
    floors = dict(zip(CHOSEN, scaled.min(0), strict=True))
    assert (floors["speed_sd_mps"], floors["braking_mean_mps2"]) == (0, -0.5)
    assert np.ptp(scaled, axis=0) == pytest.approx(1)
    peer = GaussianMixture(3, reg_covar=0.01, random_state=0).fit(scaled)
    between = np.linspace(points[0], points[-1], 200)
    expected = peer.predict_proba(normalise(between, mixture.low, mixture.span))
    assert mixture.probabilities(between) == pytest.approx(
        expected[:, peer.means_[:, 0].argsort()], abs=1e-4
    )


def test_a_cluster_in_plain_words():
    typical = {"speed_mean_mps": 2, "speed_sd_mps": 2, "idle_share": 0.3, "spacing_mean_m": 9.2}
    assert describe(typical) == "crawling (7 km/h), stop and go, following at 9 m"
