"""Adding a batch of files to a lake, and taking one back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import numpy as np

from trafficlib.errors import InputError
from trafficlib.files.find import Source
from trafficlib.files.ledger import FileReport, total
from trafficlib.files.read import (
    CLEAN,
    clean_rows,
    count_aside,
    describe_counts,
    read_file,
    refuse_conflicts,
    refuse_namesakes,
)
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Batch, Catalog, Draft, Lake, Manifest, Part, changing
from trafficlib.store.staging import stage_files
from trafficlib.task import Intake, ReadOptions

NOT_STORED = 0  # the id of a batch that changed nothing


class Implausible(InputError):
    """A batch that does not look like the stored history."""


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


def ingest(
    run: Run, intake: Intake, sources: Sequence[Source], options: ReadOptions, *, vet: bool = False
) -> Batch:
    """All of the files go in, or none. With `vet`, an implausible batch is an error."""
    with changing(run.settings, intake.name) as (draft, manifest):
        before = Lake(draft.task, draft.root, draft.catalog.model_copy(deep=True))
        batch = _new_batch(manifest, sources, options)
        unread = [pair for pair in zip(sources, batch.files, strict=True) if not pair[1].skipped]
        # Beside files that are stored already, a README must not look like a failed ingest.
        if len(unread) < len(sources) and not any(
            _may_hold_rows(intake, *pair, options) for pair in unread
        ):
            unread = []
        shards: list[int] = []
        manifest.batches.append(batch)
        if unread:
            staged = stage_files(run, draft, intake, unread, options, intake.shard_of)
            earlier = [file for each in manifest.live_batches()[:-1] for file in each.files]
            refuse_namesakes(intake, batch.files, [] if options.replace else earlier)
            batch.rows, batch.aside = staged.by_shard(), staged.aside
            shards = _rebuild(run, draft, manifest, intake, batch, options)
        has_news = batch.kept > 0
        if has_news or options.roads or options.links:
            batch.notes += intake.derive(run, draft, shards if has_news else [], options)
        batch.blobs = dict(draft.catalog.blobs.items() - before.catalog.blobs.items())
        if not has_news and not batch.blobs:
            return batch.model_copy(update={"id": NOT_STORED})
        if vet and before.rows() and (doubts := intake.implausible(before, draft, shards)):
            raise Implausible(" ".join(doubts))
        draft.commit(manifest)
        return batch


def undo(run: Run, intake: Intake, number: int) -> Batch:
    """Leave the lake as if that batch had never been ingested."""
    with changing(run.settings, intake.name) as (draft, manifest):
        batch = next((batch for batch in manifest.live_batches() if batch.id == number), None)
        if batch is None:
            raise InputError(
                f"There is no batch {intake.name}-{number} to undo. See `trafficlib batches list`."
            )
        batch.undone = True
        # A map stays for as long as other batches lie on it, unless they brought their own.
        for other in manifest.live_batches():
            draft.catalog.blobs |= other.blobs
        options = ReadOptions(run.settings, replace=True)
        shards = _rebuild(run, draft, manifest, intake, batch, options)
        if manifest.live_batches():
            intake.derive(run, draft, shards, options)
        else:
            manifest.catalog = Catalog()
        draft.commit(manifest)
        return batch


def _new_batch(manifest: Manifest, sources: Sequence[Source], options: ReadOptions) -> Batch:
    stored = {
        file.digest: f"has the same content as {file.name}, in batch {batch.id}"
        for batch in manifest.live_batches()
        for file in batch.files
        if file.read and not options.replace
    }
    first = sum(len(batch.files) for batch in manifest.batches)
    files = []
    for number, source in enumerate(sources, first):
        digest = source.digest()
        files.append(
            FileReport(source=number, name=source.name, digest=digest, skipped=stored.get(digest))
        )
    return Batch(id=len(manifest.batches) + 1, at=datetime.now(UTC), files=files)


def _may_hold_rows(
    intake: Intake, source: Source, report: FileReport, options: ReadOptions
) -> bool:
    probe = FileReport(source=report.source, name=report.name)
    next(read_file(intake, source, options, probe), None)
    report.skipped = probe.skipped
    return not probe.skipped


def _rebuild(
    run: Run, draft: Draft, manifest: Manifest, intake: Intake, batch: Batch, options: ReadOptions
) -> list[int]:
    """Rebuild the shards that `batch` touches, and return those of the clean table."""
    shards = _touched(manifest, intake, batch)
    # An undo accounts for nothing: no file is new.
    first_source = np.iinfo(np.int32).max if batch.undone else batch.files[0].source
    work = partial(_rebuild_shards, draft, intake, options, first_source)
    tasks = min(len(shards), 2 * run.slots)
    groups = run.map(work, [shards[at::tasks] for at in range(tasks)], "Cleaning")
    results = [result for group in groups for result in group]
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


def _rebuild_shards(
    draft: Draft, intake: Intake, options: ReadOptions, first_source: int, shards: list[Shard]
) -> list[Rebuilt]:
    return [_rebuild_shard(draft, intake, options, first_source, shard) for shard in shards]


def _rebuild_shard(
    draft: Draft, intake: Intake, options: ReadOptions, first_source: int, shard: Shard
) -> Rebuilt:
    if not shard.paths:
        return Rebuilt(shard)
    rows = draft.read_files(shard.paths + shard.neighbours)
    only = shard.number if shard.neighbours else None
    cleaned = clean_rows(intake, shard.table, rows, options, first_source=first_source, shard=only)
    sources = cleaned.aside["source"].unique().to_pylist()
    reports = {source: FileReport(source=source, name="") for source in sources}
    count_aside(cleaned.aside, reports)
    return Rebuilt(
        shard,
        draft.write(shard.table, shard.number, cleaned.rows),
        draft.write("aside", 0, cleaned.aside).path if sources else None,
        list(reports.values()),
        cleaned.replaced,
        cleaned.conflicts,
        intake.notes(cleaned.rows) if shard.table == CLEAN else {},
    )
