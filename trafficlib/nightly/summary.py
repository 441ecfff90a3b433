"""What a night did, for a monitor to read."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, computed_field

from trafficlib.config import Settings
from trafficlib.files.whole import write_whole

Status = Literal["ok", "failed", "held", "warning", "declined"]
EXIT_CODES: dict[Status, int] = {"ok": 0, "failed": 1, "held": 2, "warning": 3, "declined": 4}


class TaskNight(BaseModel):
    batch: str | None = None
    rows_added: int = 0
    held: dict[str, str] = {}  # file -> why it waits for a person
    skipped: list[str] = []
    data_until: datetime | None = None
    stale: bool = False  # the inbox has brought nothing new for too long
    challenger: int | None = None
    champion: int | None = None
    promoted: bool = False
    decision: str | None = None
    drift: float | None = None  # the champion's recent error over its validation error
    drifted: bool = False
    forecast: str | None = None
    error: str | None = None

    def problems(self) -> list[str]:
        problems = [f"The last nightly run failed: {self.error}"] if self.error else []
        problems += [f"Held in the inbox: {why}" for why in dict.fromkeys(self.held.values())]
        if self.stale:
            problems.append("The inbox has stopped bringing new data.")
        if self.drifted:
            problems.append(
                f"The champion's error is {self.drift:.2f} times what it was in training."
            )
        return problems


class Summary(BaseModel):
    started: datetime
    seconds: float = 0
    declined: bool = False  # another run was under way
    tasks: dict[str, TaskNight] = {}
    report: str | None = None
    error: str | None = None  # in a step after the tasks

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        nights = self.tasks.values()
        if self.declined:
            return "declined"
        if self.error or any(night.error for night in nights):
            return "failed"
        if any(night.held for night in nights):
            return "held"
        return "warning" if any(night.stale or night.drifted for night in nights) else "ok"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def problems(self) -> list[str]:
        return [problem for night in self.tasks.values() for problem in night.problems()]

    def save(self, settings: Settings) -> None:
        write_whole(settings.home / "nightly" / "summary.json", self.model_dump_json(indent=2))

    @classmethod
    def last(cls, settings: Settings) -> "Summary | None":
        path = settings.home / "nightly" / "summary.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None
