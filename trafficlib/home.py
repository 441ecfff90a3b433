"""The Python interface: the command line's verbs, on DataFrames."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from trafficlib import training
from trafficlib.checking import check
from trafficlib.config import load_settings
from trafficlib.dataframes import as_sources, like
from trafficlib.files.ledger import Intaken
from trafficlib.files.output import check_output, writing
from trafficlib.forecasting import STEPS, Predictor
from trafficlib.runtime.run import Run, shut_down
from trafficlib.store import ingest, listings
from trafficlib.store.lake import open_lake
from trafficlib.store.manifest import Batch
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
        with as_sources(run, data) as sources:
            pieces, _ = predictor.from_files(run, sources)
            return like(run, data, pieces)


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
        intake, options = intake_of(task), ReadOptions(self.settings, station, start)
        with as_sources(self._run, data) as sources, check(intake, sources, options) as checked:
            return like(self._run, data, checked.pieces), checked.account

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
        links, roads = (str(path) if path else None for path in (links, roads))
        options = ReadOptions(self.settings, station, start, links, roads, replace)
        with as_sources(self._run, data) as sources:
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

        with as_sources(self._run, data) as sources:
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
