"""Forecasts from a stored model: in this process, or in Spark tasks if the input is large."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from trafficlib.errors import InputError
from trafficlib.files.find import Source, unpacked_mb
from trafficlib.files.ledger import FileReport, Intaken, blank_reports
from trafficlib.files.output import in_zone
from trafficlib.files.read import CLEAN, clean_rows, read_clean
from trafficlib.files.refusals import refuse_conflicts, refuse_namesakes
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Draft, Lake, open_lake, scratch_lake
from trafficlib.store.staging import stage_files
from trafficlib.store.versions import Version
from trafficlib.task import Forecaster, Intake, ReadOptions, intake_of, pipeline_of

if TYPE_CHECKING:
    from pyspark import Broadcast

STEPS = 4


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
        if unpacked_mb(sources) >= run.settings.large_input_mb:
            account = Intaken(files=blank_reports(sources))
            return self._in_spark(run, sources, account.files), account
        rows, _, account = read_clean(self.intake, sources, self.options)
        return iter([self.from_rows(rows)]), account

    def _in_spark(
        self, run: Run, sources: Sequence[Source], reports: list[FileReport]
    ) -> Iterator[pa.Table]:
        files = list(zip(sources, reports, strict=True))
        names = {report.source: report.name for report in reports}
        with scratch_lake(self.lake.task, self.lake.root) as scratch, run.sharing(self) as shared:
            staged = stage_files(
                run, scratch, self.intake, files, self.options, partial(_shard_of, shared)
            )
            refuse_namesakes(self.intake, reports)
            shards = [paths for _, paths in sorted(staged.by_shard().get(CLEAN, {}).items())]
            if not shards:  # side tables alone
                yield self.from_rows(read_clean(self.intake, sources, self.options)[0])
            written = run.map(partial(_forecast, shared, scratch, names), shards, "Forecasting")
            for report in (report for each in written for report in each.reports):
                reports[report.source].absorb(report)
            schema = _common([each.schema for each in written])
            for each in written:
                yield from (piece.cast(schema) for piece in scratch.stream(each.path))


class _Written(NamedTuple):
    path: str
    schema: pa.Schema
    reports: list[FileReport]  # of the rows that cleaning set aside


def _shard_of(shared: "Broadcast[Predictor]", rows: pa.Table) -> pa.Array:
    return shared.value.forecaster.shard_of(rows)


def _forecast(
    shared: "Broadcast[Predictor]", scratch: Draft, names: dict[int, str], paths: list[str]
) -> _Written:
    predictor = shared.value
    cleaned = clean_rows(predictor.intake, CLEAN, scratch.read_files(paths), predictor.options)
    refuse_conflicts(predictor.intake, cleaned.conflicts, names)
    forecast = predictor.from_rows(cleaned.rows)
    return _Written(scratch.write("forecast", 0, forecast).path, forecast.schema, cleaned.reports())


def _common(schemas: list[pa.Schema]) -> pa.Schema:
    """Ids that are numbers in one piece and names in another are text in all."""
    return pa.schema(
        next((field for field in fields if field.type == pa.string()), fields[0])
        for fields in zip(*schemas, strict=True)
    )
