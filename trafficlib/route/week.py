"""The time of week on the local clock."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

WEEK_HOURS = 168
PERIODS = 10  # night, morning rush, midday, evening rush and evening, on weekdays and at weekends
_DAY, _HOUR = np.divmod(np.arange(WEEK_HOURS), 24)
PERIOD_OF_HOUR = np.searchsorted([6, 10, 15, 19], _HOUR, side="right") + 5 * (_DAY >= 5)


def hour_of_week(time_s: np.ndarray, zone: str) -> np.ndarray:
    """Hours since Monday's midnight. Every zone's offset is a whole number of quarter hours."""
    quarters, index = np.unique(time_s // 900, return_inverse=True)
    clocks = [datetime.fromtimestamp(900 * quarter, ZoneInfo(zone)) for quarter in quarters]
    return np.array([24 * clock.weekday() + clock.hour for clock in clocks], np.int16)[index]


def zone_at(lon: np.ndarray, lat: np.ndarray) -> str:
    """The time zone of a typical one of these positions."""
    from tzfpy import get_tz

    real = np.flatnonzero((np.abs(lon) <= 180) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0)))
    if not len(real):
        return "UTC"
    middle = real[np.argpartition(lon[real], len(real) // 2)[len(real) // 2]]
    return get_tz(lon[middle], lat[middle]) or "UTC"
