"""The first half of an ingest: Spark tasks read files and write their rows out by shard."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from trafficlib.arrays import run_starts
from trafficlib.files.find import Source
from trafficlib.files.ledger import FileReport
from trafficlib.files.read import CLEAN, read_file
from trafficlib.files.refusals import check_reports
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Draft
from trafficlib.task import Intake, ReadOptions

BUFFER_BYTES = 128 << 20  # so that many small files make few Parquet files, in bounded memory
SHARE_BYTES = 32 << 20
MAX_SHARES = 8  # each share of a file unpacks all of it, to find its own lines
FILE_COST_BYTES = 200_000  # opening a file takes about as long as reading this much

ShardOf = Callable[[pa.Table], pa.Array]


@dataclass(frozen=True)
class Share:
    source: Source
    number: int
    share: tuple[int, int]


@dataclass
class Staged:
    reports: list[FileReport] = field(default_factory=list)
    parts: list[tuple[str, int, str]] = field(default_factory=list)  # table, shard, path
    aside: list[str] = field(default_factory=list)

    def by_shard(self) -> dict[str, dict[int, list[str]]]:
        tables: dict[str, dict[int, list[str]]] = {}
        for table, shard, path in self.parts:
            tables.setdefault(table, {}).setdefault(shard, []).append(path)
        return tables


def stage_files(
    run: Run,
    draft: Draft,
    intake: Intake,
    files: Sequence[tuple[Source, FileReport]],
    options: ReadOptions,
    shard_of: ShardOf,
) -> Staged:
    """Fills in each file's report, and refuses files that cannot be trusted."""
    work = partial(_stage, draft, intake, options, shard_of)
    reports = {report.source: report for _, report in files}
    staged = Staged(list(reports.values()))
    for result in run.map(work, _plan(files, run.slots), "Reading files"):
        staged.parts += result.parts
        staged.aside += result.aside
        for share in result.reports:
            reports[share.source].absorb(share)
    check_reports(intake, staged.reports)
    return staged


def split_by(rows: pa.Table, shards: pa.Array) -> Iterator[tuple[int, pa.Table]]:
    numbers = np.asarray(shards)
    starts = run_starts(numbers)
    if len(np.unique(numbers[starts[:-1]])) < len(starts) - 1:  # some shard's rows lie apart
        order = np.argsort(numbers, kind="stable")
        rows, numbers = rows.take(order), numbers[order]
        starts = run_starts(numbers)
    for first, end in pairwise(starts):
        yield int(numbers[first]), rows.slice(first, end - first)


def _plan(files: Sequence[tuple[Source, FileReport]], slots: int) -> list[list[Share]]:
    """About equal work for each slot: large files are shared, and small ones go together."""
    costs = [source.size + FILE_COST_BYTES for source, _ in files]
    fair = sum(costs) / slots
    tasks: list[list[Share]] = [[]]
    load = 0
    for (source, report), cost in zip(files, costs, strict=True):
        count = min(round(cost / fair), 1 + source.size // SHARE_BYTES, MAX_SHARES)
        if count > 1:
            tasks[:0] = [[Share(source, report.source, (at, count))] for at in range(count)]
            continue
        if load + cost / 2 > fair:
            tasks.append([])
            load = 0
        tasks[-1].append(Share(source, report.source, (0, 1)))
        load += cost
    return [task for task in tasks if task]


def _stage(
    draft: Draft, intake: Intake, options: ReadOptions, shard_of: ShardOf, shares: list[Share]
) -> Staged:
    staged = Staged()
    waiting: dict[str, list[pa.Table]] = defaultdict(list)
    aside: list[pa.Table] = []

    def flush() -> None:
        for table, pieces in waiting.items():
            rows = pa.concat_tables(pieces, promote_options="permissive")
            for shard, piece in split_by(rows, shard_of(rows)) if table == CLEAN else [(0, rows)]:
                staged.parts.append((table, shard, draft.write(f"read/{table}", shard, piece).path))
        if aside:
            staged.aside.append(draft.write("aside", 0, pa.concat_tables(aside)).path)
        waiting.clear()
        aside.clear()

    held = 0
    for share in shares:
        report = FileReport(source=share.number, name=share.source.name)
        staged.reports.append(report)
        for table, rows in read_file(intake, share.source, options, report, share.share):
            if len(rows.kept):
                waiting[table].append(rows.kept)
                held += rows.kept.nbytes
            if rows.aside:
                aside.append(rows.aside)
                held += rows.aside.nbytes
            if held > BUFFER_BYTES:
                flush()
                held = 0
    flush()
    return staged
