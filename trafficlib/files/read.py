"""From files to clean rows: the steps that `check`, `predict` and Spark's ingest tasks share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.errors import InputError
from trafficlib.files.block import ASIDE
from trafficlib.files.find import Source
from trafficlib.files.ledger import Aside, FileReport, Intaken, blank_reports
from trafficlib.files.merge import Merged, merge
from trafficlib.files.recognise import recognise
from trafficlib.files.refusals import check_reports, refuse_conflicts, refuse_namesakes
from trafficlib.task import TASKS, Intake, ReadOptions, Rows, intake_of

CLEAN = "clean"
AUTUMN_HOUR_ROWS = 12  # a file may honestly hold this hour twice


@dataclass(frozen=True)
class Cleaned:
    rows: pa.Table
    aside: pa.Table
    replaced: int
    # Where a guessed name's values conflict: source -> (line, the source that they conflict with)
    conflicts: dict[int, tuple[int, int]] = field(default_factory=dict)

    def reports(self) -> list[FileReport]:
        """The rows set aside, as a share of each file's account."""
        sources = self.aside["source"].unique().to_pylist()
        reports = {source: FileReport(source=source, name="") for source in sources}
        count_aside(self.aside, reports)
        return list(reports.values())


def read_file(
    intake: Intake,
    source: Source,
    options: ReadOptions,
    report: FileReport,
    share: tuple[int, int] = (0, 1),
) -> Iterator[tuple[str, Rows]]:
    """Yield a share of a file's rows with the name of their table, keeping `report` up to date."""
    try:
        for table, rows in _read(intake, source, options, report, share):
            kept = _from_source(rows.kept, report.source)
            aside = _from_source(rows.aside or ASIDE.empty_table(), report.source).cast(ASIDE)
            report.read += len(kept) + len(aside)
            count_aside(aside, {report.source: report})
            if table == CLEAN:
                kept = _conform(kept, intake.schema)
                report.traits = report.traits or intake.traits(kept)
            yield table, Rows(kept, aside)
    except InputError as error:
        named = source.name in str(error)
        report.refused = str(error) if named else f"{source.name}: {error}"


def clean_rows(
    intake: Intake,
    table: str,
    rows: pa.Table,
    options: ReadOptions,
    *,
    first_source: int = 0,
    shard: int | None = None,
) -> Cleaned:
    """Merge and clean. The account covers only `shard`, and files from `first_source` on."""
    merged = merge(rows, intake.key if table == CLEAN else intake.side_keys[table])
    ready = merged.rows.drop_columns(["guessed"] if "guessed" in rows.column_names else [])
    cleaned = intake.clean(ready, options.settings) if table == CLEAN else Rows(ready)
    aside = pa.concat_tables([merged.aside, cleaned.aside or ASIDE.empty_table()])
    kept, corrections = cleaned.kept, merged.corrections
    if shard is not None:
        own = rows.filter(pc.equal(intake.shard_of(rows), shard))
        kept = kept.filter(pc.equal(intake.shard_of(kept), shard))
        aside, corrections = (_lines_of(own, part) for part in (aside, corrections))
    is_new = pc.field("source") >= first_source
    return Cleaned(
        kept.drop_columns([name for name in ("source", "line") if name in kept.column_names]),
        aside.filter(is_new),
        len(corrections.filter(is_new)),
        {} if options.replace else _conflicts(merged, first_source),
    )


def read_clean(
    intake: Intake, sources: Sequence[Source], options: ReadOptions
) -> tuple[pa.Table, pa.Table, Intaken]:
    """Read in this process: the clean rows, those set aside, and the account."""
    reports = blank_reports(sources)
    pieces = [
        piece
        for source, report in zip(sources, reports, strict=True)
        for piece in read_file(intake, source, options, report)
    ]
    check_reports(intake, reports)
    refuse_namesakes(intake, reports)
    main = [rows.kept for table, rows in pieces if table == CLEAN] or [empty_rows(intake)]
    cleaned = clean_rows(intake, CLEAN, pa.concat_tables(main), options)
    refuse_conflicts(intake, cleaned.conflicts, {report.source: report.name for report in reports})
    count_aside(cleaned.aside, dict(enumerate(reports)))
    aside = pa.concat_tables([*(rows.aside for _, rows in pieces), cleaned.aside])
    notes = describe_counts(intake.notes(cleaned.rows))
    account = Intaken(files=reports, replaced=cleaned.replaced, notes=notes)
    return cleaned.rows, name_sources(aside, reports), account


