"""The flow task's train, evaluate and load. Only `load` must be quick to import."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from trafficlib.flow.forecaster import FlowForecaster
from trafficlib.flow.models.stored import CANDIDATES, Models
from trafficlib.task import EvaluateRequest, Evaluation, Pipeline, Trained, TrainRequest

if TYPE_CHECKING:
    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Lake
    from trafficlib.store.versions import Version


class FlowPipeline(Pipeline):
    models = CANDIDATES

    def train(self, run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
        from trafficlib.flow.training.train import train

        return train(run, lake, request, folder)

    def evaluate(
        self, run: Run, lake: Lake, version: Version, request: EvaluateRequest
    ) -> Evaluation:
        from trafficlib.flow.evaluation.evaluate import evaluate

        return evaluate(run, lake, version, request)

    def load(self, version: Version, model: str) -> FlowForecaster:
        return FlowForecaster(Models.load(version.folder), model)


PIPELINE = FlowPipeline()
