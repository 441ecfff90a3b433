"""pandas and Spark DataFrames in place of files, and answers in the same kind."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from trafficlib.files.find import Source, find_sources
from trafficlib.files.output import writing
from trafficlib.runtime.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame as SparkFrame


@contextmanager
def as_sources(run: Run, data: Any) -> Iterator[list[Source]]:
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


def like(run: Run, data: Any, pieces: Iterable[pa.Table]) -> pd.DataFrame | SparkFrame:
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
