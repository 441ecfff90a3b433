import subprocess
import sys
from pathlib import Path

import pytest

from tests.tables import flow_rows, write
from trafficlib.config import Settings, load_settings, setting_keys
from trafficlib.task import TASKS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("train flow", "Run `trafficlib ingest flow PATH`"),
        ("train route", "Run `trafficlib ingest route PATH`"),
        ("predict accel", "Run `trafficlib train accel`"),
        ("evaluate route", "Run `trafficlib train route`"),
        ("report", "Run `trafficlib train TASK`"),
        ("ingest flow no/such/*.csv", "No file found at no/such/*.csv"),
        ("train speed", "Choose from flow, accel, route"),
        ("train flow --model magic", "Choose from"),
        ("train flow --set spark.mastr=local", "Did you mean spark.master?"),
        ("train flow --set seed=many", "Setting seed"),
        ("train flow --set seed", "key=value"),
        ("train flow --set flow.zone=Mars", "not a time zone"),
        ("train flow --set flow.units.speed_mps=knots", "it takes m/s"),
        ("train flow --set lake=s3://key:secret@bucket", "environment variables"),
        ("train flow --config missing.toml", "Cannot read the settings in missing.toml"),
        ("predict flow --output forecast.txt", "ends in .csv or .parquet"),
        ("recommend --from -122.4,37.7 --to 37.8,-122.4", "swapped"),
    ],
)
def test_a_users_mistake_is_one_line_that_says_what_to_do(arguments, advice, tmp_path, cli):
    [line] = cli(*arguments.split(), "--home", tmp_path / "home", code=2).err.splitlines()
    assert advice in line
    assert "secret" not in line


def test_pairs_win_over_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('seed = 3\nhome = "a"\n[spark]\ndriver_memory = "5g"')
    settings = load_settings("b", tmp_path / "c.toml", ["seed=4", "spark.conf.spark.a.b=true"])
    assert (settings.seed, settings.home.name, settings.spark.driver_memory) == (4, "b", "5g")
    assert settings.spark.conf == {"spark.a.b": True}


@pytest.mark.parametrize("name", ["paper", "cluster"])
def test_the_shipped_settings_load(name):
    assert load_settings(config=ROOT / "conf" / f"{name}.toml") != load_settings()


def test_every_shared_setting_is_in_the_manual():
    page = (ROOT / "docs" / "settings.md").read_text()
    shared = [key for key in setting_keys(Settings()) if key.partition(".")[0] not in TASKS]
    assert [key for key in shared if f"`{key}`" not in page] == []


def imported_by(*arguments, cwd):
    command = [sys.executable, "-X", "importtime", "-m", "trafficlib", *map(str, arguments)]
    imports = subprocess.run(command, capture_output=True, text=True, check=True, cwd=cwd).stderr
    return {line.rpartition("|")[2].strip() for line in imports.splitlines()}


def test_help_and_check_stay_light_and_store_nothing(tmp_path):
    assert not imported_by("--help", cwd=tmp_path) & {"numpy", "pyarrow", "pydantic"}
    modules = imported_by("check", "flow", write(tmp_path / "f.csv", flow_rows()), cwd=tmp_path)
    assert "pyarrow" in modules
    assert not modules & {"pyspark", "torch", "mlflow", "sklearn"}
    assert [path.name for path in tmp_path.iterdir()] == ["f.csv"]
