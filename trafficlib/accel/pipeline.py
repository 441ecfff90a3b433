"""The task's candidates, and how a stored one is loaded."""

from typing import get_args

from trafficlib.accel.forecaster import AccelForecaster
from trafficlib.accel.models.storage import load_model
from trafficlib.accel.settings import ModelName
from trafficlib.store.versions import Version
from trafficlib.task import Pipeline


class AccelPipeline(Pipeline):
    models = get_args(ModelName)
    split_by_time = False

    def load(self, version: Version, model: str) -> AccelForecaster:
        return AccelForecaster(load_model(version.folder).only(model), model)


PIPELINE = AccelPipeline()
