"""Delimited text as blocks of cells, each row with its line number."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from trafficlib.files.find import Source

BLOCK_CHARACTERS = 16 << 20
MAX_LINE_CHARACTERS = 1 << 20  # Porto's longest trip takes a tenth of this
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_NEWLINE, _SPACE = ord("\n"), ord(" ")


@dataclass(frozen=True)
class Lines:
    """Whole lines in UTF-8, and the number of the first."""

    content: bytes
    first: int
    count: int


@dataclass(frozen=True)
class Cells:
    columns: dict[int, pa.Array]  # by position
    lines: np.ndarray
    broken_lines: np.ndarray  # too many or too few cells, or an unclosed quote


def decoded(stream: IO[bytes]) -> IO[str]:
    # Without its last non-ASCII bytes, the sample does not end in the middle of a character.
    sample = stream.read(1 << 14).rstrip(bytes(range(128, 256)))
    stream.seek(0)
    fitting = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf)
    encoding = min((match.encoding for match in fitting), key=ENCODINGS.index, default="utf_8")
    return io.TextIOWrapper(stream, encoding, errors="replace")


def line_blocks(text: IO[str], source: Source, skip: int) -> Iterator[Lines]:
    for _ in range(skip):
        text.readline()
    first, size = skip + 1, 0
    while block := text.read(BLOCK_CHARACTERS):
        content = (block.removeprefix("\ufeff") + text.readline(MAX_LINE_CHARACTERS + 1)).encode()
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == _NEWLINE)
        lengths = np.diff(ends, prepend=-1, append=len(content))
        if lengths.max() > MAX_LINE_CHARACTERS:
            raise source.error(f"has a line of over 1 MB, line {first + lengths.argmax()}.")
        size += len(content)
        if size > source.max_unpacked_bytes:
            raise source.error("unpacks to over 200 times its size, as no traffic file does.")
        count = len(ends) + (not content.endswith(b"\n"))
        yield Lines(content, first, count)
        first += count


def split_cells(lines: Lines, separator: str, width: int, wanted: Sequence[int]) -> Cells:
    """Cut lines of `width` cells, keeping the `wanted` positions. Blank rows are left out."""
    content = _single_spaced(lines.content) if separator == " " else lines.content
    table, ragged = _parse(content, separator, width, wanted)
    if table is None or len(table) + len(ragged) != lines.count:
        # An unclosed quote swallowed the lines after it, which must not pay for it.
        content = b"\n".join(
            b"?" if line.count(b'"') % 2 else line for line in content.split(b"\n")
        )
        table, ragged = _parse(content, separator, width, wanted)
    if table is None or len(table) + len(ragged) != lines.count:
        table, ragged = _parse(content, separator, width, wanted, quoted=False)
    assert table is not None
    numbers = np.delete(np.arange(lines.count), list(ragged)) + lines.first
    broken = [row + lines.first for row, text in ragged.items() if text.strip(separator + ' \t"')]
    filled = np.zeros(len(table), bool)
    for column in table.columns:
        if not filled.all():
            has_text = pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)
            filled |= has_text.to_numpy()
    if not filled.all():
        table, numbers = table.filter(filled), numbers[filled]
    columns = {position: table[str(position)].combine_chunks() for position in wanted}
    return Cells(columns, numbers, np.array(broken, np.int64))


def _parse(
    content: bytes, separator: str, width: int, wanted: Sequence[int], *, quoted: bool = True
) -> tuple[pa.Table | None, dict[int, str]]:
    ragged: dict[int, str] = {}

    def skip(row: csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in wanted]
    try:
        table = csv.read_csv(
            pa.py_buffer(content or b"\n"),
            csv.ReadOptions(
                use_threads=False,  # with threads, a ragged row's number is unknown
                block_size=len(content) + 2,
                column_names=[str(position) for position in range(width)],
            ),
            csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None, ragged
    return table, ragged


def _single_spaced(content: bytes) -> bytes:
    """Columns lined up with spaces or tabs, as cells between single spaces."""
    text = np.frombuffer(content.replace(b"\t", b" ").rstrip(b" "), np.uint8)
    space = text == _SPACE
    after_gap = np.r_[True, space[:-1] | (text[:-1] == _NEWLINE)][: len(text)]
    return text[~(space & after_gap)].tobytes().replace(b" \n", b"\n")
