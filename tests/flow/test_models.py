import numpy as np
import pytest
import torch
from sklearn import metrics

from trafficlib.flow.evaluation.scores import error_sums, measures
from trafficlib.flow.inputs.record import noise_scale
from trafficlib.flow.models import recurrent
from trafficlib.flow.models.intervals import ORDINARY, Calibration
from trafficlib.flow.settings import Search, Space
from trafficlib.flow.training import linear
from trafficlib.flow.training.choosing import Replay, choose_blend
from trafficlib.flow.training.frames import in_h2o
from trafficlib.flow.training.mojo import read_mojo
from trafficlib.flow.training.recurrent import Recurrent
from trafficlib.flow.training.search import draw_settings, run_search


def table(rows, seed):
    random = np.random.default_rng(seed)
    first, second, noise, chance = random.normal(size=(4, rows)).astype(np.float32)
    target = 1 + 2 * first - second + 0.1 * chance
    return {"horizon": 5 + 3 * first, "second": second, "noise": noise, "target": target}


INPUTS = ["horizon", "second", "noise"]


@pytest.fixture
def frames(run):
    with in_h2o(run, table(12_000, 0), table(500, 1)) as frames:
        yield frames


@pytest.mark.parametrize("kind", recurrent.RECURRENT)
def test_recurrent_forecasts_in_numpy_equal_those_of_torch(kind):
    torch.manual_seed(0)
    network, sequences, context = Recurrent(kind, 3), torch.randn(5, 12, 1), torch.randn(5, 3)
    torch.nn.init.normal_(network.hidden.weight)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    ours = recurrent.forward(weights, sequences.numpy(), context.numpy())
    np.testing.assert_allclose(ours, network(sequences, context).detach(), atol=1e-5)


def test_draws_are_seeded_distinct_and_hold_only_settings_that_count():
    drawn = draw_settings(Space(), 200, seed=3)
    assert drawn == draw_settings(Space(), 200, seed=3) != draw_settings(Space(), 200, seed=4)
    assert len({str(settings) for settings in drawn}) == 200
    for settings in drawn:
        assert ("rho" in settings) == ("epsilon" in settings) == settings["adaptive_rate"]
        assert ("rate" in settings) == ("momentum_start" in settings) != settings["adaptive_rate"]
    for name, choices in Space():
        assert all(any(each.get(name) == choice for each in drawn) for choice in choices)


def test_a_parallel_grid_on_a_large_frame_returns_every_trial(frames, tmp_path):
    space = Space(hidden=[[6, 4]], epochs=[3], adaptive_rate=[True], epsilon=[1e-6])
    drawn = draw_settings(space, 4, seed=0)
    for settings, activation in zip(drawn, Space().activation, strict=True):
        settings["activation"] = activation
    wild = {"activation": "Rectifier", "hidden": [8, 8], "epochs": 3, "adaptive_rate": False}
    trials = run_search(frames, INPUTS, [*drawn, wild | {"rate": 1e20}], Search(), seed=0)

    assert sorted(trial.number for trial in trials) == [1, 2, 3, 4, 5]
    assert (trials[-1].number, trials[-1].status) == (5, "diverged")
    assert sorted(list(trial.curve) for trial in trials[:4]) == [[1], [1], [1, 3], [1, 3]]
    assert trials[0].error < 0.6  # predicting the mean would give 1.8
    for trial in trials[:4]:
        trial.model.download_mojo(str(tmp_path / "mojo.zip"))
        error = linear.table_error(read_mojo(tmp_path / "mojo.zip"), table(500, 1))
        assert error == pytest.approx(trial.error, rel=1e-4)


def test_trials_beyond_the_time_budget_are_reported(frames):
    drawn = draw_settings(Space(hidden=[[4]], adaptive_rate=[True]), 3 * frames.cores, seed=0)
    trials = run_search(frames, INPUTS, drawn, Search(budget_s=0.1), seed=0)
    assert len(trials) == len(drawn)
    assert (trials[-1].status, trials[-1].curve) == ("out of time", {})


def test_linear_models_find_the_coefficients_and_prune_by_them(frames):
    ridge, lasso = linear.fit_linear(frames, INPUTS, [("ridge", 0.001), ("lasso", 0.5)])
    np.testing.assert_allclose(ridge.model.weights["matrix_0"][:, 0], [2 / 3, -1, 0], atol=0.01)
    # Lasso takes its lambda off each standardised coefficient.
    np.testing.assert_allclose(lasso.model.weights["matrix_0"][:, 0], [0.5, -0.5, 0], atol=0.03)
    assert list(linear.prune_unimportant(ridge.model, table(500, 1))) == ["noise"]
    assert list(linear.importance(ridge.model, table(500, 1), seed=0)) == INPUTS


def test_collinear_and_constant_inputs_are_pruned():
    rows = table(2000, 0)
    rows |= {"copy": rows["second"] + 0.2 * rows["noise"], "flat": 1.0 * (np.arange(2000) < 9)}
    assert linear.prune_collinear(rows) == {
        "flat": "nearly constant",
        "copy": "collinear with second",
    }


def test_measures_equal_those_of_scikit_learn():
    actual, forecast = np.random.default_rng(0).poisson(3, (2, 12, 40, 3)).astype(float)
    actual[0, :5] = np.nan
    ours = measures(error_sums(forecast, actual))
    pair, positive = (actual[actual >= 0], forecast[actual >= 0]), actual > 0
    assert ours == pytest.approx(
        {
            "MAE": metrics.mean_absolute_error(*pair),
            "RMSE": metrics.root_mean_squared_error(*pair),
            "MSE": metrics.mean_squared_error(*pair),
            "RMSLE": metrics.root_mean_squared_log_error(*pair),
            "R²": metrics.r2_score(*pair),
            "MAPE (%)": 100
            * metrics.mean_absolute_percentage_error(actual[positive], forecast[positive]),
        }
    )


def test_the_blend_averages_equals_and_leaves_out_the_useless():
    first, second = np.random.default_rng(0).normal(size=(2, 12, 2000))
    forecasts = {"first": first, "second": second, "useless": first + 30}
    blend = choose_blend(
        Replay(forecasts, np.zeros((12, 2000)), np.zeros(2000), np.ones(2000), np.ones(2000, bool))
    )
    assert blend == pytest.approx({"first": 0.5, "second": 0.5}, abs=0.05)


def test_intervals_follow_the_horizon_and_the_level():
    random = np.random.default_rng(0)
    forecast = np.tile(np.repeat([50.0, 400.0], 20_000), (12, 1)) + random.random((12, 40_000))
    spread = np.arange(1, 13)[:, None] * np.where(forecast > 100, 3, 0.5)
    actual = random.normal(forecast, spread)
    calibration = Calibration.fit(forecast, actual, np.full(40_000, ORDINARY), np.ones(40_000))
    upper = calibration.bounds[ORDINARY, [0, -1], :, 1] * noise_scale(np.array([[50], [400]]))
    np.testing.assert_allclose(upper, 1.645 * np.outer([0.5, 3], np.arange(1, 13)), rtol=0.07)
