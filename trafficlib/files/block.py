"""A run of a table's rows, which a format turns into typed columns while setting bad rows aside."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.files.numbers import to_numbers
from trafficlib.files.stamps import Order, strays, to_times
from trafficlib.task import Rows
from trafficlib.units import factor

if TYPE_CHECKING:
    from trafficlib.files.sheet import Sheet

Column = str | int  # a header's plain name, or a position counted from 0
ASIDE = pa.schema({"source": pa.int32(), "line": pa.int64(), "reason": pa.string()})


def set_aside(rows: pa.Table, reason: str) -> pa.Table:
    """The record of rows that a cleaning rule takes out. Keep the reason the same for them all."""
    reasons = pa.repeat(reason, len(rows))
    return pa.table([rows["source"], rows["line"], reasons], schema=ASIDE)


class Block:
    """A column that the file lacks reads as missing throughout."""

    def __init__(self, sheet: Sheet, cells: dict[Column, pa.Array], lines: np.ndarray) -> None:
        self.sheet = sheet
        self.cells = cells
        self.lines = lines
        self.kept = np.ones(len(lines), bool)
        self._aside: list[pa.Table] = []

    def __len__(self) -> int:
        return len(self.lines)

    def reject(self, rows: np.ndarray, reason: str) -> None:
        """Set aside the masked rows. A row keeps the first reason that it is given."""
        self.reject_lines(self.lines[rows & self.kept], reason)
        self.kept &= ~rows

    def reject_lines(self, lines: np.ndarray, reason: str) -> None:
        """Record lines that never became rows."""
        if len(lines):
            origin = pa.table({"source": np.zeros(len(lines), np.int32), "line": lines})
            self._aside.append(set_aside(origin, reason))

    def text(self, column: Column, *, required: bool = False) -> pa.Array:
        """Trimmed, and null where blank."""
        text = pc.utf8_trim_whitespace(self._cells(column).cast(pa.string()))
        if pc.any(pc.starts_with(text, "'")).as_py():  # how our CSV keeps text from being a formula
            text = pc.replace_substring_regex(text, r"^'([-=+@])", r"\1")
        text = pc.if_else(pc.equal(text, ""), None, text)
        if required:
            self.reject(text.is_null().to_numpy(zero_copy_only=False), f"no {_title(column)}")
        return text

    def name(self, column: Column, *, required: bool = False) -> pa.Array:
        """An id. One that a spreadsheet took for a number loses its .0 and its thousands marks."""
        coded = self.text(column, required=required).dictionary_encode()
        names = pc.replace_substring_regex(coded.dictionary, r"^(\d+|[\d,]+,\d{3})[.,]0$", r"\1")
        grouped = pc.match_substring_regex(names, r"^[1-9]\d{0,2}((,\d{3})+|([. ]\d{3}){2,})$")
        names = pc.if_else(grouped, pc.replace_substring_regex(names, r"\D", ""), names)
        return names.take(coded.indices)

    def percent(self, column: Column) -> np.ndarray:
        """A share of 1, from a column of percentages with or without the sign."""
        if pa.types.is_string(self._cells(column).type):
            self.cells[column] = pc.utf8_rtrim(self._cells(column), "% ")
        return self.number(column) / 100

    def number(self, column: Column, *, required: bool = False) -> np.ndarray:
        """Float64, NaN where blank, and in SI if the `units` setting names this column."""
        try:
            comma = self.sheet.decimal_comma
            values, unreadable = to_numbers(self._cells(column), decimal_comma=comma)
        except pa.ArrowException:  # a Parquet column of another kind
            raise self.sheet.source.error(f"has no numbers in {_title(column)}.") from None
        self.reject(unreadable, f"{_title(column)} is not a number")
        if required:
            self.reject(np.isnan(values), f"no {_title(column)}")
        if isinstance(column, str) and column in self.sheet.settings.units:
            values *= factor(column, self.sheet.settings.units[column])
        return values

    def time(
        self, column: Column, zone: str, *, usual_order: Order | None = None, required: bool = True
    ) -> np.ndarray:
        """UTC datetime64[us] from dates, clock times in `zone`, or Unix times.

        `usual_order` is the layout's own order of day and month, for dates that fit both.
        """
        order = self.sheet.date_order(column, usual_order)
        times, skipped = to_times(self._cells(column), zone, order)
        self.reject(skipped, "a time that the clocks skipped")
        given = True if required else self.text(column).is_valid().to_numpy(zero_copy_only=False)
        self.reject(np.isnat(times) & given, "unreadable time")
        self.reject(strays(times), "a year far from that of the rows around it")
        return times

    def rows(self, columns: Mapping[str, Any]) -> Rows:
        """The rows not rejected. NaN becomes null, and a single value fills its column."""
        arrays = {
            name: pa.array(values, from_pandas=True)
            if isinstance(values, np.ndarray | pa.Array | list)
            else pa.repeat(values, len(self))
            for name, values in columns.items()
        }
        table = pa.table(arrays | {"line": self.lines})
        return Rows(table if self.kept.all() else table.filter(self.kept), self.aside())

    def aside(self) -> pa.Table:
        return pa.concat_tables([ASIDE.empty_table(), *self._aside])

    def _cells(self, column: Column) -> pa.Array:
        return self.cells[column] if column in self.cells else pa.nulls(len(self), pa.string())


def _title(column: Column) -> str:
    return column if isinstance(column, str) else f"column {column + 1}"
