"""A task's model versions and its champion, recorded in MLflow."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from trafficlib.config import Settings
from trafficlib.errors import InputError
from trafficlib.files.whole import write_whole
from trafficlib.store.mlflow_client import database_of, open_mlflow
from trafficlib.store.versions import CARD, Card, Version
from trafficlib.task import Evaluation, Trained, known_task

CHAMPION = "champion"
# With this file in it, a version's folder is a standard MLflow model.
MLMODEL = """flavors:
  python_function:
    loader_module: trafficlib.pyfunc
    python_version: '3.11'
"""


@dataclass(frozen=True)
class Entry:
    """A version as the registry lists it."""

    number: int
    created: datetime
    served: str
    metric: str
    validation_error: float
    test_error: float | None
    champion: bool
    decision: str  # why it was or was not promoted


class Registry:
    def __init__(self, settings: Settings, task: str) -> None:
        self.settings = settings
        self.task = known_task(task)
        self.name = f"trafficlib-{task}"
        self.folder = settings.home / "models" / task
        # MLflow takes seconds to import, so `predict` reads the champion from this copy.
        self._pointer = self.folder / "champion.json"

    def connect(self) -> None:
        self._client  # noqa: B018

    def champion(self) -> Version | None:
        if not self.settings.registry:
            try:
                pointer = json.loads(self._pointer.read_bytes())
                return Version.open(self.folder / pointer["folder"], pointer["number"])
            except FileNotFoundError:
                pass
        number = self._champion_number()
        return None if number is None else self.version(number)

    def require_champion(self) -> Version:
        if version := self.champion():
            return version
        raise InputError(
            f"There is no {self.task} model in {self.settings.home}. "
            f"Run `trafficlib train {self.task}` first, with the same --home."
        )

    def version(self, number: int) -> Version:
        record = self._record(number)
        # The home may have moved, so the folder is found by its name and not by MLflow's path.
        folder = self.folder / Path(record.tags["folder"]).name
        if self.settings.registry and not folder.exists():
            with self.new_folder() as download:
                Path(self._client.download_artifacts(record.run_id, "model", download)).rename(
                    folder
                )
        return Version.open(folder, number)

    def entries(self) -> list[Entry]:
        champion = self._champion_number()
        return [
            Entry(
                number=number,
                created=datetime.fromtimestamp(record.creation_timestamp // 1000, UTC),
                served=record.tags["served"],
                metric=record.tags["metric"],
                validation_error=float(record.tags["validation_error"]),
                test_error=float(record.tags["test_error"])
                if "test_error" in record.tags
                else None,
                champion=number == champion,
                decision=record.tags.get("decision", "never promoted"),
            )
            for number, record in self._records().items()
        ]

    @contextmanager
    def new_folder(self) -> Iterator[Path]:
        """An empty folder to train into. It is removed unless it is registered."""
        folder = self.folder / f".draft-{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def register(self, draft: Path, trained: Trained, fingerprint: str) -> Version:
        settings = self.settings.of(self.task).model_dump(mode="json") | {
            "seed": self.settings.seed
        }
        now = datetime.now(UTC)
        card = Card(
            task=self.task, created=now, fingerprint=fingerprint, settings=settings, trained=trained
        )
        (draft / CARD).write_text(card.model_dump_json(), encoding="utf-8")
        (draft / "MLmodel").write_text(MLMODEL)
        folder = draft.rename(self.folder / f"{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}")
        with self._lock():
            run_id, source = self._log_run(folder, card)
            if self._model() is None:
                self._client.create_registered_model(self.name)
            tags = {
                "folder": folder.name,
                "served": trained.served,
                "metric": trained.metric,
                "validation_error": trained.candidates[trained.served],
            }
            record = self._client.create_model_version(self.name, source, run_id, tags=tags)
        return Version(int(record.version), folder, card)

    def record_scores(self, version: Version, evaluation: Evaluation) -> None:
        version.keep_evaluation(evaluation)
        self._tag(version.number, "test_error", evaluation.error)
        self._client.log_metric(self._record(version.number).run_id, "test_error", evaluation.error)

    def record_decision(self, number: int, decision: str) -> None:
        self._tag(number, "decision", decision)

    def promote(self, number: int, why: str) -> None:
        with self._lock():
            version, current = self.version(number), self._champion_number()
            if current not in (None, number):
                self._set_former([*self._former(), current])
            self.record_decision(number, why)
            self._crown(version)

    def rollback(self) -> int:
        """Go back to the champion before this one, and return its number."""
        with self._lock():
            former = self._former()
            if not former:
                raise InputError(
                    f"{self.task} has no earlier champion to go back to. "
                    "See `trafficlib models list`."
                )
            current = self._champion_number()
            self._crown(self.version(former[-1]))
            self._set_former(former[:-1])
            self.record_decision(current or 0, f"rolled back to version {former[-1]}")
            return former[-1]

    def prune(self, keep: int) -> list[int]:
        """Delete all but the newest versions, the champion and the one before it."""
        with self._lock():
            records = self._records()
            spared = {*list(records)[-keep:], self._champion_number(), *self._former()[-1:]}
            pruned = [number for number in records if number not in spared]
            for number in pruned:
                self._client.delete_model_version(self.name, str(number))
                name = Path(records[number].tags["folder"]).name
                shutil.rmtree(self.folder / name, ignore_errors=True)
            return pruned

    def _crown(self, version: Version) -> None:
        # Without the copy, MLflow is asked; so a crash in between leaves no stale answer.
        self._pointer.unlink(missing_ok=True)
        self._client.set_registered_model_alias(self.name, CHAMPION, str(version.number))
        if not self.settings.registry:
            pointer = {"number": version.number, "folder": version.folder.name}
            write_whole(self._pointer, json.dumps(pointer))

    def _former(self) -> list[int]:
        """Earlier champions that still exist, oldest first."""
        model = self._model()
        former = json.loads(model.tags.get("former_champions", "[]")) if model else []
        records, champion = self._records(), self._champion_number()
        former = [number for number in former if number in records]
        while former and former[-1] == champion:  # left by a change that was cut short
            former.pop()
        return former

    def _set_former(self, numbers: list[Any]) -> None:
        self._client.set_registered_model_tag(self.name, "former_champions", json.dumps(numbers))

    def _log_run(self, folder: Path, card: Card) -> tuple[str, str]:
        """Record the training as an MLflow run; return its id, and where MLflow finds the model."""
        client = self._client
        if experiment := client.get_experiment_by_name(self.name):
            experiment_id = experiment.experiment_id
        else:
            location = None if self.settings.registry else self.folder.as_uri()
            experiment_id = client.create_experiment(self.name, location)
        run = client.create_run(experiment_id, run_name=folder.name).info
        for candidate, error in card.trained.candidates.items():
            client.log_metric(run.run_id, f"validation_error/{candidate}", error)
        client.log_param(run.run_id, "fingerprint", card.fingerprint)
        client.log_param(run.run_id, "served", card.trained.served)
        if self.settings.registry:
            client.log_artifacts(run.run_id, str(folder), "model")
        client.set_terminated(run.run_id)
        return (
            run.run_id,
            f"{run.artifact_uri}/model" if self.settings.registry else folder.as_uri(),
        )

    def _tag(self, number: int, key: str, value: object) -> None:
        self._client.set_model_version_tag(self.name, str(number), key, str(value))

    def _champion_number(self) -> int | None:
        model = self._model()
        return int(model.aliases[CHAMPION]) if model and CHAMPION in model.aliases else None

    def _model(self) -> Any:
        if not self.settings.registry and not database_of(self.settings).exists():
            return None  # merely asking must not create a database
        found = self._client.search_registered_models(f"name = '{self.name}'")
        return self._client.get_registered_model(self.name) if found else None

    def _records(self) -> dict[int, Any]:
        found = self._client.search_model_versions(f"name = '{self.name}'") if self._model() else []
        return dict(sorted((int(record.version), record) for record in found))

    def _record(self, number: int) -> Any:
        if record := self._records().get(number):
            return record
        raise InputError(f"{self.task} has no version {number}. See `trafficlib models list`.")

    def _lock(self) -> FileLock:
        return FileLock(self.settings.home / "locks" / "registry.lock", is_singleton=True)

    @cached_property
    def _client(self) -> Any:
        return open_mlflow(self.settings, self._lock())
