"""Results as plain data, which the terminal and the report each draw in their own way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

Number = float | None
Cell = str | int | float | bool | None


class _Panel(BaseModel):
    title: str
    note: str = ""  # one sentence on how to read it


class Table(_Panel):
    kind: Literal["table"] = "table"
    rows: list[dict[str, Cell]]  # the keys are the headings, units included
    printed: bool = False  # also shown in the terminal, so keep it short


class Series(BaseModel):
    name: str
    x: list[Number] | list[str]  # numbers, labels, or ISO times on the local clock
    y: list[Number]
    lower: list[Number] | None = None  # with `upper`, a band around the line
    upper: list[Number] | None = None


class Chart(_Panel):
    kind: Literal["lines", "bars"] = "lines"
    x_label: str  # labels carry their unit
    y_label: str
    # With more than one view, the reader picks one by name: a station, a vehicle.
    views: dict[str, list[Series]]


class Heatmap(_Panel):
    """A square matrix of correlations."""

    kind: Literal["heatmap"] = "heatmap"
    labels: list[str]
    values: list[list[Number]]


class Layer(BaseModel):
    name: str
    paths: list[list[tuple[float, float]]]  # (lon, lat); a path of one point is a marker
    labels: list[str] | None = None  # one per path, shown on hover
    colour: str  # any CSS colour
    width: float = 1


class Map(_Panel):
    kind: Literal["map"] = "map"
    base: list[Layer]  # always drawn
    views: dict[str, list[Layer]] = {}  # the reader picks one to draw on top


Panel = Annotated[Table | Chart | Heatmap | Map, Field(discriminator="kind")]


class Column(NamedTuple):
    name: str
    is_numeric: bool
    cells: list[str]


def columns_of(rows: Sequence[Mapping[str, object]]) -> list[Column]:
    """A table as text, with one number of decimals in each column."""
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        decimals = 5 if name in ("lon", "lat") else _decimals(values)
        is_numeric = any(type(value) in (int, float) for value in values)
        columns.append(Column(name, is_numeric, [_text(value, decimals) for value in values]))
    return columns


def rounded(value: float, digits: int = 3) -> Number:
    """A number for a panel, in which JSON allows no NaN."""
    return round(float(value), digits) if math.isfinite(value) else None


def rounded_all(values: Iterable[float], digits: int = 3) -> list[Number]:
    return [rounded(value, digits) for value in values]


def show_number(value: float) -> str:
    return _text(value, _decimals([value]))


def _decimals(values: Sequence[object]) -> int:
    """Enough for about four digits of the smallest, and no more than were given."""
    numbers = [abs(value) for value in values if isinstance(value, float) and math.isfinite(value)]
    smallest = min(filter(None, numbers), default=1)
    most = 0 if smallest >= 1000 else 2 if smallest >= 5 else 3
    if max(numbers, default=1) < 0.01:
        most = 6
    exact = (each for each in range(most) if all(round(n, each) == round(n, most) for n in numbers))
    return next(exact, most)


def _text(value: object, decimals: int) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{decimals}f}"
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds" if value.microsecond else "seconds")
    if isinstance(value, list):
        return "; ".join(map(str, value))
    return "" if value is None else str(value)
