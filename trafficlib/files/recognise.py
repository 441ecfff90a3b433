"""Finding the traffic tables in a file: which format, which separator, and from which row."""

import csv
import io
from collections.abc import Sequence
from itertools import islice

from trafficlib.files.find import Source
from trafficlib.files.sheet import (
    ParquetSheet,
    Sheet,
    TextSheet,
    column_names,
    open_parquet,
    open_text,
)
from trafficlib.files.text import MAX_LINE_CHARACTERS
from trafficlib.files.workbook import worksheets
from trafficlib.sections import TaskSection
from trafficlib.task import Format

SEPARATORS = ",;\t| "
HEAD_LINES = 200
MAX_TITLE_LINES = 30

csv.field_size_limit(MAX_LINE_CHARACTERS + 1)


def recognise(source: Source, formats: Sequence[Format], settings: TaskSection) -> list[Sheet]:
    """The tables of these formats in a file: none, one, or several in a workbook."""
    magic = source.start(4)
    if magic == b"PAR1":
        with open_parquet(source) as file:
            names = column_names(file.schema_arrow.names, settings)
        layouts = [layout for layout in formats if layout.header and layout.matches(names)]
        return [ParquetSheet(source, layout, settings, names) for layout in layouts[:1]]
    if magic not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):  # xlsx and xls
        return _recognise_text(source, formats, settings, None)
    sheets, around = [], []
    for text in worksheets(source):
        found = _recognise_text(source, formats, settings, text)
        sheets += found
        around += [] if found else list(islice(csv.reader(io.StringIO(text)), HEAD_LINES))
    for sheet in sheets:
        sheet.around += around
    return sheets


def _recognise_text(
    source: Source, formats: Sequence[Format], settings: TaskSection, text: str | None
) -> list[Sheet]:
    """The separator is the one under which a row near the top is that of a traffic format."""
    with open_text(source, text) as stream:
        lines = stream.read(MAX_LINE_CHARACTERS).removeprefix("\ufeff").split("\n", HEAD_LINES)
    lines = lines[:HEAD_LINES]
    candidates = [
        (separator, start, row, column_names(row, settings))
        for separator in SEPARATORS
        for start, row in enumerate(_cells(lines[:MAX_TITLE_LINES], separator))
        if len(row) > 1
    ]
    for layout in sorted(formats, key=lambda layout: not layout.header):
        for separator, start, row, names in candidates:
            if layout.matches(names if layout.header else row):
                head = _cells(lines, separator)
                return [TextSheet(source, layout, settings, head, start, separator, text)]
    return []


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        return [line.split() for line in lines]
    rows = (next(csv.reader([line], delimiter=separator), []) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]
