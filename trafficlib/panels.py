"""Results as plain data, which the terminal and the report each draw in their own way."""

from typing import Annotated, Literal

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


def show_cell(value: object) -> str:
    """A number to about four digits, and nothing for a missing value."""
    if isinstance(value, float):
        decimals = 0 if abs(value) >= 1000 else 2 if abs(value) >= 10 else 3
        return "" if value != value else f"{value:.{decimals}f}"
    return "" if value is None else str(value)
