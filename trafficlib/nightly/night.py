"""One night: for each task ingest, retrain, forecast; then report and tidy up."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from trafficlib.config import Settings
from trafficlib.files.output import write_table
from trafficlib.files.whole import write_whole
from trafficlib.forecasting import Predictor
from trafficlib.nightly.gate import challenge
from trafficlib.nightly.inbox import Inbox, Seen
from trafficlib.nightly.summary import Summary, TaskNight
from trafficlib.runtime.failures import explain
from trafficlib.runtime.run import Run
from trafficlib.store.lake import open_lake, read_manifest
from trafficlib.store.registry import Registry
from trafficlib.task import TASKS, ReadOptions
from trafficlib.units import DAY_S


class Progress(BaseModel):
    """How far a task has got, saved after each step so that the next night carries on from it."""

    seen: dict[str, Seen] = {}
    trained_on: str | None = None  # a lake's fingerprint
    forecast_from: str | None = None  # that, and the champion's number


def run_nightly(run: Run) -> Summary:
    settings, began = run.settings, time.monotonic()
    summary = Summary(started=datetime.now(UTC))
    try:
        # The operating system holds the lock, so a crash leaves none behind.
        lock = FileLock(settings.home / "locks" / "nightly.lock").acquire(blocking=False)
    except Timeout:
        return summary.model_copy(update={"declined": True})
    with lock:
        before = Summary.last(settings)
        # Flow goes last: a lost H2O node takes the whole Spark application with it.
        for task in reversed(TASKS):
            summary.tasks[task] = night = TaskNight()
            # If retraining fails, the champion still forecasts from the new data.
            for step in _ingest, _retrain, _forecast:
                try:
                    with _progress(settings, task) as progress:
                        step(run, task, night, progress)
                except Exception as error:
                    night.error = night.error or explain(error)
        try:
            _finish(run, summary, before)
            summary.seconds = round(time.monotonic() - began, 1)
            summary.save(settings)
        except Exception as error:
            summary.error = explain(error)
    return summary


@contextmanager
def _progress(settings: Settings, task: str) -> Iterator[Progress]:
    path = settings.home / "nightly" / f"{task}.json"
    progress = Progress.model_validate_json(path.read_bytes()) if path.exists() else Progress()
    yield progress
    write_whole(path, progress.model_dump_json())


def _ingest(run: Run, task: str, night: TaskNight, progress: Progress) -> None:
    inbox = Inbox(run.settings, task, progress.seen)
    if (batch := inbox.ingest_new(run)) and batch.id:
        night.batch, night.rows_added = f"{task}-{batch.id}", batch.kept
    night.held, night.skipped, progress.seen = inbox.held(), inbox.skipped, inbox.seen
    lake = open_lake(run.settings, task)
    night.data_until = span[1] if (span := lake.span()) else None
    night.stale = inbox.folder.is_dir() and lake.rows() > 0 and _is_stale(run.settings, task)


def _retrain(run: Run, task: str, night: TaskNight, progress: Progress) -> None:
    lake, registry = open_lake(run.settings, task), Registry(run.settings, task)
    if not lake.rows() or lake.fingerprint() == progress.trained_on:
        return
    champion = registry.champion()
    if champion is None or champion.card.fingerprint != lake.fingerprint():
        challenge(run, lake, night)
        registry.prune(run.settings.nightly.keep_versions)
    progress.trained_on = lake.fingerprint()


def _forecast(run: Run, task: str, night: TaskNight, progress: Progress) -> None:
    lake = open_lake(run.settings, task)
    champion = Registry(run.settings, task).champion() if lake.rows() else None
    if champion is None:
        return
    night.champion = champion.number
    output = run.settings.home / "forecasts" / f"{task}.csv"
    if progress.forecast_from != (basis := f"{lake.fingerprint()}/{champion.number}"):
        predictor = Predictor.load(champion, None, ReadOptions(run.settings))
        write_table(output, predictor.from_rows(None))
        night.forecast, progress.forecast_from = str(output), basis


def _is_stale(settings: Settings, task: str) -> bool:
    newest = max(batch.at for batch in read_manifest(settings, task).live_batches())
    return datetime.now(UTC) - newest > timedelta(hours=settings.nightly.stale_hours)


def _finish(run: Run, summary: Summary, before: Summary | None) -> None:
    from trafficlib.report.page import write_report

    nights, home = summary.tasks.values(), run.settings.home
    news = any(night.forecast or night.challenger for night in nights)
    news |= before is None or summary.problems() != before.problems()
    if news and any(Registry(run.settings, task).champion() for task in TASKS):
        summary.report = str(write_report(run.settings, night=summary))
    _remove_older(list(home.glob("logs/*")), run.settings.nightly.keep_log_days)
    _remove_older(list(home.glob("models/*/.draft-*")), 2)  # left by a killed training


def _remove_older(paths: list[Path], days: int) -> None:
    for path in paths:
        if path.stat().st_mtime < time.time() - days * DAY_S:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
