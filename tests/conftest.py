"""Fixtures for all tests. One real Spark, and one real H2O, serve the whole run."""

import contextlib
import io
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from trafficlib.cli import main
from trafficlib.config import load_settings
from trafficlib.runtime import run as runtime

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis_settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def _one_jvm(tmp_path_factory):
    """Keep the JVM from one command to the next, and its log out of the tests' homes."""
    runtime.Run(load_settings(tmp_path_factory.mktemp("jvm")))
    runtime.log_file()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime, "shut_down", lambda: None)
        patch.delenv("TRAFFICLIB_HOME", raising=False)
        patch.delenv("TRAFFICLIB_CONFIG", raising=False)
        yield
    runtime.shut_down()


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Tests that need it skip without it."""
    folder = os.environ.get("TRAFFICLIB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TRAFFICLIB_DATA does not name a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """`cli("ingest", "flow", path, "--home", home)` runs a command and asserts its exit code."""

    def run(*arguments, code=0):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main([str(argument) for argument in arguments])
        outcome = Outcome(ended.value.code or 0, out.getvalue(), err.getvalue())
        if outcome.code == 1 != code and runtime.log_file().exists():
            print(runtime.log_file().read_text()[-6000:])
        assert outcome.code == code, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture
def run(tmp_path):
    """A run with default settings on an empty home."""
    return runtime.Run(load_settings(tmp_path / "home"))


@pytest.fixture(scope="session")
def demo_home(tmp_path_factory, cli):
    """The home that `trafficlib demo` leaves. Copy it before changing it."""
    home = tmp_path_factory.mktemp("demo") / "home"
    assert f"Report: {home}/report/index.html" in cli("demo", "--home", home).out
    return home
