"""Writing tables as CSV, Parquet or GeoJSON, a piece at a time."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from trafficlib.errors import InputError
from trafficlib.files.numbers import NUMBER
from trafficlib.files.whole import replacing

Sink = Callable[[pa.Table], None]


def check_output(path: Path | None, *, on_a_map: bool = False) -> None:
    """Say so before the work, not after it."""
    endings = [".csv", ".parquet"] + [".geojson"] * on_a_map
    if path is not None and (path.suffix.lower() not in endings or path.is_dir()):
        raise InputError(
            f"--output must be a file that ends in {' or '.join(endings)}, not {path}."
        )


@contextmanager
def writing(path: Path) -> Iterator[Sink]:
    """The file appears only when it is whole."""
    with replacing(path) as draft, ExitStack() as stack:
        open_writer = {".csv": _csv, ".parquet": _parquet, ".geojson": _geojson}[
            path.suffix.lower()
        ]
        schema, write = None, None

        def sink(table: pa.Table) -> None:
            nonlocal schema, write
            if write is None:
                schema, write = table.schema, stack.enter_context(open_writer(draft, table))
            write(table.cast(schema))

        draft.touch()
        yield sink


def write_table(path: Path, table: pa.Table) -> None:
    with writing(path) as sink:
        sink(table)


def in_zone(table: pa.Table, zone: str) -> pa.Table:
    fields = [
        field.with_type(pa.timestamp("us", zone)) if pa.types.is_timestamp(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def times_as_text(table: pa.Table) -> pa.Table:
    """ISO 8601 with the offset. Each distinct time is formatted once, as that is the slow part."""
    for at, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type):
            coded = table.column(at).combine_chunks().dictionary_encode()
            text = pc.strftime(coded.dictionary, "%Y-%m-%dT%H:%M:%S%Ez")
            text = pc.replace_substring_regex(text, r"(?:\.000|(\.\d{3}))000([-+])", r"\1\2")
            table = table.set_column(at, field.name, text.take(coded.indices))
    return table


@contextmanager
def _parquet(path: Path, first: pa.Table) -> Iterator[Sink]:
    with pq.ParquetWriter(path, first.schema) as writer:
        yield writer.write_table


@contextmanager
def _csv(path: Path, first: pa.Table) -> Iterator[Sink]:
    options = csv.WriteOptions(quoting_header="none")
    with csv.CSVWriter(str(path), _flat(first.slice(0, 0)).schema, write_options=options) as writer:
        yield lambda table: writer.write_table(_flat(table))


def _flat(table: pa.Table) -> pa.Table:
    """Cells that CSV can hold, and that a spreadsheet will not run as formulas."""
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_list(column.type) and pa.types.is_string(column.type.value_type):
            column = pc.binary_join(column, "; ")
        elif pa.types.is_nested(column.type):
            column = pa.array([json.dumps(cell) for cell in column.to_pylist()], pa.string())
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = _as_plain_text(column)
        columns.append(column)
    return times_as_text(pa.table(columns, names=table.column_names))


def _as_plain_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    distinct = column.unique()
    risky = pc.match_substring_regex(distinct, r"^\s*[-=+@]")
    formulas = distinct.filter(pc.and_not(risky, pc.match_substring_regex(distinct, NUMBER)))
    if not len(formulas):
        return column
    return pc.if_else(pc.is_in(column, formulas), pc.utf8_replace_slice(column, 0, 0, "'"), column)


@contextmanager
def _geojson(path: Path, first: pa.Table) -> Iterator[Sink]:
    with path.open("w", encoding="utf-8") as file:
        separator = "\n"

        def write(table: pa.Table) -> None:
            nonlocal separator
            for row in times_as_text(table).to_pylist():
                file.write(separator + json.dumps(_feature(row), ensure_ascii=False))
                separator = ",\n"

        file.write('{"type": "FeatureCollection", "features": [')
        yield write
        file.write("\n]}\n")


def _feature(row: dict[str, Any]) -> dict[str, Any]:
    geometry = None
    if line := row.pop("geometry", None):
        geometry = {"type": "LineString", "coordinates": line}
    elif row.get("lon") is not None:
        geometry = {"type": "Point", "coordinates": [row["lon"], row["lat"]]}
    # JSON has no NaN, the one value that differs from itself.
    properties = {name: value if value == value else None for name, value in row.items()}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
