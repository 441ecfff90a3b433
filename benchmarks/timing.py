"""Timing whole commands, for every benchmark here."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


def timed(label: str, home: Path, *arguments: str | Path) -> float:
    """Measure one trafficlib command."""
    return measure(label, [sys.executable, "-m", "trafficlib", *arguments, "--home", home])


def measure(label: str, command: list[str | Path], *, against_s: float | None = None) -> float:
    """Print a command's wall time and peak memory, and for a peer its ratio to our time."""
    began, peak_gb = time.perf_counter(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            peak_gb = max(peak_gb, _memory_gb(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    seconds = time.perf_counter() - began
    ratio = f"{seconds / against_s:6.2f} times ours" if against_s else ""
    print(f"{label:<44}{seconds:8.1f} s{peak_gb:6.1f} GB{ratio}", flush=True)
    return seconds


def local_spark() -> Any:
    """For peer scripts: the cores and the heap that trafficlib has by default, on loopback."""
    from pyspark.sql import SparkSession

    options: dict[str, Any] = {
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master("local[*]").config(map=options).getOrCreate()


def _memory_gb(pid: int) -> float:
    """The proportional set size of a process and all its children, as Linux reports it."""
    total = 0.0
    with contextlib.suppress(OSError, IndexError):  # the process may end at any moment
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += int(rollup.split("\nPss:")[1].split()[0]) / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_memory_gb(int(child)) for child in children.read_text().split())
    return total
