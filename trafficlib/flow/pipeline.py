"""The task's candidates, and how a stored one is loaded."""

from trafficlib.flow.forecaster import FlowForecaster
from trafficlib.flow.models.stored import CANDIDATES, Models
from trafficlib.store.versions import Version
from trafficlib.task import Pipeline


class FlowPipeline(Pipeline):
    models = CANDIDATES

    def load(self, version: Version, model: str) -> FlowForecaster:
        return FlowForecaster(Models.load(version.folder), model)


PIPELINE = FlowPipeline()
