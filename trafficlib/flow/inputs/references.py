"""What earlier days say about a time of day: the references that every model corrects."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trafficlib.flow.inputs.clock import SATURDAY, Clock

WEEKS = 4
REFERENCES = (
    "weekly",  # the same weekday, averaged over the weeks
    "typical",  # recent working days or recent days off, averaged
    "smoothed",  # the same, smoothed over 25 minutes
    "last_day",  # the last such day
    *(f"week_{week}" for week in range(1, WEEKS + 1)),
)
WEEKLY, TYPICAL, SMOOTHED, LAST_DAY, LAST_WEEK = range(5)
TYPICAL_DAYS = {False: 14, True: 21}  # how far back "recent" goes, by whether the day is off
SMOOTHING = np.array([1, 2, 3, 2, 1], np.float32) / 9

# From a day and a lag in days, the day that stands for that lag; None if there is none.
Earlier = Callable[[int, int], int | None]


def true_past(day: int, lag: int) -> int | None:
    return day - lag if lag <= day else None


def no_past(day: int, lag: int) -> None:
    return None


def wrapped(days: range, direction: int) -> Earlier:
    """For training only: its whole weeks as a ring, read backwards (1) or forwards (-1).

    Each training day then has a full set of references, and several different ones, which is
    what most keeps a network from learning the training days by heart.
    """
    ring = len(days) // 7 * 7

    def earlier(day: int, lag: int) -> int | None:
        other = day - direction * lag
        if other in days:
            return other
        return days.start + (other - days.start) % ring if lag < ring else None

    return earlier


def references_for(
    flow: np.ndarray, clock: Clock, rows: range, history_days: int, earlier: Earlier
) -> tuple[np.ndarray, np.ndarray]:
    """(reference, row, station), and where each was found rather than filled from another."""
    by_day = clock.by_day(flow)
    day, slot = clock.day[rows], clock.slot[rows]
    lags = range(1, history_days + 1)
    references = np.empty((len(REFERENCES), len(rows), flow.shape[1]), np.float32)
    found = np.empty(references.shape, bool)
    for today in np.unique(day):
        past = {lag: other for lag in lags if (other := earlier(today, lag)) is not None}
        values, fallback = _of_day(by_day, clock.weekday, today, past)
        values, fallback = values[:, slot[day == today]], fallback[slot[day == today]]
        found[:, day == today] = ~np.isnan(values)
        references[:, day == today] = np.where(np.isnan(values), fallback, values)
    return references, found


def _of_day(
    by_day: np.ndarray, weekday: np.ndarray, today: int, past: dict[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """One day's references as (reference, slot, station), and what stands in for missing ones."""
    nothing = np.full(by_day.shape[1:], np.nan, np.float32)
    off = weekday >= SATURDAY
    same = [day for day in past.values() if weekday[day] == weekday[today]]
    alike = [
        day
        for lag, day in past.items()
        if off[day] == off[today] and lag <= TYPICAL_DAYS[bool(off[today])]
    ]
    weekly, typical = _trimmed_mean(by_day[same]), _trimmed_mean(by_day[alike])
    padded = np.pad(typical, [(2, 2), (0, 0)], mode="edge")
    smoothed = (sliding_window_view(padded, len(SMOOTHING), axis=0) * SMOOTHING).sum(axis=-1)
    last_day = reduce(_else, by_day[alike[:3]], nothing)
    lags = range(7, 7 * WEEKS + 1, 7)
    weeks = [by_day[past[lag]] if lag in past else nothing for lag in lags]
    return np.stack([weekly, typical, smoothed, last_day, *weeks]), _else(weekly, typical)


def _else(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(first), second, first)


def _trimmed_mean(days: np.ndarray) -> np.ndarray:
    """Over the first axis. From four values on, the lowest and the highest are left out."""
    count = (~np.isnan(days)).sum(axis=0, dtype=np.float32)
    total = np.nansum(days, axis=0)
    extremes = np.fmin.reduce(days, initial=np.nan) + np.fmax.reduce(days, initial=np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(count >= 4, (total - extremes) / (count - 2), total / count)
