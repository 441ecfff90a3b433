"""Adding a batch of files to a lake, and taking one back."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from trafficlib.errors import InputError
from trafficlib.files.find import Source
from trafficlib.files.ledger import FileReport
from trafficlib.files.read import read_file
from trafficlib.files.refusals import refuse_namesakes
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Draft, Lake, changing
from trafficlib.store.manifest import Batch, Catalog, Manifest
from trafficlib.store.rebuilding import rebuild
from trafficlib.store.staging import stage_files
from trafficlib.task import Intake, ReadOptions

DIGEST_THREADS = 4
NOT_STORED = 0  # the id of a batch that changed nothing


class Implausible(InputError):
    """A batch that does not look like the stored history."""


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
            shards = add_files(run, draft, manifest, intake, unread, options)
        has_news = batch.kept > 0
        if has_news or options.roads or options.links:
            batch.notes += intake.derive(run, draft, shards if has_news else [], options)
        batch.blobs = dict(draft.catalog.blobs.items() - before.catalog.blobs.items())
        if not has_news and not batch.blobs:
            return batch.model_copy(update={"id": NOT_STORED})
        if vet and before.rows():
            compare = partial(intake.implausible, before, draft, shards)
            if doubts := run.call(compare, "Comparing with the stored data"):
                raise Implausible(" ".join(doubts))
        draft.commit(manifest)
        return batch


def add_files(
    run: Run,
    draft: Draft,
    manifest: Manifest,
    intake: Intake,
    files: Sequence[tuple[Source, FileReport]],
    options: ReadOptions,
) -> list[int]:
    """Read and clean the files of the manifest's last batch. Returns the clean shards touched."""
    *earlier, batch = manifest.live_batches()
    staged = stage_files(run, draft, intake, files, options, intake.shard_of)
    stored = [] if options.replace else [file for each in earlier for file in each.files]
    refuse_namesakes(intake, batch.files, stored)
    batch.rows, batch.aside = staged.by_shard(), staged.aside
    return rebuild(run, draft, manifest, intake, batch, options)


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
        shards = rebuild(run, draft, manifest, intake, batch, options)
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
    with ThreadPoolExecutor(DIGEST_THREADS) as pool:
        digests = list(pool.map(Source.digest, sources))
    files = [
        FileReport(source=number, name=source.name, digest=digest, skipped=stored.get(digest))
        for number, (source, digest) in enumerate(zip(sources, digests, strict=True), first)
    ]
    return Batch(id=len(manifest.batches) + 1, at=datetime.now(UTC), files=files)


def _may_hold_rows(
    intake: Intake, source: Source, report: FileReport, options: ReadOptions
) -> bool:
    probe = FileReport(source=report.source, name=report.name)
    next(read_file(intake, source, options, probe), None)
    report.skipped = probe.skipped
    return not probe.skipped
