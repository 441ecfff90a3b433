"""Reading and cleaning files as an ingest does, but with no JVM and nothing stored."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain

import pyarrow as pa

from trafficlib.files.find import Source, unpacked_mb
from trafficlib.files.ledger import Intaken, blank_reports
from trafficlib.files.output import in_zone
from trafficlib.files.read import CLEAN, clean_rows, empty_rows, read_clean
from trafficlib.runtime.run import RunWithoutSpark
from trafficlib.store.ingest import NOT_STORED, add_files
from trafficlib.store.lake import Draft, open_lake
from trafficlib.store.listings import rows_set_aside
from trafficlib.store.manifest import Batch, Catalog, Manifest
from trafficlib.task import Intake, ReadOptions


@dataclass(frozen=True)
class Checked:
    pieces: Iterator[pa.Table]  # of the clean rows; at least one
    aside: pa.Table
    account: Intaken


@contextmanager
def check(intake: Intake, sources: Sequence[Source], options: ReadOptions) -> Iterator[Checked]:
    """A large input passes through a temporary lake, so that memory does not grow with it."""
    settings = options.settings
    with tempfile.TemporaryDirectory(prefix="trafficlib-check-") as folder:
        if unpacked_mb(sources) < settings.large_input_mb:
            rows, aside, account = read_clean(intake, sources, options)
            found = Checked(iter([rows]), aside, account)
        else:
            found = _through_lake(Draft(intake.name, folder, Catalog()), intake, sources, options)
        first = next(found.pieces)
        zone = intake.zone(settings, open_lake(settings, intake.name), first)
        pieces = (in_zone(rows, zone) for rows in chain([first], found.pieces))
        yield Checked(pieces, found.aside, found.account)


def _through_lake(
    draft: Draft, intake: Intake, sources: Sequence[Source], options: ReadOptions
) -> Checked:
    batch = Batch(id=NOT_STORED, at=datetime.now(UTC), files=blank_reports(sources))
    files = list(zip(sources, batch.files, strict=True))
    run = RunWithoutSpark(options.settings)
    add_files(run, draft, Manifest(batches=[batch]), intake, files, options)
    pieces = (rows for part in draft.parts().values() for rows in draft.stream(part.path))
    nothing = [] if draft.rows() else [clean_rows(intake, CLEAN, empty_rows(intake), options).rows]
    return Checked(chain(pieces, nothing), rows_set_aside(draft, batch), batch)
