"""The second half of an ingest, and all of an undo: shards are merged and cleaned afresh."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from trafficlib.files.ledger import FileReport, total
from trafficlib.files.read import CLEAN, clean_rows, describe_counts
from trafficlib.files.refusals import refuse_conflicts
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Draft
from trafficlib.store.manifest import Batch, Manifest, Part
from trafficlib.task import Intake, ReadOptions


@dataclass(frozen=True)
class Shard:
    """The work of rebuilding one shard from the rows of every live batch."""

    table: str
    number: int
    paths: list[str]
    neighbours: list[str]


@dataclass(frozen=True)
class Rebuilt:
    shard: Shard
    part: Part | None = None
    aside: str | None = None
    reports: list[FileReport] = field(default_factory=list)
    replaced: int = 0
    conflicts: dict[int, tuple[int, int]] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)


def rebuild(
    run: Run, draft: Draft, manifest: Manifest, intake: Intake, batch: Batch, options: ReadOptions
) -> list[int]:
    """Rebuild the shards that `batch` touches, and return those of the clean table."""
    shards = _touched(manifest, intake, batch)
    # An undo accounts for nothing: no file is new.
    first_source = np.iinfo(np.int32).max if batch.undone else batch.files[0].source
    work = partial(_rebuild_shard, draft, intake, options, first_source)
    results = run.map_many(work, shards, "Cleaning")
    names = {file.source: file.name for each in manifest.batches for file in each.files}
    refuse_conflicts(
        intake, {key: at for result in results for key, at in result.conflicts.items()}, names
    )
    reports = {file.source: file for file in batch.files}
    for result in results:
        draft.put(result.shard.table, result.shard.number, result.part)
        batch.aside += [result.aside] if result.aside else []
        batch.replaced += result.replaced
        for report in result.reports:
            reports[report.source].absorb(report)
    if not batch.undone:
        batch.notes += describe_counts(total(result.notes for result in results))
    return [shard.number for shard in shards if shard.table == CLEAN]


def _touched(manifest: Manifest, intake: Intake, batch: Batch) -> list[Shard]:
    live = manifest.live_batches()

    def paths(table: str, shards: Sequence[int]) -> list[str]:
        return [
            path for each in live for at in shards for path in each.rows.get(table, {}).get(at, [])
        ]

    touched = []
    for table, changed in batch.rows.items():
        near = intake.neighbours if table == CLEAN else lambda _: []
        beside = {other for shard in changed for other in near(shard) if paths(table, [other])}
        for shard in sorted(beside.union(changed)):
            touched.append(Shard(table, shard, paths(table, [shard]), paths(table, near(shard))))
    return touched


def _rebuild_shard(
    draft: Draft, intake: Intake, options: ReadOptions, first_source: int, shard: Shard
) -> Rebuilt:
    if not shard.paths:
        return Rebuilt(shard)
    rows = draft.read_files(shard.paths)
    if shard.neighbours:
        margin = intake.margin(shard.number, options.settings)
        rows = pa.concat_tables([rows, draft.read_files(shard.neighbours, where=margin)])
    only = shard.number if shard.neighbours else None
    cleaned = clean_rows(intake, shard.table, rows, options, first_source=first_source, shard=only)
    return Rebuilt(
        shard,
        draft.write(shard.table, shard.number, cleaned.rows),
        draft.write("aside", 0, cleaned.aside).path if len(cleaned.aside) else None,
        cleaned.reports(),
        cleaned.replaced,
        cleaned.conflicts,
        intake.notes(cleaned.rows) if shard.table == CLEAN else {},
    )
