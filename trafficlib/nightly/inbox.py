"""Ingesting what is new in a task's inbox. Its files are only ever read, never moved."""

from pathlib import Path

from pydantic import BaseModel

from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.files.find import Source, find_files, find_sources
from trafficlib.files.refusals import NoKnownFiles, RefusedFiles
from trafficlib.runtime.run import Run
from trafficlib.store.ingest import Implausible, ingest
from trafficlib.store.lake import read_manifest
from trafficlib.store.manifest import Batch
from trafficlib.task import ReadOptions, intake_of


class Seen(BaseModel):
    size: int
    modified_ns: int
    held: str | None = None  # why it was not ingested


class Inbox:
    """`seen` is keyed by the path within the inbox, so that it survives a move of the home."""

    def __init__(self, settings: Settings, task: str, seen: dict[str, Seen]) -> None:
        self.task = task
        self.skipped: list[str] = []  # empty, stored already, or in no known format
        self.folder = inbox_folder(settings, task)
        present = find_files(str(self.folder)) if self.folder.is_dir() else []
        self.sources = find_sources([self.folder]) if present else []
        self.seen = {
            self._key(source): known
            for source in self.sources
            if (known := seen.get(self._key(source)))
            and (known.size, known.modified_ns) == (source.size, source.modified_ns)
        }
        self._release_accepted(settings)

    def held(self) -> dict[str, str]:
        return {str(self.folder / key): seen.held for key, seen in self.seen.items() if seen.held}

    def ingest_new(self, run: Run) -> Batch | None:
        """A refused file is held and the rest go in; an implausible batch is held whole."""
        while new := [source for source in self.sources if self._key(source) not in self.seen]:
            try:
                batch = ingest(run, intake_of(self.task), new, ReadOptions(run.settings), vet=True)
            except NoKnownFiles as refusal:
                self.skipped += refusal.reasons
                for source in new:
                    self._note(source, None)
            except RefusedFiles as refusal:
                # A conflict may be blamed on a stored file, and then all of the new ones wait.
                blamed = [source for source in new if source.name in refusal.reasons]
                for source in blamed or new:
                    self._note(source, refusal.reasons.get(source.name, str(refusal)))
            except InputError as error:
                accept = f" To accept it, run `trafficlib ingest {self.task}` on the held files."
                for source in new:
                    self._note(source, str(error) + accept * isinstance(error, Implausible))
            else:
                for source in new:
                    self._note(source, None)
                self.skipped += [file.name for file in batch.files if not file.read]
                return batch
        return None

    def _release_accepted(self, settings: Settings) -> None:
        waiting = self.held()
        held = [source for source in self.sources if source.name in waiting]
        if held:
            batches = read_manifest(settings, self.task).live_batches()
            stored = {file.digest for batch in batches for file in batch.files}
            for source in held:
                if source.digest() in stored:
                    self._note(source, None)

    def _note(self, source: Source, held: str | None) -> None:
        self.seen[self._key(source)] = Seen(
            size=source.size, modified_ns=source.modified_ns, held=held
        )

    def _key(self, source: Source) -> str:
        return source.name.removeprefix(f"{self.folder}/")


def inbox_folder(settings: Settings, task: str) -> Path:
    return settings.home / "inbox" / task
