"""The commands that the manual shows, run on synthetic files under the names that it uses."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.manual

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "TRAFFICLIB_CONFIG": str(ROOT / "tests" / "quick.toml"),
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(("trafficlib ", "spark-submit "))]


def succeed(*command, cwd):
    result = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A folder in which the demo has run, installed from a wheel and away from the checkout."""
    folder = tmp_path_factory.mktemp("user")
    source = folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "trafficlib-*", "build"))
    pip = sys.executable, "-m", "pip", "--quiet"
    succeed(*pip, "wheel", "--no-deps", "--no-build-isolation", source, cwd=folder)
    shutil.rmtree(source)
    venv.create(folder / "env", symlinks=True)
    python, [wheel] = folder / "env/bin/python", folder.glob("*.whl")
    succeed(*pip, "--python", python, "install", "--no-deps", wheel, cwd=folder)
    # Our dependencies, without the hook that points at the checkout.
    [packages] = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert "Report: " in succeed(folder / "env/bin/trafficlib", "demo", cwd=folder)
    return folder / "trafficlib-demo"


@pytest.fixture
def checkout(demo, tmp_path, monkeypatch):
    """What a user has after `make demo`, and a download for each task."""
    shutil.copytree(demo, tmp_path / demo.name)
    for name in "jobs", "conf":
        (tmp_path / name).symlink_to(ROOT / name)
    sample = demo / "synthetic-sample"
    (tmp_path / "us101.csv.gz").write_bytes(
        gzip.compress((sample / "accel/portal.csv").read_bytes())
    )
    downloads = {"pems": "flow/history", "today.txt": "flow/this_morning.txt"}
    downloads |= {"cabs": "route/cabs", "recent": "route/recent", "city.osm": "route/city.osm"}
    for name, path in downloads.items():
        (tmp_path / name).symlink_to(sample / path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRAFFICLIB_CONFIG", ENVIRONMENT["TRAFFICLIB_CONFIG"])
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/flow.md", "docs/accel.md", "docs/route.md"])
def test_the_commands_of_a_page_work(page, checkout, cli):
    assert len(commands(page)) >= 4
    for line in commands(page):
        program, *arguments = shlex.split(line, comments=True)
        if program == "trafficlib":
            cli(*arguments)
        else:
            succeed(program, *arguments, cwd=checkout)


def test_the_python_page_works(checkout):
    script = "".join(blocks("docs/python.md", "python"))
    assert "horizon_min" in succeed(sys.executable, "-c", script, cwd=checkout)
