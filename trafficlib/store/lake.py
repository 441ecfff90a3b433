"""One task's Parquet lake: immutable files, and a manifest that says which of them count.

A change writes new files and then replaces the manifest in one step, so a reader sees the lake
either before it or after it, whenever the writer dies.
"""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pyarrow import fs

from trafficlib.errors import InputError
from trafficlib.files.find import file_system
from trafficlib.runtime.run import terminal
from trafficlib.store.manifest import LAKE_FORMAT, Catalog, Manifest, Part
from trafficlib.store.versions import check_format

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from trafficlib.config import Settings

MANIFEST = "manifest.json"
OUR_FILE = re.compile(r"(.+/shard=-?\d+|blobs/.+)/[0-9a-f]{32}(\.parquet|\.new)?")


@dataclass(frozen=True)
class Lake:
    """A snapshot, small enough to pass into Spark tasks."""

    task: str
    root: str  # a folder or a URI
    catalog: Catalog

    def parts(self, table: str = "clean") -> dict[int, Part]:
        """By shard, in order."""
        return dict(sorted(self.catalog.tables.get(table, {}).items()))

    def rows(self, table: str = "clean") -> int:
        return sum(part.rows for part in self.parts(table).values())

    def span(self, table: str = "clean") -> tuple[datetime, datetime] | None:
        """The first and the last stored time."""
        times = [
            time for part in self.parts(table).values() for time in (part.start, part.end) if time
        ]
        return (min(times), max(times)) if times else None

    def shards(
        self, table: str = "clean", *, since: datetime | None = None, until: datetime | None = None
    ) -> list[int]:
        """Those that may hold times from `since` up to, but not including, `until`."""
        return [
            shard
            for shard, part in self.parts(table).items()
            if not (since and part.end and part.end < since)
            and not (until and part.start and part.start >= until)
        ]

    def read(
        self,
        table: str = "clean",
        shards: Sequence[int] | None = None,
        *,
        columns: Sequence[str] | None = None,
        where: pc.Expression | None = None,
    ) -> pa.Table:
        """The given shards, in that order, or all."""
        parts = self.catalog.tables[table]
        paths = [parts[shard].path for shard in (sorted(parts) if shards is None else shards)]
        return self.read_files(paths, columns=columns, where=where)

    def read_files(
        self,
        paths: Sequence[str],
        *,
        columns: Sequence[str] | None = None,
        where: pc.Expression | None = None,
    ) -> pa.Table:
        system, root = file_system(self.root)
        tables = [
            pq.read_table(
                f"{root}/{path}",
                filesystem=system,
                columns=columns,
                filters=where,
                partitioning=None,
            )
            for path in paths
        ]
        return pa.concat_tables(tables, promote_options="permissive")

    def stream(self, path: str) -> Iterator[pa.Table]:
        """One file, a piece at a time. Always at least one."""
        system, root = file_system(self.root)
        with pq.ParquetFile(f"{root}/{path}", filesystem=system) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group)

    def frame(self, spark: SparkSession, table: str = "clean") -> DataFrame:
        """A whole table in Spark. Arrow does the reading, so it works on any URI that we do."""
        from pyspark.sql.pandas.types import from_arrow_schema

        shards = self.shards(table)
        system, root = file_system(self.root)
        schema = pq.read_schema(f"{root}/{self.parts(table)[shards[0]].path}", filesystem=system)

        def read(batches: Any) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for at in batch["id"].to_pylist():
                    yield from self.read(table, [shards[at]]).to_batches()

        tasks = min(len(shards), 4 * spark.sparkContext.defaultParallelism)
        return spark.range(0, len(shards), 1, tasks).mapInArrow(read, from_arrow_schema(schema))

    def blob(self, name: str) -> bytes:
        system, root = file_system(self.root)
        with system.open_input_file(f"{root}/{self.catalog.blobs[name]}") as file:
            return file.read()

    def fingerprint(self) -> str:
        """Changes whenever the stored data does."""
        return hashlib.sha256(self.catalog.model_dump_json().encode()).hexdigest()[:16]

    def require_data(self) -> None:
        if not self.rows():
            raise InputError(
                f"No {self.task} data has been ingested into {self.root}. "
                f"Run `trafficlib ingest {self.task} PATH` first, with the same --home."
            )


