"""The commands that list and change what a home has stored: `models` and `batches`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from trafficlib.cli.options import AnyTask, Config, HomeFolder, Output, Pairs, Task

if TYPE_CHECKING:
    from trafficlib.runtime.run import Run

BatchId = Annotated[str, Argument(metavar="ID", help="As listed, such as flow-3.")]

models = Typer(help="List model versions, and choose the champion.", no_args_is_help=True)
batches = Typer(help="See what each ingest added, and take it back.", no_args_is_help=True)


def start_run(home: Path | None, config: Path | None, pairs: list[str] | None) -> "Run":
    from trafficlib.config import load_settings
    from trafficlib.runtime.run import Run

    return Run(load_settings(home, config, pairs or []))


@models.command("list")
def list_models(
    task: AnyTask = None, home: HomeFolder = None, config: Config = None, pairs: Pairs = None
) -> None:
    """Every version, with its errors and why it was or was not promoted."""
    from trafficlib.cli import show
    from trafficlib.store.listings import list_versions

    if rows := list_versions(start_run(home, config, pairs).settings, task):
        show.rows(rows)
    else:
        show.say("No models yet. Run `trafficlib train TASK`.")


@models.command()
def promote(
    task: Task,
    version: Annotated[int, Argument(metavar="VERSION")],
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Make a version the champion."""
    from trafficlib.store.registry import Registry

    Registry(start_run(home, config, pairs).settings, task).promote(version, "promoted by hand")
    print(f"Version {version} of {task} is the champion.")


@models.command()
def rollback(
    task: Task, home: HomeFolder = None, config: Config = None, pairs: Pairs = None
) -> None:
    """Go back to the champion before this one."""
    from trafficlib.store.registry import Registry

    version = Registry(start_run(home, config, pairs).settings, task).rollback()
    print(f"Version {version} of {task} is the champion.")


@batches.command("list")
def list_batches(
    task: AnyTask = None, home: HomeFolder = None, config: Config = None, pairs: Pairs = None
) -> None:
    """Every ingest, with the rows that it kept, set aside and replaced."""
    from trafficlib.cli import show
    from trafficlib.store import listings

    if rows := listings.list_batches(start_run(home, config, pairs).settings, task):
        show.rows(rows)
    else:
        show.say("No batches yet. Run `trafficlib ingest TASK PATH`.")


@batches.command("show")
def show_batch(
    batch: BatchId,
    output: Output = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """One batch's account. --output writes the file, line and reason of each row set aside."""
    from trafficlib.cli import show
    from trafficlib.files.output import check_output, write_table
    from trafficlib.store.lake import open_lake
    from trafficlib.store.listings import find_batch, rows_set_aside

    check_output(output)
    settings = start_run(home, config, pairs).settings
    task, found = find_batch(settings, batch)
    show.account(found)
    if output:
        write_table(output, rows_set_aside(open_lake(settings, task), found))


@batches.command()
def undo(
    batch: BatchId, home: HomeFolder = None, config: Config = None, pairs: Pairs = None
) -> None:
    """Leave the lake as if that batch had never been ingested."""
    from trafficlib.store import ingest
    from trafficlib.store.listings import find_batch
    from trafficlib.task import intake_of

    run = start_run(home, config, pairs)
    task, found = find_batch(run.settings, batch)
    ingest.undo(run, intake_of(task), found.id)
    print(f"Took back batch {task}-{found.id} and its {found.kept:,} rows. Models are unchanged.")
