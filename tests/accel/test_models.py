from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.accel.tables import clean, own
from trafficlib.accel.forecaster import travel
from trafficlib.accel.inputs.tracks import Tracks
from trafficlib.accel.inputs.windows import Windows
from trafficlib.accel.models.idm import Driver, Situation, calibrate
from trafficlib.accel.settings import AccelSettings, MlpSettings, RecurrentSettings
from trafficlib.accel.split import Part, part_of
from trafficlib.accel.training.candidates import train_model
from trafficlib.accel.training.examples import prepare
from trafficlib.accel.training.fit import Module, fit_network
from trafficlib.accel.training.jobs import Job
from trafficlib.errors import InputError

SMALL = AccelSettings(
    max_windows=3000,
    max_clusters=3,
    mlp=MlpSettings(max_steps=30, members=1, dense_units=16),
    recurrent=RecurrentSettings(max_steps=10, units=4, dense_units=8),
)
PAPER = RecurrentSettings(units=8, frames_per_step=1, dense_layers=0, context=False, dropout=0.3)


@pytest.fixture(scope="module")
def examples(sample_rows):
    found = prepare(Tracks.of(sample_rows), SMALL, seed=0)
    return replace(found, validation=found.validation[::10])


def train(examples, settings):
    def fit_all(jobs, label):
        return [fit_network(job, examples.train, examples.validation, threads=1) for job in jobs]

    return train_model(examples, settings, fit_all, seed=0, stored_rows=1).model


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("mlp", MlpSettings()), ("lstm", PAPER), ("gru", PAPER), ("lstm", RecurrentSettings())],
)
def test_exported_weights_forecast_as_torch_does(examples, kind, settings):
    inputs = examples.train[:40]
    torch.manual_seed(0)
    module = Module(Job("any", kind, settings, seed=0), inputs).eval()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    accel, spread = module.export()(inputs)
    expected = [values.detach().numpy() for values in module(inputs)]
    np.testing.assert_allclose([accel, spread - 0.02], expected, atol=1e-4)


def test_only_training_vehicles_shape_the_encoder(sample_rows, examples):
    part = part_of(sample_rows["recording"].to_numpy(), sample_rows["vehicle_id"].to_numpy(), 0)
    accel = np.where(part == Part.TRAIN, sample_rows["accel_mps2"], 9.0)
    changed = sample_rows.drop_columns("accel_mps2").append_column("accel_mps2", pa.array(accel))
    before, after = examples.encoder, prepare(Tracks.of(changed), SMALL, seed=0).encoder
    np.testing.assert_array_equal(before.profiles[0].pull, after.profiles[0].pull)
    np.testing.assert_array_equal(before.mixture.means, after.mixture.means)
    np.testing.assert_array_equal(before.frame_scaler.mean, after.frame_scaler.mean)


def test_overfitting_stops_early_unless_epochs_are_fixed(examples):
    few, validation = examples.train[:40], examples.validation
    settings = MlpSettings(dense_units=32, weight_decay=0)
    early = fit_network(Job("a", "mlp", settings, 0), few, validation, threads=1)
    assert early.curve[-1, 0] < settings.max_steps
    kept = np.nanmean(np.square(early.network(validation)[0] - validation.windows.actual()))
    assert kept == pytest.approx(early.curve[:, 1].min(), rel=1e-4)
    fixed = settings.model_copy(update={"epochs": 30, "batch_size": 10})
    late = fit_network(Job("a", "mlp", fixed, 0), few, validation, threads=1)
    assert late.curve[:, 0].tolist() == list(range(4, 121, 4))


