"""Dates and times as files hold them."""

from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from trafficlib.units import DAY_S

Order = Literal["day_first", "month_first"]
ORDERS: tuple[Order, ...] = ("day_first", "month_first")

NO_TIME = np.datetime64("NaT", "us")
_CLOCKS = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "")
_SPELT_DATES = (
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
)
_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"


def needs_order(cells: pa.Array) -> bool:
    """Do these hold dates such as 03/04/2016, whose order of day and month must be known?"""
    if not pa.types.is_string(cells.type):
        return False
    sample = cells.take(np.linspace(0, len(cells) - 1, min(len(cells), 500), dtype=int))
    return bool(sample.to_pandas().str.match(r"\s*\d\d?[-/.]\d\d?[-/.]\d\d", na=False).any())


def best_order(cells: pa.Array) -> Order | None:
    """The order that reads clearly more of the dates, or else puts more of them on end."""
    dates = cells.unique().to_pandas().str.strip().str.split(" ").str[0].value_counts()
    readable, runs = [], []
    for order in ORDERS:
        days = _clock_times(dates.index.to_series(), order).astype("datetime64[D]")
        readable.append(dates[~np.isnat(days)].sum() / dates.sum())
        runs.append(np.sum(np.diff(np.unique(days[~np.isnat(days)])).astype(int) == 1))
    if abs(readable[0] - readable[1]) > 0.02:  # a typo or two must not decide it
        return ORDERS[np.argmax(readable)]
    return None if runs[0] == runs[1] else ORDERS[np.argmax(runs)]


def to_times(cells: pa.Array, zone: str, order: Order) -> tuple[np.ndarray, np.ndarray]:
    """UTC times, NaT where there is none, and which cells name a time that the clocks skipped.

    A time in the hour that the clocks repeat in autumn is read as the first of the two.
    """
    coded = cells.dictionary_encode(null_encoding="encode")
    clock, instant = _read_distinct(coded.dictionary, order)
    local = pd.DatetimeIndex(_in_range(clock)).tz_localize(
        zone, ambiguous=np.ones(len(clock), bool), nonexistent="NaT"
    )
    located = local.tz_convert(None).to_numpy("datetime64[us]")
    skipped = np.isnat(located) & ~np.isnat(_in_range(clock))
    codes = coded.indices.to_numpy()
    return np.where(np.isnat(instant), located, _in_range(instant))[codes], skipped[codes]


def strays(times: np.ndarray) -> np.ndarray:
    """Rows about a year or more from both neighbours in a file otherwise in order: a typed year."""
    stray = np.zeros(len(times), bool)
    timed = np.flatnonzero(~np.isnat(times))
    jumps = np.abs(np.diff(times[timed])) > np.timedelta64(300, "D")
    if len(jumps) and jumps.mean() < 0.02:
        stray[timed] = np.r_[True, jumps] & np.r_[jumps, True]
    return stray


def _read_distinct(cells: pa.Array, order: Order) -> tuple[np.ndarray, np.ndarray]:
    """Each cell as a clock time or, where it says its own zone, as an instant."""
    none = np.full(len(cells), NO_TIME)
    if pa.types.is_timestamp(cells.type):
        times = cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        return (none, times) if cells.type.tz else (times, none)
    text = cells.cast(pa.string()).to_pandas().fillna("")
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(float)
    clock, instant = _from_numbers(numbers)
    text = text[np.isnan(numbers)].str.split().str.join(" ").astype(str)
    text = text.str.upper().str.replace(r" (UTC|GMT)$", "Z", regex=True)
    zoned = text.str.contains(_OFFSET)
    parsed = pd.to_datetime(text[zoned], format="ISO8601", utc=True, errors="coerce")
    instant[text.index[zoned]] = parsed.dt.tz_convert(None)
    clock[text.index[~zoned]] = _clock_times(text[~zoned], order)
    return clock, instant


def _from_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A spreadsheet's day numbers are clock times; Unix seconds or milliseconds are instants."""
    clock, instant = np.full((2, len(numbers)), NO_TIME)
    days = (numbers > 29_000) & (numbers < 80_000)
    clock[days] = np.datetime64("1899-12-30") + (numbers[days] * DAY_S).round().astype("m8[s]")
    unix = (numbers > 1e8) & (numbers < 1e13)
    microseconds = numbers[unix] * np.where(numbers[unix] < 1e11, 1e6, 1e3)
    instant[unix] = microseconds.round().astype("datetime64[us]")
    return clock, instant


def _clock_times(text: pd.Series, order: Order) -> np.ndarray:
    first, second = ("%d", "%m") if order == "day_first" else ("%m", "%d")
    dates = [mark.join([first, second, year]) for mark in "/.-" for year in ("%Y", "%y")]
    layouts = [date + clock for date in (*dates, *_SPELT_DATES) for clock in _CLOCKS]
    layouts += [f"%Y-%m-%dT{clock[1:]}" for clock in _CLOCKS[:3]]
    times = np.full(len(text), NO_TIME)
    # Only layouts that fit a sample of what is left are tried on all of it.
    while len(left := np.flatnonzero(np.isnat(times))):
        sample = text.iloc[left[:: 1 + len(left) // 8]]
        layout = next((each for cell in sample for each in layouts if _fits(cell, each)), None)
        if layout is None:
            break
        times[left] = pd.to_datetime(text.iloc[left], format=layout, errors="coerce")
        layouts.remove(layout)
    return times


def _fits(cell: str, layout: str) -> bool:
    try:
        datetime.strptime(cell, layout)
    except ValueError:
        return False
    return True


def _in_range(times: np.ndarray) -> np.ndarray:
    plausible = (times > np.datetime64("1980-01-01")) & (times < np.datetime64("2100-01-01"))
    return np.where(plausible, times, NO_TIME)
