"""The account of each file: rows read equal rows kept plus rows set aside."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from trafficlib.files.find import Source


class Aside(BaseModel):
    rows: int
    first_line: int


class FileReport(BaseModel):
    source: int  # its number among all the files of a task's lake
    name: str
    digest: str = ""
    format: str = ""
    read: int = 0
    aside: dict[str, Aside] = {}  # by reason
    traits: dict[str, str] = {}  # by guessed name
    skipped: str | None = None  # why it was passed over
    refused: str | None = None  # why it stops the ingest

    @property
    def kept(self) -> int:
        return self.read - sum(aside.rows for aside in self.aside.values())

    def add_aside(self, reason: str, more: Aside) -> None:
        known = self.aside.get(reason, Aside(rows=0, first_line=more.first_line))
        first_line = min(known.first_line, more.first_line)
        self.aside[reason] = Aside(rows=known.rows + more.rows, first_line=first_line)

    def absorb(self, other: "FileReport") -> None:
        """Add the account of another share of the same file."""
        self.format = self.format or other.format
        self.skipped = self.skipped or other.skipped
        self.refused = self.refused or other.refused
        self.traits = other.traits | self.traits
        self.read += other.read
        for reason, aside in other.aside.items():
            self.add_aside(reason, aside)


class Intaken(BaseModel):
    """What was made of a set of files."""

    files: list[FileReport] = []
    replaced: int = 0  # rows whose values took the place of earlier ones
    notes: list[str] = []

    @property
    def read(self) -> int:
        return sum(file.read for file in self.files)

    @property
    def kept(self) -> int:
        return sum(file.kept for file in self.files)

    def aside_by_reason(self) -> Counter[str]:
        return total({why: aside.rows for why, aside in file.aside.items()} for file in self.files)


def blank_reports(sources: Sequence[Source]) -> list[FileReport]:
    return [FileReport(source=at, name=source.name) for at, source in enumerate(sources)]


def total(counts: Iterable[dict[str, int]]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for count in counts:
        summed.update(count)
    return summed
