"""What a task's sample generator hands to the demo."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Sample:
    """Returned by `write(folder, seed)` in `trafficlib/sample/<task>.py`."""

    history: list[Path]  # to ingest
    recent: list[Path]  # to predict from
    options: dict[str, str] = field(default_factory=dict)  # for ingest, such as `roads`
    settings: list[str] = field(default_factory=list)  # key=value pairs that suit its small size


def sample_folder(home: Path) -> Path:
    return home / "synthetic-sample"


def is_demo_home(home: Path) -> bool:
    return sample_folder(home).is_dir()
