"""A group of stations over a span of time, prepared so that any moment in it can be forecast.

Training, `evaluate` and `predict` all take their inputs from here.
"""

from datetime import date

import numpy as np
from pydantic import BaseModel

from trafficlib.flow.inputs import health
from trafficlib.flow.inputs.clock import Clock
from trafficlib.flow.inputs.history import History
from trafficlib.flow.inputs.record import track_record
from trafficlib.flow.inputs.references import WEEKLY, Earlier, references_for, true_past
from trafficlib.flow.schema import DAY, HORIZONS, HOUR

NEVER = np.iinfo(np.int32).max  # the age of a reading that does not exist


class Reach(BaseModel, frozen=True):
    """How a version reads the past. It is stored, so later settings cannot change a forecast."""

    zone: str
    country: str | None
    history_days: int

    def steps_behind(self, moments: range) -> range:
        """All that forecasts at these moments depend on, with a spare day for changes of clock."""
        days = self.history_days + health.LOOKBACK_DAYS + 3
        return range(moments.start - days * DAY, moments.stop)

    def clock(self, history: History) -> Clock:
        steps = range(history.steps.start, history.steps.stop + HORIZONS)
        return Clock(steps, self.zone, self.country)


class Readings:
    """A history, judged by the health rules. Arrays are (row, station), as in the history."""

    def __init__(self, history: History, reach: Reach) -> None:
        self.history = history
        self.reach = reach
        self.clock = reach.clock(history)
        self.faults = health.faults(history, self.clock)
        self.trusted = np.where(self.faults == health.GOOD, history.flow, np.float32(np.nan))

    def daily_status(self, min_observed_share: float) -> np.ndarray:
        return health.daily_status(self.history, self.clock, self.faults, min_observed_share)

    def status_on_days_of(self, steps: range, min_observed_share: float) -> dict[date, np.ndarray]:
        status, first = self.daily_status(min_observed_share), self.history.steps.start
        days = np.unique(self.clock.day[steps.start - first : steps.stop - first])
        return {self.clock.dates[day]: status[day] for day in days}

    def targets(self, min_observed_share: float) -> np.ndarray:
        """The flows to learn from and to score by, else NaN. Unlike inputs, judged in hindsight."""
        status = self.daily_status(min_observed_share)[self.clock.day[: len(self.faults)]]
        dead = (status == health.DEAD) & (self.trusted == 0)
        counts = self.history.measured(min_observed_share) & ~dead
        return np.where(counts, self.trusted, np.float32(np.nan))

    def ahead(self, values: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """(horizon, moment, station) from one of this history's arrays; NaN past its end."""
        rows = moments - self.history.steps.start + np.arange(1, HORIZONS + 1)[:, None]
        inside = (rows < len(values))[..., None]
        return np.where(inside, values[np.minimum(rows, len(values) - 1)], np.float32(np.nan))


class Scene:
    """Arrays are (row, station) from a day before the first moment; references run on an hour."""

    def __init__(self, readings: Readings, moments: range, earlier: Earlier = true_past) -> None:
        self.readings = readings
        self.first_step = moments.start - DAY
        self.offset = self.first_step - readings.history.steps.start
        assert self.offset >= 0, "the history must begin a day before the first moment"
        self._rows = slice(self.offset, self.offset + DAY + len(moments))
        self.flow = readings.trusted[self._rows]
        self.references, self.found = references_for(
            readings.trusted,
            readings.clock,
            range(self._rows.start, self._rows.stop + HORIZONS),
            readings.reach.history_days,
            earlier,
        )
        self.age, self.last_value = self._last_readings()
        self.filled = self._filled()
        self.record = track_record(self.flow, self.references[:, : len(self.flow)])

    def detail(self, name: str, rows: np.ndarray) -> np.ndarray | None:
        """A further column at these rows, where the flow beside it is trusted."""
        if name not in self.readings.history.columns:
            return None
        values = self.readings.history.columns[name][rows + self.offset].astype(np.float32)
        return np.where(np.isnan(self.flow[rows]), np.float32(np.nan), values)

    def _last_readings(self) -> tuple[np.ndarray, np.ndarray]:
        """How many steps old the last trusted reading is, and its value."""
        trusted = self.readings.trusted[: self._rows.stop]
        rows = np.arange(len(trusted), dtype=np.int32)[:, None]
        last = np.maximum.accumulate(np.where(np.isnan(trusted), -1, rows), axis=0)[self._rows]
        age = rows[self._rows] - last
        known = (last >= 0) & (age <= (self.readings.reach.history_days + 1) * DAY)
        value = np.take_along_axis(trusted, np.maximum(last, 0), axis=0)
        return np.where(known, age, NEVER), np.where(known, value, np.float32(np.nan))

    def _filled(self) -> np.ndarray:
        """A gap follows the weekly profile: from the last reading for an hour, then as it is."""
        profile = self.references[WEEKLY, : len(self.flow)]
        last = np.maximum(np.arange(len(profile))[:, None] - np.minimum(self.age, HOUR), 0)
        carried = self.last_value + (profile - np.take_along_axis(profile, last, axis=0))
        filled = np.where(self.age < HOUR, carried, profile)
        return np.maximum(np.where(np.isnan(filled), self.last_value, filled), 0)
