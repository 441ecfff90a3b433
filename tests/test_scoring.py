from datetime import UTC, datetime

import numpy as np
import pytest

from trafficlib.errors import InputError
from trafficlib.scoring.intervals import error_bounds
from trafficlib.scoring.splits import split_by_time
from trafficlib.task import TrainRequest


def day(number):
    return datetime(2020, 1, number, tzinfo=UTC)


def test_the_default_split_is_80_10_10():
    split = split_by_time(day(1), day(11), TrainRequest())
    assert (split.validate_from, split.until) == (day(9), day(10))


def test_until_keeps_nothing_else_back():
    split = split_by_time(day(1), day(31), TrainRequest(until=day(19)))
    assert (split.validate_from, split.until) == (day(17), day(19))


def test_validation_must_lie_within_the_data():
    with pytest.raises(InputError, match="--validate-from"):
        split_by_time(day(1), day(11), TrainRequest(validate_from=day(10)))


def test_bounds_of_normal_errors_are_the_normal_quantiles():
    errors = np.random.default_rng(0).normal(size=(100_000, 2)) * [1, 10]
    errors[::7] = np.nan
    assert error_bounds(errors) == pytest.approx(np.outer([-1.645, 1.645], [1, 10]), rel=0.02)