class Draft(Lake):
    """The lake as a change is making it. Tasks may `write`; only the driver may `put`."""

    def write(self, table: str, shard: int, rows: pa.Table, **layout: Any) -> Part:
        """`layout` is Parquet's options, for a table that the usual ones do not suit."""
        path = f"{table}/shard={shard}/{uuid.uuid4().hex}.parquet"
        system, location = self._prepare(path)
        # Dictionaries shrink names, and only slow down the writing of measurements.
        names = [column.name for column in rows.schema if pa.types.is_string(column.type)]
        usual = {"row_group_size": 1 << 16, "use_dictionary": names}
        pq.write_table(rows, location, filesystem=system, **usual | layout)
        timed = "time" in rows.column_names and pa.types.is_timestamp(rows["time"].type)
        span = pc.min_max(rows["time"]).as_py() if timed else {}
        return Part(path=path, rows=len(rows), start=span.get("min"), end=span.get("max"))

    def put(self, table: str, shard: int, part: Part | None) -> None:
        """Make `part` that shard of the table. None, or a part with no rows, removes the shard."""
        parts = self.catalog.tables.setdefault(table, {})
        parts.pop(shard, None)
        if part and part.rows:
            parts[shard] = part

    def put_blob(self, name: str, content: bytes) -> None:
        path = f"blobs/{name}/{hashlib.sha256(content).hexdigest()[:32]}"
        if self.catalog.blobs.get(name) != path:
            self._replace(path, content)
            self.catalog.blobs[name] = path

    def commit(self, manifest: Manifest) -> None:
        manifest.format = LAKE_FORMAT
        self._replace(MANIFEST, manifest.model_dump_json().encode())

    def _replace(self, path: str, content: bytes) -> None:
        system, location = self._prepare(path)
        with system.open_output_stream(f"{location}.new") as file:
            file.write(content)
        system.move(f"{location}.new", location)

    def _prepare(self, path: str) -> tuple[fs.FileSystem, str]:
        system, root = file_system(self.root)
        if isinstance(system, fs.LocalFileSystem):
            system.create_dir(f"{root}/{path}".rpartition("/")[0])
        return system, f"{root}/{path}"


def lake_root(settings: Settings, task: str) -> str:
    base = settings.lake or str(settings.home / "lake")
    return f"{base.rstrip('/') if '://' in base else file_system(base)[1]}/{task}"


def open_lake(settings: Settings, task: str) -> Lake:
    return Lake(task, lake_root(settings, task), read_manifest(settings, task).catalog)


def read_manifest(settings: Settings, task: str) -> Manifest:
    system, root = file_system(lake_root(settings, task))
    try:
        with system.open_input_file(f"{root}/{MANIFEST}") as file:
            stored = json.loads(file.read())
    except FileNotFoundError:
        return Manifest()
    check_format(stored["format"], LAKE_FORMAT, f"The lake at {root}")
    return Manifest.model_validate(stored)


@contextmanager
def changing(settings: Settings, task: str) -> Iterator[tuple[Draft, Manifest]]:
    """Hold the task's lake for one change. Nothing counts until `draft.commit(manifest)`."""
    with _write_lock(settings, task):
        manifest = read_manifest(settings, task)
        # Files that a change outdates stay until the next one, for readers that began before it.
        readable = manifest.paths()
        try:
            yield Draft(task, lake_root(settings, task), manifest.catalog), manifest
        finally:
            _sweep(lake_root(settings, task), readable | read_manifest(settings, task).paths())


@contextmanager
def scratch_lake(task: str, beside: str) -> Iterator[Draft]:
    """An empty lake that is deleted afterwards."""
    draft = Draft(task, f"{beside}.scratch/{uuid.uuid4().hex}", Catalog())
    system, folder = file_system(draft.root)
    try:
        yield draft
    finally:
        with suppress(FileNotFoundError):
            system.delete_dir(folder)


@contextmanager
def _write_lock(settings: Settings, task: str) -> Iterator[None]:
    """The operating system holds it, so it ends with the process."""
    root = lake_root(settings, task)
    lock = FileLock(settings.home / "locks" / f"{task}.lock" if "://" in root else f"{root}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        terminal.print(f"Waiting for another command that is changing the {task} lake")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _sweep(location: str, keep: set[str]) -> None:
    """Delete the files that we wrote and no manifest names, such as those of a killed ingest."""
    system, root = file_system(location)
    for file in system.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True)):
        path = file.path.removeprefix(f"{root}/")
        if file.is_file and OUR_FILE.fullmatch(path) and path not in keep:
            system.delete_file(file.path)