def empty_rows(intake: Intake) -> pa.Table:
    return _conform(ASIDE.empty_table(), intake.schema)


def count_aside(aside: pa.Table, reports: dict[int, FileReport]) -> None:
    if len(aside):
        counts = aside.group_by(["source", "reason"]).aggregate(
            [("line", "count"), ("line", "min")]
        )
        for row in counts.to_pylist():
            found = Aside(rows=row["line_count"], first_line=row["line_min"])
            reports[row["source"]].add_aside(row["reason"], found)


def name_sources(aside: pa.Table, reports: Sequence[FileReport]) -> pa.Table:
    """Rows set aside as users see them: `file`, `line` and `reason`."""
    aside = aside.sort_by([("source", "ascending"), ("line", "ascending")])
    at = pc.index_in(aside["source"], pa.array([report.source for report in reports], pa.int32()))
    names = pa.array([report.name for report in reports], pa.string()).take(at)
    return aside.set_column(0, "file", names)


def describe_counts(counts: dict[str, int]) -> list[str]:
    return [f"{what[:1].upper()}{what[1:]}: {count:,}" for what, count in counts.items() if count]


def _read(
    intake: Intake, source: Source, options: ReadOptions, report: FileReport, share: tuple[int, int]
) -> Iterator[tuple[str, Rows]]:
    if not source.start(1):
        report.skipped = "is empty"
        return
    if (binary := intake.read_binary(source, options)) is not None:
        report.format = "array"
        yield from ((CLEAN, rows) for rows in binary if share[0] == 0)
        return
    sheets = recognise(source, intake.formats, options.settings.of(intake.name))
    for sheet in sheets:
        report.format, sheet.share = sheet.format.name, share
        yield from ((sheet.format.table, rows) for rows in sheet.format.read(sheet, options))
    if not sheets:
        for task in TASKS:
            if task != intake.name and recognise(
                source, intake_of(task).formats, options.settings.of(task)
            ):
                raise source.error(f"holds {task} data, not {intake.name} data. Use task {task}.")
        report.skipped = f"is in no {intake.name} format"


def _from_source(rows: pa.Table, source: int) -> pa.Table:
    rows = rows.drop_columns(["source"] if "source" in rows.column_names else [])
    return rows.add_column(0, "source", [np.full(len(rows), source, np.int32)])


def _conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    schema = schema.append(ASIDE.field("source")).append(ASIDE.field("line"))
    columns = [
        rows[column.name].cast(column.type, safe=False)
        if column.name in rows.column_names
        else pa.nulls(len(rows), column.type)
        for column in schema
    ]
    return pa.table(columns, schema=schema)


def _lines_of(own: pa.Table, rows: pa.Table) -> pa.Table:
    """Those of `rows` that came from the same lines of the same files as `own`."""
    if not len(rows):
        return rows
    mine, theirs = (
        (table["source"].to_numpy().astype(np.int64) << 36) + table["line"].to_numpy()
        for table in (own, rows)
    )
    return rows.filter(np.isin(theirs, mine))


def _conflicts(merged: Merged, first_source: int) -> dict[int, tuple[int, int]]:
    if "guessed" not in merged.rows.column_names:
        return {}
    doubtful = pc.field("guessed") & (pc.field("source") >= first_source)
    conflicts = {}
    within = merged.contradictions.filter(doubtful).group_by("source")
    for row in within.aggregate([("line", "count"), ("line", "min")]).to_pylist():
        if row["line_count"] > AUTUMN_HOUR_ROWS:
            conflicts[row["source"]] = row["line_min"], row["source"]
    if len(across := merged.corrections.filter(doubtful)):
        firsts = across.group_by("source").aggregate([("line", "min"), ("replaced_source", "min")])
        for row in firsts.to_pylist():
            conflicts[row["source"]] = row["line_min"], row["replaced_source_min"]
    return conflicts
