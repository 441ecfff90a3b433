"""Health, references and features, on histories small enough to work out by hand."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trafficlib.errors import InputError
from trafficlib.flow.inputs import health
from trafficlib.flow.inputs.clock import holiday_country
from trafficlib.flow.inputs.features import NEIGHBOURHOODS, inputs_at
from trafficlib.flow.inputs.history import History
from trafficlib.flow.inputs.neighbours import group_stations, neighbour_weights
from trafficlib.flow.inputs.references import REFERENCES, wrapped
from trafficlib.flow.inputs.scene import Reach, Readings, Scene
from trafficlib.flow.models.mlp import mlp_inputs
from trafficlib.flow.schema import step_from, time_of

ZONE = "America/Los_Angeles"
REACH = Reach(zone=ZONE, country="US", history_days=35)


def step(text):
    return step_from(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)))


def readings(flow, start="2024-04-01", reach=REACH, **details):
    flow = np.asarray(flow, np.float32).reshape(len(flow), -1)
    columns = {name: np.broadcast_to(np.float16(v), flow.shape) for name, v in details.items()}
    steps = range(step(start), step(start) + len(flow))
    return Readings(
        History(list("abcdef"[: flow.shape[1]]), steps, columns | {"flow_veh": flow}), reach
    )


def inputs(readings, moment, neighbours=None):
    return inputs_at(Scene(readings, range(moment, moment + 1)), np.array([moment]), neighbours)


def traffic(days, stations=1, mean=100, seed=0):
    return np.random.default_rng(seed).poisson(mean, (days * 288, stations)).astype(float)


def dated(start, days):
    """Each flow tells its own local time: 30 for each day of the month, plus the hour."""
    times = (time_of(step(start) + at).astimezone(ZoneInfo(ZONE)) for at in range(days * 288))
    return readings([30 * time.day + time.hour for time in times], start)


def reference(found, name):
    return found.references[REFERENCES.index(name), 0, 0, 0]


def test_a_week_ago_is_by_the_clock_when_the_clocks_have_changed():
    found = inputs(dated("2024-03-01", 14), step("2024-03-12T07:55"))
    assert reference(found, "week_1") == 30 * 5 + 8
    assert reference(found, "last_day") == 30 * 11 + 8
    # The working days before were March 1, 4 to 8 and 11, and the extremes are left out.
    assert reference(found, "typical") == 30 * 6 + 8


def test_a_holiday_is_compared_with_sundays():
    found = inputs(dated("2024-05-18", 11), step("2024-05-27T07:55"))  # Memorial Day
    assert reference(found, "weekly") == 30 * (19 + 26) / 2 + 8


def test_holidays_follow_the_zone_unless_set():
    assert [holiday_country(None, zone) for zone in (ZONE, "Europe/Lisbon", "UTC")] == [
        "US",
        "PT",
        None,
    ]
    assert (holiday_country("none", ZONE), holiday_country("de", ZONE)) == (None, "DE")
    with pytest.raises(InputError, match=r"flow\.holidays"):
        holiday_country("Atlantis", ZONE)


@given(st.integers(288, 9 * 288), st.integers(0, 100))
def test_no_input_depends_on_later_data(row, seed):
    flow = traffic(10, 3, seed=seed)
    flow[np.random.default_rng(seed).random(flow.shape) < 0.2] = np.nan
    flow[row - 30 : row + 1, 0] = 77  # stuck only if it goes on
    changed = flow.copy()
    changed[row + 1 :] = [77, 0, 9999]
    span = range(step("2024-04-02"), step("2024-04-11"))
    moment, neighbours = np.array([step("2024-04-01") + row]), np.full((5, 3, 3), 0.3, np.float32)
    before, after = (
        mlp_inputs(inputs_at(Scene(readings(each), span), moment, neighbours))
        for each in (flow, changed)
    )
    for name, block in before.items():
        assert np.isfinite(block).all()
        np.testing.assert_array_equal(block, after[name])


def test_with_no_history_days_only_the_last_hour_is_read():
    flow, reach = traffic(9), REACH.model_copy(update={"history_days": 0})
    changed = np.r_[flow[:-12] + 50, flow[-12:]]
    before, after = (
        mlp_inputs(inputs(readings(each, reach=reach), step("2024-04-09T23:55")))
        for each in (flow, changed)
    )
    for name, block in before.items():
        np.testing.assert_array_equal(block, after[name])


def test_a_gap_is_filled_along_the_profile():
    flow = np.tile(np.arange(288.0), 3) + 100
    flow[-288:] += 20
    flow[-100:] = np.nan
    found = inputs(readings(flow), step("2024-04-04") - 98)
    assert (found.age.item(), found.last_value.item()) == (3, 307)
    assert found.level.item() == np.mean([307, 308, 309, 310])


@given(st.integers(1, 60), st.sampled_from([1, -1]), st.integers(1, 70), st.data())
def test_a_borrowed_past_keeps_the_weekday_and_stays_in_training(count, direction, lag, data):
    days = range(1, 1 + count)
    day = data.draw(st.sampled_from(days))
    other = wrapped(days, direction)(day, lag)
    if lag < count // 7 * 7:
        assert other is not None
    if other is not None:
        assert other in days
        assert other != day
        assert (day - other - direction * lag) % 7 == 0


def statuses(found):
    return [health.STATUSES[status] for status in found.daily_status(0.5)[:, 0]]


def test_each_kind_of_bad_day_is_named():
    flow, observed = traffic(7), np.ones((7 * 288, 1))
    day = flow.reshape(7, 288)
    day[1], day[2, 100:200], day[3, :30], day[5] = 0, 90, 700, np.nan
    observed[4 * 288 : 5 * 288] = 0.25
    found = readings(flow, observed_share=observed, lanes=2)
    expected = ["good", "dead", "stuck", "implausible", "mostly imputed", "no data", "good"]
    assert statuses(found) == expected
    assert (~np.isnan(found.targets(0.5))).reshape(7, 288).sum(1).tolist() == [
        288, 0, 288 - 53, 288 - 30, 0, 0, 288
    ]  # fmt: skip
    np.testing.assert_array_equal(found.trusted[4 * 288 : 5 * 288, 0], day[4])  # still an input


def test_real_zeros_survive():
    flow = np.c_[traffic(9, mean=0.3), traffic(9, mean=60)]
    flow.reshape(9, 288, 2)[:, :70] = 0  # a quiet ramp, and a busy one that closes every night
    found = readings(flow)
    np.testing.assert_array_equal(found.targets(0.5), flow)
    assert (found.daily_status(0.5) == health.GOOD).all()


def test_neighbours_are_found_by_how_they_move_together():
    flow = traffic(12, 4, mean=400)
    flow[1:, 3] += flow[:-1, 0] - 400  # d sees the traffic of a five minutes later
    found = readings(flow)
    scene = Scene(found, range(step("2024-04-02"), found.history.steps.stop))
    weights = dict(
        zip(NEIGHBOURHOODS, neighbour_weights(scene, [("b", "c"), ("b", "x")]), strict=True)
    )
    assert weights["leading"][3, 0] > 0.9
    assert np.argwhere(weights["linked"]).tolist() == [[1, 2], [2, 1]]


def test_groups_keep_linked_stations_together():
    links = [("a", "c"), ("c", "e"), ("b", "d"), ("d", "f")]
    assert sorted(group_stations(list("abcdef"), links, 4)) == [list("ace"), list("bdf")]
