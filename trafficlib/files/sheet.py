"""A recognised table in text or Parquet, read block by block."""

import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trafficlib.files import stamps
from trafficlib.files.block import Block, Column
from trafficlib.files.find import Source
from trafficlib.files.numbers import uses_decimal_comma
from trafficlib.files.text import Lines, decoded, line_blocks, split_cells
from trafficlib.sections import TaskSection
from trafficlib.task import Format


@lru_cache(maxsize=4096)  # many small files repeat their cells
def plain(name: str) -> str:
    """A heading without case or punctuation: '% Observed' is 'observed'."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


class Sheet(ABC):
    """One table in a known format."""

    decimal_comma = False

    def __init__(
        self, source: Source, layout: Format, settings: TaskSection, columns: Sequence[Column]
    ) -> None:
        self.source = source
        self.format = layout
        self.settings = settings
        self.columns = list(columns)  # plain names; without a header, positions
        self.around: list[list[str]] = []  # title rows, and the tops of a workbook's other sheets
        self.share = (0, 1)  # of a large file's blocks, this reader takes number 0 of every 1
        self._orders: dict[Column, stamps.Order] = {}

    def blocks(self, columns: Sequence[Column]) -> Iterator[Block]:
        """This reader's share of the rows, with those of `columns` that the table has."""
        return self._blocks(self._positions(columns), self.share)

    def first_block(self, columns: Sequence[Column]) -> Block:
        """The same in every reader, so base any decision about the whole file on it."""
        blocks = self._blocks(self._positions(columns), (0, 1))
        return next(blocks, Block(self, {}, np.zeros(0, np.int64)))

    def date_order(self, column: Column, usual: stamps.Order | None) -> stamps.Order:
        if column not in self._orders:
            self._orders[column] = self.settings.date_order or self._find_order(column, usual)
        return self._orders[column]

    def _find_order(self, column: Column, usual: stamps.Order | None) -> stamps.Order:
        block = self.first_block([column])
        if column not in block.cells or not stamps.needs_order(block.cells[column]):
            return "month_first"
        if order := stamps.best_order(block.cells[column]) or usual:
            return order
        raise self.source.error(
            f"has dates that read both ways, such as '{block.cells[column][0]}' on line "
            f"{block.lines[0]}. Set this task's date_order to day_first or month_first."
        )

    def _positions(self, columns: Sequence[Column]) -> dict[Column, int]:
        for column in columns:
            if self.columns.count(column) > 1:
                raise self.source.error(f"has two columns named {column}. Remove one of them.")
        return {column: self.columns.index(column) for column in columns if column in self.columns}

    @abstractmethod
    def _blocks(self, wanted: dict[Column, int], share: tuple[int, int]) -> Iterator[Block]: ...


class TextSheet(Sheet):
    """Delimited text. A worksheet is turned into such text, so that the two read alike."""

    def __init__(
        self,
        source: Source,
        layout: Format,
        settings: TaskSection,
        head: list[list[str]],
        start: int,
        separator: str,
        text: str | None,
    ) -> None:
        self.separator = separator
        self._text = text
        self._skip = start + 1 if layout.header else 0
        self._head = [row for row in head[self._skip :] if any(row)]
        widths = Counter(len(row) for row in self._head if layout.header or layout.matches(row))
        self._width = widths.most_common(1)[0][0] if widths else len(head[start])
        names: Sequence[Column] = range(self._width)
        if layout.header:
            names = column_names(head[start], settings)
            # Rows may end in spare separators, but otherwise the header says how wide they are.
            if self._width < len(_trimmed(names)) or self._spills_over(len(names)):
                self._width = len(names)
        super().__init__(source, layout, settings, names)
        self.around = head[:start]

    def _spills_over(self, width: int) -> bool:
        return 2 * sum(any(row[width:]) for row in self._head) > len(self._head)

    @cached_property
    def decimal_comma(self) -> bool:  # type: ignore[override]
        comma = uses_decimal_comma(chain.from_iterable(self._head), self.separator)
        if comma is None:
            raise self.source.error(
                "has numbers such as 1,234, which may be thousands or decimals. Save it with "
                "decimal points and no thousands separators."
            )
        return comma

    def _blocks(self, wanted: dict[Column, int], share: tuple[int, int]) -> Iterator[Block]:
        with open_text(self.source, self._text) as text:
            for lines in islice(
                line_blocks(text, self.source, self._skip), share[0], None, share[1]
            ):
                yield self._block(lines, wanted)

    def _block(self, lines: Lines, wanted: dict[Column, int]) -> Block:
        cells = split_cells(lines, self.separator, self._width, sorted({0, *wanted.values()}))
        last = lines.first + lines.count - 1
        if last in cells.broken_lines[-1:] and self._is_cut_short(lines.content):
            raise self.source.error(f"is truncated in the middle of line {last}. Copy it again.")
        block = Block(self, {name: cells.columns[at] for name, at in wanted.items()}, cells.lines)
        block.reject_lines(cells.broken_lines, f"not a row of {self._width} cells")
        return block

    def _is_cut_short(self, content: bytes) -> bool:
        """A last line with no line end that begins as the rows do, unlike a footnote."""
        above, last = [b"", *content.rsplit(b"\n", 2)][-2:]
        mark = self.separator.encode()
        is_row = last.lstrip(b' "')[:1].isdigit() or last.split(mark)[0] == above.split(mark)[0]
        return bool(last) and is_row and len(last) < len(above)


class ParquetSheet(Sheet):
    def _blocks(self, wanted: dict[Column, int], share: tuple[int, int]) -> Iterator[Block]:
        with open_parquet(self.source) as file:
            names = {name: file.schema_arrow.names[at] for name, at in wanted.items()}
            batches = file.iter_batches(1 << 19, columns=list(names.values()))
            first = 1
            for index, batch in enumerate(batches):
                if index % share[1] == share[0]:
                    cells = {name: _simple(batch[own]) for name, own in names.items()}
                    yield Block(self, cells, np.arange(first, first + len(batch)))
                first += len(batch)


def column_names(header: Sequence[str], settings: TaskSection) -> list[str]:
    renamed = {plain(theirs): ours for ours, theirs in settings.columns.items()}
    names = [plain(cell) for cell in header]
    # A column that happens to bear one of our names gives way to the one mapped to that name.
    taken = {renamed[name] for name in names if name in renamed}
    return [renamed.get(name, "" if name in taken else name) for name in names]


def _trimmed(names: Sequence[Column]) -> Sequence[Column]:
    return names[: max((at + 1 for at, name in enumerate(names) if name), default=0)]


@contextmanager
def open_text(source: Source, text: str | None) -> Iterator[IO[str]]:
    if text is not None:
        yield io.StringIO(text)
    else:
        with source.open() as stream:
            yield decoded(stream)


@contextmanager
def open_parquet(source: Source) -> Iterator[pq.ParquetFile]:
    try:
        with source.open() as stream:
            yield pq.ParquetFile(stream)
    except pa.ArrowException as error:
        raise source.error(f"is truncated or damaged ({error}).") from None


def _simple(cells: pa.Array) -> pa.Array:
    """Parquet's several kinds of text as the one that delimited files give."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    texts = (pa.large_string(), pa.string_view(), pa.null())
    return cells.cast(pa.string()) if cells.type in texts else cells
