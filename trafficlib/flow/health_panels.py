"""Detector health by station and day, as training and evaluation both show it."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date
from typing import NamedTuple

import numpy as np

from trafficlib.flow.inputs.health import GOOD, NO_DATA, STATUSES
from trafficlib.panels import Cell, Table

MAX_ROWS = 1000


class BadDay(NamedTuple):
    day: date
    station: str
    status: str


def bad_days(stations: list[str], status: Iterable[tuple[date, np.ndarray]]) -> set[BadDay]:
    return {
        BadDay(day, stations[at], STATUSES[each[at]])
        for day, each in status
        for at in np.flatnonzero((each != GOOD) & (each != NO_DATA))
    }


def bad_days_table(found: Collection[BadDay], part: str) -> Table:
    newest = sorted(found, key=lambda bad: (-bad.day.toordinal(), bad.station))[:MAX_ROWS]
    rows: list[dict[str, Cell]] = [bad._asdict() | {"day": str(bad.day)} for bad in newest]
    note = f"The newest {MAX_ROWS:,} of {len(found):,}." if len(found) > MAX_ROWS else ""
    return Table(title=f"Unhealthy detectors in the {part}", note=note, rows=rows)


def bad_days_notes(found: Collection[BadDay], part: str) -> list[str]:
    counts = sorted(Counter(bad.status for bad in found).items())
    listed = ", ".join(f"{count:,} {status}" for status, count in counts)
    return [f"Unhealthy station-days in the {part}: {listed}."] if found else []
