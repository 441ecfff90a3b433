"""What an earlier release stored still opens, whole.

format_1.zip holds a small synthetic home that 0.1.0 wrote, each candidate's forecast from the end
of its lakes as that release made it, and the next day of flow. Never write it anew.
"""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from trafficlib.flow.grids import GRIDS
from trafficlib.home import Home
from trafficlib.store.lake import open_lake
from trafficlib.task import TASKS, pipeline_of


@pytest.fixture
def folder(tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format_1.zip")).extractall(tmp_path)
    return tmp_path


@pytest.mark.parametrize("task", TASKS)
def test_every_model_forecasts_as_it_did(task, folder):
    home = Home(folder / "home")
    for model in pipeline_of(task).models:
        expected = pd.read_parquet(folder / f"forecasts/{task}-{model}.parquet")
        assert len(expected)
        pd.testing.assert_frame_equal(home.predict(task, model=model), expected, atol=2e-3)
    assert home.models(task)["champion"].tolist() == ["yes"]


def test_the_next_ingest_brings_a_flow_lake_up_to_date(folder):
    home = Home(folder / "home")
    before, scores = home.predict("flow"), home.evaluate("flow")
    home.ingest("flow", folder / "next/flow.csv")
    lake = open_lake(home.settings, "flow")
    assert lake.shards(GRIDS) == lake.shards()
    assert json.loads((folder / "home/lake/flow/manifest.json").read_text())["format"] == 2
    home.undo("flow-2")
    assert home.predict("flow").equals(before)
    assert home.evaluate("flow").error == scores.error
