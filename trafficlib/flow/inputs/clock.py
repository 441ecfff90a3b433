"""Local days and clock times. Traffic follows the clock, so a week is not always 168 hours."""

from datetime import date, timedelta
from functools import cache
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.flow.schema import DAY, steps_of, times_of

SATURDAY, SUNDAY = 5, 6
HARMONICS = 8
CLOCK_INPUTS = [
    *(f"{wave}_{turns}_a_day" for wave in ("sin", "cos") for turns in range(1, HARMONICS + 1)),
    *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "holiday"),
]


class Clock:
    """The local day and time of day of each step in a range. Days are counted from its first."""

    def __init__(self, steps: range, zone: str, country: str | None) -> None:
        times = times_of(np.arange(steps.start, steps.stop)).cast(pa.timestamp("us", zone))
        days, self.slot = np.divmod(steps_of(pc.local_timestamp(times)), DAY)
        self.day = days - days[0]
        first = date(1970, 1, 1) + timedelta(days=int(days[0]))
        self.dates = [first + timedelta(days=day) for day in range(self.day[-1] + 1)]
        self.is_holiday = np.array([day in _holidays(country, day.year) for day in self.dates])
        # A holiday's traffic is most like a Sunday's.
        self.weekday = np.where(self.is_holiday, SUNDAY, [day.weekday() for day in self.dates])

    def by_day(self, values: np.ndarray) -> np.ndarray:
        """(day, slot, station) from (step, station). Of a repeated hour, the first counts."""
        cells, rows = np.unique((self.day * DAY + self.slot)[: len(values)], return_index=True)
        days = np.full((len(self.dates) * DAY, values.shape[1]), np.nan, np.float32)
        days[cells] = values[rows]
        return days.reshape(len(self.dates), DAY, -1)

    def days_before(self, values: np.ndarray, days: int) -> np.ndarray:
        """For each step, the values at the same clock time that many days earlier."""
        day, slot = self.day[: len(values)] - days, self.slot[: len(values)]
        earlier = self.by_day(values)[np.maximum(day, 0), slot]
        earlier[day < 0] = np.nan
        return earlier

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """(input, row), in the order of `CLOCK_INPUTS`."""
        angles = np.arange(1, HARMONICS + 1)[:, None] * self.slot[rows] * (2 * np.pi / DAY)
        day = self.day[rows]
        weekday = self.weekday[day] == np.arange(7)[:, None]
        parts = [np.sin(angles), np.cos(angles), weekday, self.is_holiday[None, day]]
        return np.concatenate(parts, dtype=np.float32)


def holiday_country(setting: str | None, zone: str) -> str | None:
    """The country whose holidays count: the one that is set, or else that of the zone."""
    from holidays import list_supported_countries

    if setting is None:
        table = (files("tzdata") / "zoneinfo" / "zone.tab").read_text(encoding="utf-8")
        rows = (line.split("\t") for line in table.splitlines())
        country = next((row[0] for row in rows if row[2:3] == [zone]), None)
        country = "US" if zone.startswith("US/") else country
        return country if country in list_supported_countries() else None
    if setting.lower() == "none":
        return None
    if setting.upper() not in list_supported_countries():
        raise InputError(f"Setting flow.holidays: '{setting}' is neither none nor a code like US.")
    return setting.upper()


@cache
def _holidays(country: str | None, year: int) -> frozenset[date]:
    if country is None:
        return frozenset()
    from holidays import country_holidays

    return frozenset(country_holidays(country, years=year))
