"""Where training ends, validation ends and the test data begins."""

from dataclasses import dataclass
from datetime import datetime

from trafficlib.errors import InputError
from trafficlib.task import TrainRequest

TEST_SHARE = 0.1  # of the stored time
VALIDATION_SHARE = 1 / 9  # of the rest, so by default as long as the test data


@dataclass(frozen=True)
class TimeSplit:
    """Fit before `validate_from`, choose and calibrate from there, see nothing from `until` on."""

    validate_from: datetime
    until: datetime


def split_by_time(start: datetime, end: datetime, request: TrainRequest) -> TimeSplit:
    """Split the stored time from `start` up to, but not including, `end`."""
    until = min(request.until, end) if request.until else end - TEST_SHARE * (end - start)
    if until <= start:
        raise InputError(f"--until must be after the stored data begins, at {start.isoformat()}.")
    validate_from = request.validate_from or until - VALIDATION_SHARE * (until - start)
    if not start < validate_from < until:
        raise InputError(
            f"--validate-from must lie between {start.isoformat()} and {until.isoformat()}."
        )
    return TimeSplit(validate_from, until)
