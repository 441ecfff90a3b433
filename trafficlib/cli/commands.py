"""The commands. Each imports what it needs, so that `--help` and `check` stay quick."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from trafficlib.cli.options import (
    AnyPaths,
    At,
    Config,
    HomeFolder,
    Model,
    Output,
    Pairs,
    Paths,
    Start,
    Station,
    Task,
)
from trafficlib.cli.stored import batches, models, start_run
from trafficlib.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from trafficlib.files.find import Source

app = Typer(
    help="Forecast traffic flow, vehicle acceleration and taxi routes from raw files.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(models, name="models")
app.add_typer(batches, name="batches")


@app.command()
def demo(home: HomeFolder = None, config: Config = None, pairs: Pairs = None) -> None:
    """Run all three tasks on a small synthetic city, and write the report."""
    from trafficlib.cli.demo import run_demo

    run_demo(
        partial(app, standalone_mode=False), home or Path("trafficlib-demo"), config, pairs or []
    )


@app.command()
def check(
    task: Task,
    paths: Paths,
    output: Output = None,
    set_aside: Annotated[
        Path | None, Option(metavar="FILE", help="Write the file, line and reason of each.")
    ] = None,
    station: Station = None,
    start: Start = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Read and clean files, and say what was made of them. Nothing is stored."""
    from trafficlib import checking
    from trafficlib.cli import show
    from trafficlib.files.output import write_table
    from trafficlib.task import ReadOptions, intake_of

    options = ReadOptions(start_run(home, config, pairs).settings, station, start)
    intake, sources = intake_of(task), _sources(task, paths, output, set_aside)
    with checking.check(intake, sources, options) as checked:
        show.account(checked.account)
        if set_aside:
            write_table(set_aside, checked.aside)
        _deliver(checked.pieces, output)


@app.command()
def ingest(
    task: Task,
    paths: Paths,
    station: Station = None,
    start: Start = None,
    links: Annotated[
        str | None, Option(metavar="FILE", help="flow: from,to pairs of stations.")
    ] = None,
    roads: Annotated[
        str | None, Option(metavar="OSM_FILE", help="route: the map, needed once.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Let these files replace stored values.")
    ] = False,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Clean files into the lake, as one batch."""
    from trafficlib.cli import show
    from trafficlib.store import ingest as store
    from trafficlib.task import ReadOptions, intake_of

    run = start_run(home, config, pairs)
    options = ReadOptions(run.settings, station, start, links, roads, replace)
    batch = store.ingest(run, intake_of(task), _sources(task, paths), options)
    show.account(batch)
    show.say(
        f"Stored as batch {task}-{batch.id}." if batch.id else "Nothing new: the lake is unchanged."
    )


@app.command()
def train(
    task: Task,
    model: Model = None,
    validate_from: Annotated[
        str | None, Option(metavar="TIME", help="Where validation starts.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Training sees nothing from then on.")
    ] = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Train the task's candidates as a new version, and serve the best."""
    from trafficlib import training
    from trafficlib.cli import show

    show.trained(training.train(start_run(home, config, pairs), task, model, validate_from, until))


@app.command()
def evaluate(
    task: Task,
    model: Model = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Score from then on.")] = None,
    output: Output = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Score the champion beside the baselines, on data that training did not use."""
    from contextlib import nullcontext

    from trafficlib import training
    from trafficlib.cli import show
    from trafficlib.files.output import check_output, writing

    run = start_run(home, config, pairs)
    check_output(output, on_a_map=task == "route")
    with writing(output) if output else nullcontext() as sink:
        version, result = training.evaluate(run, task, model, since, sink)
    show.evaluation(version, version.candidate(model), result)


@app.command()
def predict(
    task: Task,
    paths: AnyPaths = None,
    model: Model = None,
    output: Output = None,
    steps: Annotated[int, Option(metavar="K", help="route: junctions ahead.")] = 4,
    top: Annotated[int, Option(metavar="N", help="route: alternative paths.")] = 1,
    station: Station = None,
    start: Start = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Forecast from the end of each station, vehicle or trip in the files."""
    from trafficlib.cli import show
    from trafficlib.forecasting import Predictor
    from trafficlib.store.registry import Registry
    from trafficlib.task import ReadOptions

    run = start_run(home, config, pairs)
    sources = _sources(task, paths or [], output)
    version = Registry(run.settings, task).require_champion()
    predictor = Predictor.load(
        version, model, ReadOptions(run.settings, station, start), steps, top
    )
    pieces, account = predictor.from_files(run, sources)
    _deliver(pieces, output)
    show.account(account)


@app.command()
def congestion(
    paths: AnyPaths = None,
    at: At = None,
    output: Output = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Expected speed and taxi load of each road, 5 to 30 minutes ahead."""
    from trafficlib import roads

    sources = _sources("route", paths or [], output)
    _deliver([roads.congestion(start_run(home, config, pairs).settings, sources, at)], output)


@app.command()
def recommend(
    origin: Annotated[str, Option("--from", metavar="LAT,LON")],
    destination: Annotated[str, Option("--to", metavar="LAT,LON")],
    at: At = None,
    output: Output = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """The fastest legal route, and up to two alternatives."""
    from trafficlib import roads
    from trafficlib.files.output import check_output

    check_output(output, on_a_map=True)
    settings = start_run(home, config, pairs).settings
    _deliver([roads.recommend(settings, origin, destination, at)], output)


@app.command()
def report(
    output: Annotated[
        Path | None, Option(metavar="FILE", help="By default, report/index.html in the home.")
    ] = None,
    home: HomeFolder = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Write one self-contained HTML page on every task that has a model."""
    from trafficlib.report.page import write_report

    print(write_report(start_run(home, config, pairs).settings, output))


@app.command()
def nightly(home: HomeFolder = None, config: Config = None, pairs: Pairs = None) -> None:
    """Ingest the inboxes, retrain, promote what is no worse, forecast and report."""
    from trafficlib.nightly.night import run_nightly

    summary = run_nightly(start_run(home, config, pairs))
    print(summary.model_dump_json(indent=2))
    raise SystemExit(summary.exit_code)


def _sources(task: str, paths: Sequence[str], *outputs: Path | None) -> list["Source"]:
    """Find the input files, having made sure that the outputs can be written and harm none."""
    from trafficlib.files.find import find_sources
    from trafficlib.files.output import check_output

    sources = find_sources(paths)
    for output in filter(None, outputs):
        check_output(output, on_a_map=task == "route")
        if output.exists() and output.resolve() in {Path(each.path).resolve() for each in sources}:
            raise InputError(f"{output} is also an input. Write to a file elsewhere.")
    return sources


def _deliver(pieces: Iterable["pa.Table"], output: Path | None) -> None:
    from trafficlib.cli import show
    from trafficlib.files.output import writing

    if output is None:
        first = next(rest := iter(pieces))
        show.preview(first, len(first) + sum(map(len, rest)))
        return
    count = 0
    with writing(output) as sink:
        for piece in pieces:
            sink(piece)
            count += len(piece)
    show.say(f"Wrote {count:,} rows to {output}.")
