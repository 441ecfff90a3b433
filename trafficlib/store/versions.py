"""A model version: a folder of data that holds all that a prediction needs."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trafficlib.errors import InputError
from trafficlib.files.whole import write_whole
from trafficlib.task import Evaluation, Trained

MODEL_FORMAT = 1
CARD = "version.json"


class Card(BaseModel):
    format: int = MODEL_FORMAT
    task: str
    created: datetime
    fingerprint: str  # of the lake that it was trained on
    settings: dict[str, Any]  # the task's section, and the seed
    trained: Trained


@dataclass(frozen=True)
class Version:
    number: int
    folder: Path
    card: Card

    @classmethod
    def open(cls, folder: Path, number: int = 0) -> "Version":
        try:
            stored = json.loads((folder / CARD).read_bytes())
        except FileNotFoundError:
            raise InputError(f"{folder} holds no model. Restore it, or train again.") from None
        check_format(stored["format"], MODEL_FORMAT, f"The model at {folder}")
        return cls(number, folder, Card.model_validate(stored))

    @property
    def trained(self) -> Trained:
        return self.card.trained

    def candidate(self, name: str | None) -> str:
        """The stored candidate of that name, or the one that is served."""
        if name is not None and name not in self.trained.candidates:
            raise InputError(
                f"Version {self.number} of {self.card.task} has no model '{name}'. "
                f"It has {', '.join(self.trained.candidates)}."
            )
        return name or self.trained.served

    def evaluation(self) -> Evaluation | None:
        """The latest scores of the served model."""
        path = self.folder / "evaluation.json"
        return Evaluation.model_validate_json(path.read_bytes()) if path.exists() else None

    def keep_evaluation(self, evaluation: Evaluation) -> None:
        write_whole(self.folder / "evaluation.json", evaluation.model_dump_json())


def check_format(found: int, newest: int, what: str) -> None:
    if found > newest:
        raise InputError(
            f"{what} has format {found}, and this trafficlib reads up to {newest}. "
            "Upgrade trafficlib to open it."
        )
