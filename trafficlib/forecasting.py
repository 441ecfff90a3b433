"""Forecasts from a stored model: in this process, or in Spark tasks if the input is large."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from trafficlib.errors import InputError
from trafficlib.files.find import Source, file_system
from trafficlib.files.ledger import FileReport, Intaken
from trafficlib.files.output import in_zone
from trafficlib.files.read import CLEAN, clean_rows, read_clean, refuse_conflicts
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Catalog, Draft, Lake, open_lake
from trafficlib.store.staging import stage_files
from trafficlib.store.versions import Version
from trafficlib.task import Forecaster, Intake, ReadOptions, intake_of, pipeline_of

STEPS = 4
PACKING = 6  # about how much larger a packed traffic file is once unpacked


@dataclass(frozen=True)
class Predictor:
    """A loaded model, with the lake that fills in its history."""

    intake: Intake
    forecaster: Forecaster
    lake: Lake
    options: ReadOptions
    steps: int = STEPS
    top: int = 1

    def __post_init__(self) -> None:
        if self.steps < 1 or self.top < 1:
            raise InputError("--steps and --top must be 1 or more.")

    @classmethod
    def load(
        cls,
        version: Version,
        model: str | None,
        options: ReadOptions,
        steps: int = STEPS,
        top: int = 1,
    ) -> "Predictor":
        task = version.card.task
        forecaster = pipeline_of(task).load(version, version.candidate(model))
        return cls(
            intake_of(task), forecaster, open_lake(options.settings, task), options, steps, top
        )

    def from_rows(self, rows: pa.Table | None) -> pa.Table:
        """From clean rows, or with None from the end of the lake."""
        forecast = self.forecaster.predict(rows, self.lake, steps=self.steps, top=self.top)
        return in_zone(forecast, self.intake.zone(self.options.settings, self.lake, rows))

    def from_files(self, run: Run, sources: Sequence[Source]) -> tuple[Iterator[pa.Table], Intaken]:
        """The forecast in pieces, and the account of the files, complete after the last piece."""
        if not sources:
            self.lake.require_data()
            return iter([self.from_rows(None)]), Intaken()
        if _unpacked_mb(sources) >= run.settings.large_input_mb:
            files = [FileReport(source=at, name=source.name) for at, source in enumerate(sources)]
            return self._in_spark(run, sources, files), Intaken(files=files)
        rows, _, account = read_clean(self.intake, sources, self.options)
        return iter([self.from_rows(rows)]), account

    def _in_spark(
        self, run: Run, sources: Sequence[Source], reports: list[FileReport]
    ) -> Iterator[pa.Table]:
        scratch = Draft(self.lake.task, f"{self.lake.root}.scratch/{uuid.uuid4().hex}", Catalog())
        system, folder = file_system(scratch.root)
        try:
            files = list(zip(sources, reports, strict=True))
            shard_of = self.intake.forecast_shard_of
            staged = stage_files(run, scratch, self.intake, files, self.options, shard_of)
            names = {report.source: report.name for report in reports}
            work = partial(_forecast_shard, run.context.broadcast(self), scratch, names)
            shards = [paths for _, paths in sorted(staged.by_shard().get(CLEAN, {}).items())]
            written = run.map(work, shards, "Forecasting")
            schema = _common([schema for _, schema in written])
            for path, _ in written:
                yield scratch.read_files([path]).cast(schema)
        finally:
            with suppress(FileNotFoundError):
                system.delete_dir(folder)


def _forecast_shard(
    shared: Any, scratch: Draft, names: dict[int, str], paths: list[str]
) -> tuple[str, pa.Schema]:
    predictor: Predictor = shared.value
    cleaned = clean_rows(predictor.intake, CLEAN, scratch.read_files(paths), predictor.options)
    refuse_conflicts(predictor.intake, cleaned.conflicts, names)
    forecast = predictor.from_rows(cleaned.rows)
    return scratch.write("forecast", 0, forecast).path, forecast.schema


def _common(schemas: list[pa.Schema]) -> pa.Schema:
    """Ids that are numbers in one piece and names in another are text in all."""
    return pa.schema(
        next((field for field in fields if field.type == pa.string()), fields[0])
        for fields in zip(*schemas, strict=True)
    )


def _unpacked_mb(sources: Sequence[Source]) -> float:
    text = (".csv", ".txt", ".tsv")
    sizes = (
        source.size * (1 if source.path.lower().endswith(text) else PACKING) for source in sources
    )
    return sum(sizes) / 1e6
