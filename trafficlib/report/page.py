"""Gathering what a home holds, and filling the page's template with it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.files.ledger import total
from trafficlib.files.whole import write_whole
from trafficlib.nightly.summary import Summary
from trafficlib.panels import Panel, Table, columns_of, rounded, show_number
from trafficlib.sample.files import is_demo_home
from trafficlib.store.lake import open_lake, read_manifest
from trafficlib.store.listings import list_batches, list_versions
from trafficlib.store.registry import Registry
from trafficlib.store.versions import Version
from trafficlib.task import TASKS, Evaluation, intake_of
from trafficlib.times import show_time

LISTED_BATCHES = 100
HALF_PAGE_CHARACTERS = 80


@dataclass(frozen=True)
class Chapter:
    task: str
    title: str
    version: Version
    scores: Evaluation | None
    facts: dict[str, str]
    problems: list[str]
    groups: dict[str, list[Panel]]

    def standings(self) -> list[tuple[str, float]]:
        """The champion's error first, then each baseline's, best first."""
        if self.scores is None:
            return []
        baselines = sorted(self.scores.baselines.items(), key=lambda item: item[1])
        return [(self.version.trained.served, self.scores.error), *baselines]


def write_report(
    settings: Settings, output: Path | None = None, night: Summary | None = None
) -> Path:
    output = output or settings.home / "report" / "index.html"
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output must be a file that ends in .html, not {output}.")
    night = night or Summary.last(settings)
    champions = filter(None, (Registry(settings, task).champion() for task in TASKS))
    chapters = [_chapter(settings, champion, night) for champion in champions]
    if not chapters:
        raise InputError(
            f"There is no model in {settings.home} to report on. Run `trafficlib train TASK`."
        )
    write_whole(output, render(chapters, synthetic=is_demo_home(settings.home)))
    return output


def render(chapters: list[Chapter], *, synthetic: bool) -> str:
    templates = Environment(
        loader=PackageLoader("trafficlib.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"columns": columns_of, "number": show_number, "figure": _figure}
    templates.tests["wide"] = _is_wide
    return templates.get_template("page.html").render(
        chapters=chapters,
        synthetic=synthetic,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )


def _chapter(settings: Settings, version: Version, night: Summary | None) -> Chapter:
    task, scores = version.card.task, version.evaluation()
    problems = night.tasks[task].problems() if night and task in night.tasks else []
    if scores is None:
        problems.append(f"Not scored on unseen data yet. Run: trafficlib evaluate {task}")
    else:
        beaten_by = [name for name, error in scores.baselines.items() if error < scores.error]
        problems += [f"The baseline '{name}' does better than the champion." for name in beaten_by]
        problems += scores.warnings
    groups = {
        "On unseen data": scores.panels if scores else [],
        "Training": version.trained.panels,
        "Data and versions": _records(settings, task),
    }
    facts = _facts(settings, version)
    return Chapter(task, TASKS[task], version, scores, facts, problems, groups)


def _facts(settings: Settings, version: Version) -> dict[str, str]:
    lake = open_lake(settings, version.card.task)
    facts = {"Trained": _utc(version.card.created), "Rows stored": f"{lake.rows():,}"}
    if batches := read_manifest(settings, lake.task).live_batches():
        facts["Last ingest"] = _utc(batches[-1].at)
    if span := lake.span():
        facts["Data ends"] = show_time(span[1], intake_of(lake.task).zone(settings, lake)).replace(
            "T", " "
        )
    return facts


def _records(settings: Settings, task: str) -> list[Panel]:
    versions = [
        {name: value for name, value in row.items() if name != "task"}
        for row in reversed(list_versions(settings, task))
    ]
    batches = read_manifest(settings, task).live_batches()
    aside = total(batch.aside_by_reason() for batch in batches).most_common()
    tables = [
        Table(
            title="Ingested",
            note="Newest first. Rows read are rows kept plus rows set aside.",
            rows=list_batches(settings, task)[::-1][:LISTED_BATCHES],
        ),
        Table(
            title="Set aside",
            note="For each one's file and line: trafficlib batches show ID --output FILE",
            rows=[{"reason": reason, "rows": count} for reason, count in aside],
        ),
        Table(title="Versions", note="Newest first. Lower errors are better.", rows=versions),
    ]
    return [table for table in tables if table.rows]


def _utc(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def _is_wide(panel: Panel) -> bool:
    """Does it need the page's whole width? Headings wrap, and cells do not."""
    if not isinstance(panel, Table):
        return panel.kind == "map"
    columns = columns_of(panel.rows)
    widths = (max(map(len, [*column.name.split(), *column.cells])) + 2 for column in columns)
    return sum(widths) > HALF_PAGE_CHARACTERS


def _figure(panel: Panel) -> Any:
    """A panel as data for the page's script, with digits that no screen could show left out."""
    return _rounded(panel.model_dump(), 5 if panel.kind == "map" else 4)


def _rounded(value: Any, decimals: int) -> Any:
    if isinstance(value, float):
        return rounded(value, decimals)
    if isinstance(value, dict):
        # Names of views are users' own, and a JSON object would reorder those that are numbers.
        return {
            name: _rounded(list(item.items()) if name == "views" else item, decimals)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_rounded(item, decimals) for item in value]
    return value
