"""`trafficlib demo`: every task on a synthetic city, through the commands that real files take."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from trafficlib.cli import show
from trafficlib.config import load_settings
from trafficlib.errors import InputError
from trafficlib.report.page import write_report
from trafficlib.sample.files import Sample, is_demo_home, sample_folder
from trafficlib.task import TASKS


def run_demo(
    command: Callable[[list[str]], object], home: Path, config: Path | None, pairs: Sequence[str]
) -> None:
    # Synthetic rows and models must never reach a real lake or registry, whatever a file says.
    pairs = [*pairs, 'lake=""', 'registry=""']
    settings = load_settings(home, config, pairs)
    home = settings.home
    if (home / "lake").exists() and not is_demo_home(home):
        raise InputError(f"{home} holds your own data. Give the demo a --home of its own.")
    for task in TASKS:
        show.say(f"\n=== {task}, on synthetic data ===")
        folder = sample_folder(home) / task
        folder.mkdir(parents=True, exist_ok=True)
        sample: Sample = import_module(f"trafficlib.sample.{task}").write(folder, settings.seed)
        common = [f"--home={home}", *(f"--set={pair}" for pair in (*sample.settings, *pairs))]
        common += [f"--config={config}"] if config else []
        options = [f"--{name}={value}" for name, value in sample.options.items()]
        command(["ingest", task, *map(str, sample.history), *options, *common])
        command(["train", task, *common])
        command(["evaluate", task, *common])
        command(["predict", task, *map(str, sample.recent), *common])
    show.say(f"\nReport: {write_report(settings)}")
