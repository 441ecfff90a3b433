"""One row for each key, out of files that repeat, complete or correct each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import changes, latest
from trafficlib.files.block import ASIDE, set_aside

REPEAT = "repeats another row"
CONTRADICTION = "contradicts an earlier row of the same file"
ORIGIN = ("source", "line", "guessed")


@dataclass(frozen=True)
class Merged:
    rows: pa.Table  # sorted by key; `source` and `line` are of the last row that had a say
    aside: pa.Table
    corrections: pa.Table  # the rows that replaced another file's values, with `replaced_source`
    contradictions: pa.Table  # the rows that their own file contradicts


def merge(rows: pa.Table, key: Sequence[str]) -> Merged:
    """Within a file the first row wins. Across files the later wins, in the columns that it has."""
    codes = [_sortable(rows[name]) for name in key]
    order = np.lexsort(codes[::-1])
    first = changes(*(code[order] for code in codes))
    if first.all():
        none = rows.slice(0, 0)
        return Merged(rows.take(order), ASIDE.empty_table(), none, none)
    order = np.lexsort([rows["line"].to_numpy(), rows["source"].to_numpy(), *codes[::-1]])
    rows = rows.take(order).combine_chunks()
    values = [name for name in rows.column_names if name not in (*key, *ORIGIN)]
    source = rows["source"].to_numpy()
    doubled = ~first & ~changes(source)

    start = latest(first)
    last = np.flatnonzero(np.r_[first[1:], True])
    adds, replaced = first.copy(), np.full(len(rows), -1)
    merged = {}
    for name in values:
        given = rows[name].is_valid().to_numpy()
        # For each row, the latest row of its key so far that gave this column.
        holder = latest(given & ~doubled)
        holder[holder < start] = -1
        before = np.where(first, -1, np.roll(holder, 1))
        adds |= given & (before < 0)
        compared = np.flatnonzero(given & (before >= 0))
        differing = compared[_differ(rows[name].take(compared), rows[name].take(before[compared]))]
        replaced[differing] = before[differing]
        merged[name] = rows[name].take(pa.array(holder[last], mask=holder[last] < 0))

    has_say = adds | (replaced >= 0)
    decisive = latest(has_say & ~doubled)[last]
    columns = {name: merged.get(name, rows[name].take(decisive)) for name in rows.column_names}
    contradictions = rows.filter(doubled & has_say)
    aside = [set_aside(rows.filter(~has_say), REPEAT), set_aside(contradictions, CONTRADICTION)]
    corrects = (replaced >= 0) & ~doubled
    corrections = rows.filter(corrects).append_column(
        "replaced_source", [source[replaced[corrects]]]
    )
    return Merged(pa.table(columns), pa.concat_tables(aside), corrections, contradictions)


def _sortable(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers that sort as the column does."""
    if pa.types.is_string(column.type) or column.null_count:
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        return pc.rank(coded.dictionary).to_numpy().astype(np.int32)[coded.indices.to_numpy()]
    return column.to_numpy()


def _differ(new: pa.ChunkedArray, old: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_floating(new.type):  # a change of units or layout may move the last digit
        tolerance = 1e-6 if new.type == pa.float32() else 1e-9
        return ~np.isclose(new.to_numpy(), old.to_numpy(), rtol=tolerance, atol=1e-9)
    if pa.types.is_nested(new.type):
        return np.array(
            [a != b for a, b in zip(new.to_pylist(), old.to_pylist(), strict=True)], bool
        )
    return pc.not_equal(new, old).to_numpy()
