"""What commands print."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table as Grid

from trafficlib.files.ledger import Intaken
from trafficlib.panels import Panel, Table, columns_of
from trafficlib.store.versions import Version
from trafficlib.task import Evaluation

PREVIEW_ROWS = 12
LISTED_FILES = 10
WIDEST_CELL = 60


def say(text: str) -> None:
    print(_printable(text), flush=True)


def rows(records: Sequence[Mapping[str, object]], title: str | None = None) -> None:
    if title:
        say(f"\n{title}")
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = columns_of(records)
    for name, is_numeric, _ in columns:
        grid.add_column(name, justify="right" if is_numeric else "left", max_width=WIDEST_CELL)
    for cells in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*map(_printable, cells))
    # A narrow terminal should wrap lines rather than have numbers cut short.
    Console(markup=False, highlight=False, emoji=False, width=400).print(grid)


def preview(table: pa.Table, total: int) -> None:
    shown = table.slice(0, PREVIEW_ROWS)
    empty = [name for name in table.column_names if table[name].null_count == len(table)]
    rows(
        shown.drop_columns({"geometry", "junctions", *empty} & set(table.column_names)).to_pylist()
    )
    if total > len(shown):
        say(f"{len(shown)} of {total:,} rows; --output FILE writes them all.")


def account(intaken: Intaken) -> None:
    read = [file for file in intaken.files if file.read]
    if read:
        formats = ", ".join(dict.fromkeys(file.format for file in read))
        say(
            f"Read {intaken.read:,} rows from {len(read):,} file{'s' * (len(read) > 1)} "
            f"({formats}): kept {intaken.kept:,}, set aside {intaken.read - intaken.kept:,}."
        )
    for reason, count in intaken.aside_by_reason().most_common():
        file = next(file for file in read if reason in file.aside)
        first = f"{file.name}, line {file.aside[reason].first_line}"
        say(f"  {count:,} set aside: {reason} (first: {first})")
    unread = [file for file in intaken.files if not file.read]
    for file in unread[:LISTED_FILES]:
        say(f"Skipped {file.name}: it {file.skipped or 'has no rows'}.")
    if len(unread) > LISTED_FILES:
        say(f"Skipped {len(unread) - LISTED_FILES:,} more files.")
    if intaken.replaced:
        say(f"{intaken.replaced:,} rows replaced earlier values.")
    notes(intaken.notes)


def trained(version: Version) -> None:
    result = version.trained
    candidates = [
        {
            "model": name,
            f"validation {result.metric}": error,
            "served": "yes" * (name == result.served),
        }
        for name, error in sorted(result.candidates.items(), key=lambda item: item[1])
    ]
    rows(candidates)
    _printed(result.panels)
    notes(result.notes)
    say(
        f"Version {version.number} of {version.card.task} is the champion, serving {result.served}."
    )


def evaluation(version: Version, model: str, result: Evaluation) -> None:
    errors = {f"{model} (version {version.number})": result.error} | result.baselines
    rows([{"model": name, result.metric: error} for name, error in errors.items()])
    _printed(result.panels)
    say(f"\nScored {result.scored:,} forecasts on data that training did not use.")
    notes([*result.notes, *(f"Warning: {warning}" for warning in result.warnings)])


def notes(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def _printed(panels: Sequence[Panel]) -> None:
    for panel in panels:
        if isinstance(panel, Table) and panel.printed:
            rows(panel.rows, panel.title)


def _printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
