"""What a home holds, as rows for the terminal, the report and the Python interface."""

import pyarrow as pa

from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.files.block import ASIDE
from trafficlib.files.read import name_sources
from trafficlib.panels import Cell
from trafficlib.store.lake import Lake, read_manifest
from trafficlib.store.manifest import Batch
from trafficlib.store.registry import Registry
from trafficlib.task import TASKS, known_task


def list_versions(settings: Settings, task: str | None = None) -> list[dict[str, Cell]]:
    return [
        {
            "task": name,
            "version": entry.number,
            "champion": "yes" * entry.champion,
            "created": entry.created.isoformat(timespec="minutes"),
            "served": entry.served,
            "metric": entry.metric,
            "validation": entry.validation_error,
            "test": entry.test_error,
            "decision": entry.decision,
        }
        for name in _tasks(task)
        for entry in Registry(settings, name).entries()
    ]


def list_batches(settings: Settings, task: str | None = None) -> list[dict[str, Cell]]:
    return [
        {
            "id": f"{name}-{batch.id}",
            "ingested": batch.at.isoformat(timespec="minutes"),
            "files": sum(file.read > 0 for file in batch.files),
            "read": batch.read,
            "kept": batch.kept,
            "set aside": batch.read - batch.kept,
            "replaced": batch.replaced,
            "state": "undone" if batch.undone else "stored",
            "first file": batch.files[0].name.rpartition("/")[2],
        }
        for name in _tasks(task)
        for batch in read_manifest(settings, name).batches
    ]


def find_batch(settings: Settings, name: str) -> tuple[str, Batch]:
    """A stored batch and its task, from an id such as flow-3."""
    for task in TASKS:
        for batch in read_manifest(settings, task).live_batches():
            if name == f"{task}-{batch.id}":
                return task, batch
    raise InputError(f"There is no stored batch '{name}'. See `trafficlib batches list`.")


def rows_set_aside(lake: Lake, batch: Batch) -> pa.Table:
    aside = lake.read_files(batch.aside) if batch.aside else ASIDE.empty_table()
    return name_sources(aside, batch.files)


def _tasks(task: str | None) -> list[str]:
    return [known_task(task)] if task else list(TASKS)