def test_each_cluster_keeps_its_better_network(examples):
    model, validation = train(examples, SMALL), examples.validation
    for cluster, [name] in enumerate(model.candidates["hybrid"].experts):
        inputs = validation[validation.clusters.argmax(1) == cluster]
        errors = {
            each: np.square(model.networks[each](inputs)[0] - inputs.windows.actual()).sum()
            for each in (f"lstm, cluster {cluster + 1}", f"gru, cluster {cluster + 1}")
        }
        assert name == min(errors, key=errors.get)
    unsure = replace(validation[:1], clusters=np.array([[0.25, 0.75, 0]], np.float32))
    first, second = (
        model.networks[name](unsure)[0] for [name] in model.candidates["hybrid"].experts[:2]
    )
    assert model.forecast("hybrid", unsure).accel == pytest.approx(
        0.25 * first + 0.75 * second, abs=1e-6
    )
    # The probabilities are inputs of a cluster's network, and not of a shared one.
    sure = replace(unsure, clusters=np.array([[0, 1, 0]], np.float32))
    [name] = model.candidates["hybrid"].experts[1]
    assert (model.networks[name](sure)[0] != second).any()
    np.testing.assert_array_equal(*(model.networks["lstm"](each)[0] for each in (sure, unsure)))


def test_a_small_cluster_uses_the_shared_network(examples):
    model = train(examples, SMALL.model_copy(update={"min_cluster_vehicles": 1000}))
    assert set(model.networks) == {"mlp 1", "lstm", "gru"}
    assert model.candidates["mlp_clusters"].experts == [["mlp 1"]] * 3


def test_too_few_vehicles_is_the_users_to_fix(tmp_path):
    with pytest.raises(InputError, match="Ingest more tracks"):
        prepare(Tracks.of(clean(tmp_path, own(frames=range(300)))), SMALL, seed=0)


def test_training_lends_a_vehicle_when_validation_has_none(tmp_path):
    ids = np.flatnonzero(part_of(np.ones(20, int), np.arange(20), 0) == Part.TRAIN)[:3]
    examples = prepare(Tracks.of(clean(tmp_path, *(own(n, range(80)) for n in ids))), SMALL, seed=0)
    fitted, chosen = (
        set(x.windows.now("vehicle_id")) for x in (examples.train, examples.validation)
    )
    assert (len(fitted), len(chosen), fitted | chosen) == (2, 1, set(ids))


def test_parked_cars_train_to_stay_parked(tmp_path):
    rows = clean(tmp_path, *(own(n, range(80), speed_mps=0) for n in range(20)))
    examples = prepare(Tracks.of(rows), SMALL, seed=0)
    assert not np.any(train(examples, SMALL).forecast("hybrid", examples.validation))


def test_idm_by_hand():
    situation = Situation(*np.array([[10.0, 10], [8, 10], [20, np.inf]]))
    accel = Driver(20, 1, 5, 1, 4).forecast(situation)[:, 0]
    # It wants 5 + 10 + 10 * 2 / 4 = 20 m, which it has.
    assert accel == pytest.approx([1 - 0.5**4 - 1, 1 - 0.5**4])


def test_calibration_recovers_the_driver(tmp_path):
    truth, random = Driver(25, 1.4, 7, 1.1, 2), np.random.default_rng(0)
    speed_mps, spacing_m = random.uniform([2, 25], [20, 70], (30, 2)).T
    futures = truth.forecast(Situation(speed_mps, speed_mps, spacing_m))
    cars = [
        own(n, range(70), speed_mps=speed_mps[n], spacing_m=spacing_m[n]).assign(
            accel_mps2=np.r_[np.zeros(20), futures[n]]
        )
        for n in range(30)
    ]
    windows = Windows.at(Tracks.of(clean(tmp_path, *cars)), 19 + 70 * np.arange(30))
    assert calibrate(windows) == pytest.approx(truth, rel=0.01)


@given(st.floats(0, 5), st.lists(st.floats(-9, 9), min_size=1, max_size=50))
def test_speed_and_distance_follow_and_never_reverse(speed_mps, accelerations):
    speeds, distances = travel(np.array([speed_mps]), np.array([accelerations]))
    distance_m = 0
    for frame, accel in enumerate(accelerations):
        before, speed_mps = speed_mps, max(0, speed_mps + accel / 10)
        distance_m += (before + speed_mps) / 20
        assert (speeds[0, frame], distances[0, frame]) == pytest.approx(
            (speed_mps, distance_m), abs=1e-9
        )
