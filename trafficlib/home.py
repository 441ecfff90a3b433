"""The Python interface: the command line's verbs, on DataFrames."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from trafficlib import training
from trafficlib.config import load_settings
from trafficlib.files.find import Source, find_sources
from trafficlib.files.ledger import Intaken
from trafficlib.files.output import check_output, in_zone, writing
from trafficlib.files.read import read_clean
from trafficlib.forecasting import STEPS, Predictor
from trafficlib.runtime.run import Run, shut_down
from trafficlib.store import ingest, listings
from trafficlib.store.lake import Batch, open_lake
from trafficlib.store.registry import Registry
from trafficlib.store.versions import Version
from trafficlib.task import Evaluation, ReadOptions, intake_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame as SparkFrame

    from trafficlib.nightly.summary import Summary

Location: TypeAlias = "str | os.PathLike[str]"
# A DataFrame's columns are those of a file of the task, or the clean table's own.
Data: TypeAlias = "Location | Sequence[Location] | pd.DataFrame | SparkFrame"
Time: TypeAlias = "str | datetime | None"


class Model:
    """A loaded model. On a pandas frame it needs no JVM."""

    def __init__(self, version: Version, predictor: Predictor) -> None:
        self.version = version
        self._predictor = predictor

    def predict(
        self, data: Data | None = None, *, steps: int = STEPS, top: int = 1
    ) -> pd.DataFrame | SparkFrame:
        """Forecast from the end of each series. A Spark DataFrame gets a Spark DataFrame back."""
        predictor = replace(self._predictor, steps=steps, top=top)
        run = Run(predictor.options.settings)
        if isinstance(data, pd.DataFrame):
            rows = predictor.intake.clean_frame(data, run.settings)
            if rows is not None:
                return predictor.from_rows(rows).to_pandas()
        with _sources(run, data) as sources:
            pieces, _ = predictor.from_files(run, sources)
            return _like(run, data, pieces)


class Home:
    """A folder that holds a lake and its models. Errors in the input raise `InputError`.

    Spark starts when a verb first needs it, unless the caller has a SparkSession already.
    Use it in a `with` block, or call `close`, to stop a Spark that it started.
    """

    def __init__(
        self,
        folder: Location | None = None,
        *,
        config: Location | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`settings` are by dotted key, as for --set: `{"flow.date_order": "day_first"}`."""
        self.settings = load_settings(
            Path(folder) if folder else None, Path(config) if config else None, overrides=settings
        )
        self._run = Run(self.settings)

    def __enter__(self) -> Home:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        shut_down()

    def check(
        self, task: str, data: Data, *, station: str | None = None, start: str | None = None
    ) -> tuple[pd.DataFrame | SparkFrame, Intaken]:
        """The clean rows, and the account of each file. Nothing is stored."""
        intake = intake_of(task)
        with _sources(self._run, data) as sources:
            rows, _, account = read_clean(
                intake, sources, ReadOptions(self.settings, station, start)
            )
        zone = intake.zone(self.settings, open_lake(self.settings, task), rows)
        return _like(self._run, data, [in_zone(rows, zone)]), account

    def ingest(
        self,
        task: str,
        data: Data,
        *,
        station: str | None = None,
        start: str | None = None,
        links: Location | None = None,
        roads: Location | None = None,
        replace: bool = False,
    ) -> Batch:
        """Clean data into the lake. The batch's `id` is 0 if there was nothing new."""
        files = (str(path) if path else None for path in (links, roads))
        options = ReadOptions(self.settings, station, start, next(files), next(files), replace)
        with _sources(self._run, data) as sources:
            return ingest.ingest(self._run, intake_of(task), sources, options)

    def table(self, task: str) -> SparkFrame:
        """The task's clean table."""
        lake = open_lake(self.settings, task)
        lake.require_data()
        return lake.frame(self._run.spark)

    def train(
        self, task: str, *, model: str | None = None, validate_from: Time = None, until: Time = None
    ) -> Version:
        """Train a new version, which becomes the champion."""
        return training.train(self._run, task, model, validate_from, until)

    def evaluate(
        self,
        task: str,
        *,
        model: str | None = None,
        since: Time = None,
        output: Location | None = None,
    ) -> Evaluation:
        """Score the champion. `output` is a CSV or Parquet file for every forecast and actual."""
        if output is None:
            return training.evaluate(self._run, task, model, since)[1]
        check_output(Path(output), on_a_map=task == "route")
        with writing(Path(output)) as sink:
            return training.evaluate(self._run, task, model, since, sink)[1]

    def load(self, task: str, *, model: str | None = None, station: str | None = None) -> Model:
        """The champion, or another candidate of its version, for many predictions."""
        version = Registry(self.settings, task).require_champion()
        return Model(version, Predictor.load(version, model, ReadOptions(self.settings, station)))

    def predict(
        self,
        task: str,
        data: Data | None = None,
        *,
        model: str | None = None,
        station: str | None = None,
        steps: int = STEPS,
        top: int = 1,
    ) -> pd.DataFrame | SparkFrame:
        return self.load(task, model=model, station=station).predict(data, steps=steps, top=top)

    def congestion(self, data: Data | None = None, *, at: Time = None) -> pd.DataFrame:
        from trafficlib import roads

        with _sources(self._run, data) as sources:
            return roads.congestion(self.settings, sources, at).to_pandas()

    def recommend(
        self, origin: tuple[float, float], destination: tuple[float, float], *, at: Time = None
    ) -> pd.DataFrame:
        """Places are (latitude, longitude)."""
        from trafficlib import roads

        return roads.recommend(self.settings, origin, destination, at).to_pandas()

    def models(self, task: str | None = None) -> pd.DataFrame:
        return pd.DataFrame(listings.list_versions(self.settings, task))

    def promote(self, task: str, version: int) -> None:
        Registry(self.settings, task).promote(version, "promoted by hand")

    def rollback(self, task: str) -> int:
        return Registry(self.settings, task).rollback()

    def batches(self, task: str | None = None) -> pd.DataFrame:
        return pd.DataFrame(listings.list_batches(self.settings, task))

    def undo(self, batch: str) -> None:
        """Take back a batch, by an id such as "flow-3"."""
        task, found = listings.find_batch(self.settings, batch)
        ingest.undo(self._run, intake_of(task), found.id)

    def report(self, output: Location | None = None) -> Path:
        from trafficlib.report.page import write_report

        return write_report(self.settings, Path(output) if output else None)

    def nightly(self) -> Summary:
        from trafficlib.nightly.night import run_nightly

        return run_nightly(self._run)


