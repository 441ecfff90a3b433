"""Finding the files behind paths, folders, globs and archives, and opening them unpacked."""

import glob
import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from trafficlib.errors import InputError

# Traffic files pack about tenfold. Far beyond that lies only a mistake or a bomb.
MAX_PACKING_RATIO = 200
PACKING = 6  # a low guess of that ratio, for workbooks and Parquet too
ALWAYS_UNPACKED_BYTES = 256 << 20
MAX_IN_MEMORY_BYTES = 2 << 30  # workbooks and arrays cannot be read a piece at a time


def file_system(location: str) -> tuple[fs.FileSystem, str]:
    """The Arrow file system of a URI or a local path, and the path within it."""
    if "://" not in location:
        return fs.LocalFileSystem(), str(Path(location).expanduser().absolute())
    try:
        return fs.FileSystem.from_uri(location)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open {location}: {error}") from None


@dataclass(frozen=True)
class Source:
    """One file, or one member of a zip archive."""

    system: fs.FileSystem
    path: str
    size: int  # as stored, so packed if it is packed
    modified_ns: int = 0
    member: str | None = None
    content: bytes | None = field(default=None, repr=False)  # in place of a file

    @classmethod
    def of_table(cls, table: pa.Table) -> "Source":
        pq.write_table(table, sink := io.BytesIO())
        return cls(fs.LocalFileSystem(), "DataFrame/rows", sink.tell(), content=sink.getvalue())

    @property
    def name(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def folder(self) -> str:
        """The name of the folder that it lies in; the top of an archive counts as one."""
        return PurePosixPath(self.name).parent.name.removesuffix(".zip")

    @property
    def stem(self) -> str:
        """Its name without the endings of its format and its packing."""
        return PurePosixPath(PurePosixPath(self.name).name.removesuffix(".gz")).stem

    @property
    def max_unpacked_bytes(self) -> int:
        return max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * self.size)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its unpacked bytes. Damage found while reading them is an InputError."""
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(
                    io.BytesIO(self.content)
                    if self.content
                    else self.system.open_input_file(self.path)
                )
                if self.member:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                packed = stream.read(2) == b"\x1f\x8b"
                stream.seek(0)
                if packed:
                    stream = gzip.GzipFile(fileobj=stream)
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise self.error(f"is truncated or damaged ({error}). Download it again.") from None
        except (OSError, NotImplementedError, RuntimeError) as error:  # the last: a zip's password
            raise self.error(f"cannot be read: {error}") from None

    def start(self, count: int) -> bytes:
        with self.open() as stream:
            return stream.read(count)

    def load(self) -> io.BytesIO:
        """All of it in memory, for a workbook or an array."""
        limit = min(self.max_unpacked_bytes, MAX_IN_MEMORY_BYTES)
        with self.open() as stream:
            content = io.BytesIO()
            while content.tell() <= limit and (piece := stream.read(16 << 20)):
                content.write(piece)
            size = content.tell()
            if size <= limit and content.getvalue().startswith(b"PK"):
                size = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        if size > limit:
            raise self.error(f"unpacks to over {limit >> 20} MB. Split it into smaller files.")
        content.seek(0)
        return content

    def digest(self) -> str:
        """Of the stored bytes, so that a large packed file need not be unpacked for it."""
        with self.open() as stream:
            stored: Any = stream.fileobj if isinstance(stream, gzip.GzipFile) else stream
            return hashlib.file_digest(stored, "sha256").hexdigest()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.name} {problem}")


def find_sources(paths: Sequence[str | Path]) -> list[Source]:
    """In the order given, and by name within a folder or glob. Hidden files are left out."""
    sources: dict[str, Source] = {}
    for path in paths:
        files = find_files(str(path))
        if not files:
            raise InputError(f"No file found at {path}. Give a file, a folder or a glob.")
        sources |= {source.name: source for file in files for source in _members(file)}
    return list(sources.values())


def unpacked_mb(sources: Sequence[Source]) -> float:
    text = (".csv", ".txt", ".tsv")
    sizes = (
        source.size * (1 if source.path.lower().endswith(text) else PACKING) for source in sources
    )
    return sum(sizes) / 1e6


def find_files(location: str) -> list[Source]:
    system, path = file_system(location)
    try:
        found = system.get_file_info(path)
        if found.type == fs.FileType.Directory:
            below = system.get_file_info(fs.FileSelector(path, recursive=True))
            files = [file for file in below if not _is_hidden(file.path.removeprefix(path))]
        elif found.is_file or "://" in location:
            files = [found]
        else:
            matches = sorted(glob.glob(path, recursive=True))  # noqa: PTH207 - an absolute pattern
            return [file for match in matches if match != path for file in find_files(match)]
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error}") from None
    return [
        Source(system, file.path, file.size, file.mtime_ns or 0)
        for file in sorted(files, key=lambda file: file.path)
        if file.is_file
    ]


def _is_hidden(path: str) -> bool:
    """Dot files, and what macOS and Excel leave beside a user's own."""
    return any(part.startswith((".", "__MACOSX", "~$")) for part in path.split("/"))


def _members(file: Source) -> list[Source]:
    try:
        with file.system.open_input_file(file.path) as stream:
            if stream.read(2) != b"PK":
                return [file]
            members = zipfile.ZipFile(stream).infolist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        return [file]  # reading it will say what is wrong
    # Workbooks and NumPy's .npz files are zip archives too.
    names = [member.filename for member in members]
    if "[Content_Types].xml" in names or all(name.endswith(".npy") for name in names):
        return [file]
    return [
        replace(file, member=member.filename, size=member.compress_size)
        for member in sorted(members, key=lambda member: member.filename)
        if not member.is_dir() and not _is_hidden(member.filename.removeprefix("./"))
    ]
