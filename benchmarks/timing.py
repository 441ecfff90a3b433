"""Timing whole commands, and printing the tables."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_EVERY_S = 0.2
Row = dict[str, str]


@dataclass
class Timing:
    seconds: float = 0
    peak_gb: float = 0  # resident, of the process and all its children
    driver_gb: float = 0  # of the process alone
    used_java: bool = False
    printed: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.1f} GB"


def timed(label: str, home: Path, *arguments: str | Path) -> Timing:
    """Measure one trafficlib command."""
    return measure(label, "-m", "trafficlib", *arguments, "--home", home)


def measure(label: str, *arguments: str | Path) -> Timing:
    """Run Python with these arguments, and say on stderr how it went."""
    timing, began = Timing(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *arguments], stdout=out, stderr=log)
        while (code := process.poll()) is None:
            with contextlib.suppress(psutil.Error):  # a process ended meanwhile
                _sample(psutil.Process(process.pid), timing)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_EVERY_S)
        timing.seconds = time.perf_counter() - began
        for file in out, log:
            file.seek(0)
        timing.printed, stages = out.read(), log.read()
    if code:
        raise RuntimeError(f"{label} failed:\n{timing.printed}{stages}")
    print(f"{label}: {timing}", file=sys.stderr)
    for line in stages.splitlines():
        if line.endswith(" s)"):
            print(f"    {line}", file=sys.stderr, flush=True)
    return timing


def print_table(title: str, rows: Iterable[Row]) -> None:
    """In Markdown, as docs/benchmarks.md holds it."""
    rows = list(rows)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    print(f"\n## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _sample(process: psutil.Process, timing: Timing) -> None:
    children = process.children(recursive=True)
    own_gb, *others_gb = (each.memory_info().rss / 1e9 for each in (process, *children))
    timing.driver_gb = max(timing.driver_gb, own_gb)
    timing.peak_gb = max(timing.peak_gb, own_gb + sum(others_gb))
    timing.used_java |= any(child.name() == "java" for child in children)