@contextmanager
def _sources(run: Run, data: Any) -> Iterator[list[Source]]:
    """A DataFrame is read as Parquet, so that it is checked and cleaned exactly as a file is."""
    if isinstance(data, pd.DataFrame):
        yield [Source.of_table(pa.Table.from_pandas(data.rename(columns=str)))]
    elif _is_spark(data):
        with _scratch(run) as folder:
            data.write.mode("overwrite").parquet(f"file://{folder}")
            yield [file for file in find_sources([folder]) if file.path.endswith(".parquet")]
    else:
        single = isinstance(data, str | os.PathLike)
        yield find_sources([] if data is None else [data] if single else data)


def _like(run: Run, data: Any, pieces: Iterable[pa.Table]) -> pd.DataFrame | SparkFrame:
    """The pieces as the kind of DataFrame that the caller gave."""
    if not _is_spark(data):
        return pa.concat_tables(pieces).to_pandas()
    with _scratch(run) as folder:
        with writing(folder / "rows.parquet") as sink:
            for piece in pieces:
                sink(piece)
        return data.sparkSession.read.parquet(f"file://{folder}").localCheckpoint()


@contextmanager
def _scratch(run: Run) -> Iterator[Path]:
    """In the home, where Spark's executors can reach it."""
    run.settings.home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="frame-", dir=run.settings.home) as folder:
        yield Path(folder)


def _is_spark(data: Any) -> bool:
    return type(data).__module__.startswith("pyspark.")
