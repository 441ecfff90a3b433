"""What `mlflow.pyfunc.load_model` calls to open a version's folder."""

from pathlib import Path
from typing import Any

import pandas as pd

from trafficlib.config import Settings
from trafficlib.forecasting import Predictor
from trafficlib.home import Model
from trafficlib.store.versions import Version
from trafficlib.task import ReadOptions


class PythonModel:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, data: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        return self.model.predict(data)


def _load_pyfunc(path: str) -> PythonModel:
    version = Version.open(Path(path))
    # The folder stands in for a home with an empty lake: all history comes with the input.
    task = version.card.task
    known = Settings().of(task).model_dump().keys() & version.card.settings.keys()
    section = {name: version.card.settings[name] for name in known}
    settings = Settings.model_validate({"home": path, task: section})
    return PythonModel(Model(version, Predictor.load(version, None, ReadOptions(settings))))
