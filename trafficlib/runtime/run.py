"""What a command needs while it runs: settings, progress bars, and Spark and H2O on first use."""

from __future__ import annotations

import operator
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from trafficlib.config import Settings
from trafficlib.errors import InputError

if TYPE_CHECKING:
    from pyspark import Broadcast, SparkContext
    from pyspark.sql import SparkSession

MOST_THREADS = 4  # each holds a shard in memory

Item = TypeVar("Item")
Result = TypeVar("Result")

terminal = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Process:
    """A JVM holds one Spark and one H2O for life, so all runs of a process share them."""

    context: SparkContext | None = None
    owns_jvm = False
    h2o: Any = None
    log: Path | None = None
    settings: Settings | None = None  # of the latest run


class Run:
    """Lives on the driver only: pass `run.settings` into Spark tasks, never the run."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._in_stage = False
        _Process.settings = settings

    @property
    def context(self) -> SparkContext:
        """The caller's own SparkContext if there is one. Quicker to get than `spark`."""
        from trafficlib.runtime.spark import running_context, start_spark

        context = running_context()
        if context is None:
            with self.stage("Starting Spark"):
                _Process.owns_jvm = True
                context = start_spark(self.settings, log_file())
        _Process.context = context
        return context

    @property
    def spark(self) -> SparkSession:
        from pyspark.sql import SparkSession

        self.context  # noqa: B018 - started with our settings before the session looks for one
        return SparkSession.builder.getOrCreate()

    @property
    def slots(self) -> int:
        """How many Spark tasks run at once."""
        cores_per_task = int(self.context.getConf().get("spark.task.cpus") or 1)
        return max(1, self.context.defaultParallelism // cores_per_task)

    def h2o(self) -> Any:
        """Sparkling Water's H2OContext. It outlives the run, so remove what you put into it."""
        from trafficlib.runtime.h2o import start_h2o

        if _Process.h2o is None:
            spark = self.spark
            with self.stage("Starting H2O"):
                logs = log_file().with_suffix(".h2o")
                _Process.h2o = start_h2o(spark, self.settings.h2o, logs)
        return _Process.h2o

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Run one Spark task for each item, in order. An InputError in a task is raised here."""
        return self._map(work, items, label, tasks=len(items))

    def map_many(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Like `map`, for items too quick to be worth a task each, such as days."""
        return self._map(work, items, label, tasks=min(len(items), 4 * self.slots))

    def call(self, work: Callable[[], Result], label: str) -> Result:
        """In one Spark task, for work that needs more memory than the driver should."""
        return self.map(operator.call, [work], label)[0]

    def _map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str, *, tasks: int
    ) -> list[Result]:
        if not items:
            return []
        spread = self.context.parallelize(items, tasks)
        with self.stage(label):
            results = spread.map(_carrying_input_errors(work)).collect()
        for result in results:
            if isinstance(result, InputError):
                raise result
        return results

    def stream(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """Like `map`, but the driver holds only a few results at a time."""
        wave = 2 * self.slots
        with self.stage(label):
            for start in range(0, len(items), wave):
                yield from self.map(work, items[start : start + wave], label)

    @contextmanager
    def sharing(self, value: Item) -> Iterator[Broadcast[Item]]:
        """Send something large to each worker once, rather than with every task."""
        shared = self.context.broadcast(value)
        try:
            yield shared
        finally:
            with suppress(Exception):  # a JVM that died must not hide the error that it caused
                shared.destroy()

    @contextmanager
    def stage(self, label: str) -> Iterator[None]:
        """Show a bar that follows Spark's tasks while a step runs, then how long it took."""
        if self._in_stage:
            yield
            return
        columns = SpinnerColumn(), TextColumn(label, markup=False), BarColumn(), TimeElapsedColumn()
        progress = Progress(
            *columns, console=terminal, transient=True, disable=not terminal.is_terminal
        )
        done = threading.Event()
        began = time.monotonic()
        self._in_stage = True
        try:
            with progress:
                if terminal.is_terminal:
                    threading.Thread(target=_follow, args=(progress, done), daemon=True).start()
                yield
        finally:
            done.set()
            self._in_stage = False
        terminal.print(f"{label} ({time.monotonic() - began:.1f} s)", style="dim")


class RunWithoutSpark(Run):
    """Maps in this process, for `check`, which must need no Java."""

    @property
    def slots(self) -> int:
        return min(os.cpu_count() or 1, MOST_THREADS)

    def _map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str, *, tasks: int
    ) -> list[Result]:
        with self.stage(label), ThreadPool(self.slots) as pool:  # its threads do not outlive Ctrl-C
            return pool.map(work, items, chunksize=1)


def log_file() -> Path:
    """Where this process's JVM output and tracebacks go."""
    if _Process.log is None:
        home = (_Process.settings or Settings()).home
        _Process.log = home / "logs" / f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.getpid()}.log"
    _Process.log.parent.mkdir(parents=True, exist_ok=True)
    return _Process.log


def shut_down() -> None:
    """Stop H2O and Spark, unless they are the caller's own."""
    if not _Process.owns_jvm:
        return
    from trafficlib.runtime.spark import stop_jvm

    if _Process.h2o is not None:
        from trafficlib.runtime.h2o import disconnect_h2o

        disconnect_h2o()
    stop_jvm()
    _Process.context, _Process.h2o, _Process.owns_jvm = None, None, False


def _carrying_input_errors(work: Callable[[Item], Result]) -> Callable[[Item], Any]:
    """Spark would retry such a task, and then bury its message in a Java traceback."""

    def guarded(item: Item) -> Any:
        try:
            return work(item)
        except InputError as error:
            return error

    return guarded


def _follow(progress: Progress, done: threading.Event) -> None:
    bar = progress.add_task("", total=None)
    while not done.wait(0.5):
        if _Process.context is None:
            continue
        tracker = _Process.context.statusTracker()
        for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
            progress.update(bar, total=stage.numTasks, completed=stage.numCompletedTasks)
