"""The interface that every task offers, and all that the rest of trafficlib knows of one.

A task's package has `INTAKE` in `intake.py`, `PIPELINE` in `pipeline.py`, `train` in
`training/train.py` and `evaluate` in `evaluation/evaluate.py`. Each is imported when first needed,
so that reading files never waits for a model's libraries, nor a forecast for those of training.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel

from trafficlib.errors import InputError
from trafficlib.panels import Panel

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    from trafficlib.config import Settings
    from trafficlib.files.find import Source
    from trafficlib.files.sheet import Sheet
    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Draft, Lake
    from trafficlib.store.versions import Version

TASKS = {"flow": "Traffic flow", "accel": "Acceleration", "route": "Taxi routes"}


@dataclass(frozen=True)
class ReadOptions:
    """The settings, and what the command line says about the files."""

    settings: Settings
    station: str | None = None
    start: str | None = None  # as typed; `times.parse_time` reads it
    links: str | None = None
    roads: str | None = None
    replace: bool = False


@dataclass(frozen=True)
class Format:
    """One layout of a table, in text, a workbook or Parquet."""

    name: str
    # Is this row the layout's header or, without one, a row of its data? Header cells arrive as
    # `files.sheet.plain` writes them, and already renamed by the task's `columns` setting.
    matches: Callable[[list[str]], bool]
    # Yields `block.rows(...)` for each of `sheet.blocks(...)`.
    read: Callable[[Sheet, ReadOptions], Iterator[Rows]]
    header: bool = True
    # A side table, such as station metadata, has its own name in `Intake.side_keys`.
    table: str = "clean"


@dataclass(frozen=True)
class Rows:
    """Rows that passed a step, and those it set aside.

    `kept` has some of the schema's columns, plus `line` and (after reading) `source`.
    `aside` has `line`, `reason` and likewise `source`: build it with `files.block.set_aside`.
    """

    kept: pa.Table
    aside: pa.Table | None = None


class Intake(ABC):
    """How one task's files become clean rows. Runs on the driver and in Spark tasks alike."""

    name: str
    formats: Sequence[Format]
    # Columns as read; one that a format lacks is null. `time` is of the type `arrays.TIME`.
    # Rows whose boolean `guessed` column is true never replace other values without --replace.
    schema: pa.Schema
    # Rows with equal keys merge, column by column, and come out sorted by the key.
    key: Sequence[str]
    # Side tables by name, with their keys. They merge the same way, in one shard.
    side_keys: dict[str, Sequence[str]] = {}
    # For the refusal of guessed rows: what their file fails to name, and how to name it.
    guessed = ("series", "Name it in a column")

    def read_binary(self, source: Source, options: ReadOptions) -> Iterator[Rows] | None:
        """Read a file that is not a table, such as an array. None if it is not ours."""
        return None

    @abstractmethod
    def shard_of(self, rows: pa.Table) -> pa.Array:
        """Each row's shard, as integers: a function of its key, of a few million rows at most."""

    def neighbours(self, shard: int) -> list[int]:
        """Shards whose rows `clean` must see too. Only the shard's own rows are then stored."""
        return []

    def margin(self, shard: int, settings: Settings) -> pc.Expression | None:
        """Which rows of the neighbours matter to the shard. None for all."""
        return None

    @abstractmethod
    def clean(self, rows: pa.Table, settings: Settings) -> Rows:
        """Turn merged, sorted rows into the clean table. Gets one shard or, in memory, all rows."""

    def traits(self, rows: pa.Table) -> dict[str, str]:
        """For each guessed name in one file's rows, what every file under that name must share."""
        return {}

    def clean_frame(self, frame: pd.DataFrame, settings: Settings) -> pa.Table | None:
        """The clean rows of a frame so tidy that reading it, a few milliseconds, can be skipped."""
        return None

    def notes(self, clean: pa.Table) -> dict[str, int]:
        """Counts worth telling the user, by what they count. They are summed over shards."""
        return {}

    def derive(self, run: Run, draft: Draft, shards: list[int], options: ReadOptions) -> list[str]:
        """Update further tables after `shards` changed, in an ingest or an undo; return notes.

        An error here leaves the lake as it was.
        """
        return []

    def implausible(self, before: Lake, after: Lake, shards: list[int]) -> list[str]:
        """Why a batch that changed `shards` should wait for a person, if it should."""
        return []

    @abstractmethod
    def zone(self, settings: Settings, lake: Lake, rows: pa.Table | None = None) -> str:
        """The time zone in which this task's times are typed and written."""


@dataclass(frozen=True)
class TrainRequest:
    model: str | None = None
    validate_from: datetime | None = None
    until: datetime | None = None
    previous: Version | None = None  # nightly: reuse its search and weights where that saves time
    drifted: bool = False  # `previous` no longer fits the data, so carry nothing over untrained


class Trained(BaseModel):
    """What `train` says about the folder it filled."""

    served: str
    candidates: dict[str, float]  # validation error of each stored candidate; lower is better
    metric: str  # what that error is, with its unit
    seen_until: datetime | None = None  # nothing from then on was used; None if not split by time
    notes: list[str] = []
    panels: list[Panel] = []


@dataclass(frozen=True)
class EvaluateRequest:
    model: str  # a stored candidate
    since: datetime | None = None  # never before `seen_until`; None if not split by time
    # If given, receives every forecast plus `actual`, a piece at a time.
    sink: Callable[[pa.Table], None] | None = None
    brief: bool = False  # nightly's gate: only `error` and `scored` are needed


class Evaluation(BaseModel):
    metric: str  # as in `Trained`
    error: float
    baselines: dict[str, float]  # the same error for each plain baseline
    scored: int  # how many forecasts were scored
    notes: list[str] = []  # say what the mask excluded
    warnings: list[str] = []  # what is wrong with the data or the model; the report opens on these
    panels: list[Panel] = []


class Forecaster(Protocol):
    """One loaded candidate. It is picklable, holds no path, and needs no JVM."""

    def predict(self, rows: pa.Table | None, lake: Lake, *, steps: int, top: int) -> pa.Table:
        """Forecast from the end of each series in clean `rows`, or else from the lake's end.

        The lake may be empty. A series that cannot be forecast is named in a `reason` column.
        """

    def shard_of(self, rows: pa.Table) -> pa.Array:
        """Splits a large input, as read, so that each part holds all that its forecasts need."""


class Pipeline(ABC):
    """How one task's clean rows become models, scores and forecasts."""

    models: Sequence[str]  # what `train --model` accepts
    split_by_time: bool = True

    def train(self, run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
        """Fit the candidates and write all that a prediction needs into the empty `folder`."""
        module = import_module(f"trafficlib.{lake.task}.training.train")
        return module.train(run, lake, request, folder)

    def evaluate(
        self, run: Run, lake: Lake, version: Version, request: EvaluateRequest
    ) -> Evaluation:
        """Replay a candidate over stored data that its training did not use."""
        module = import_module(f"trafficlib.{lake.task}.evaluation.evaluate")
        return module.evaluate(run, lake, version, request)

    @abstractmethod
    def load(self, version: Version, model: str) -> Forecaster: ...


def intake_of(task: str) -> Intake:
    return import_module(f"trafficlib.{known_task(task)}.intake").INTAKE


def pipeline_of(task: str) -> Pipeline:
    return import_module(f"trafficlib.{known_task(task)}.pipeline").PIPELINE


def known_task(task: str) -> str:
    if task not in TASKS:
        raise InputError(f"There is no task '{task}'. Choose from {', '.join(TASKS)}.")
    return task
