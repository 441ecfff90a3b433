"""The route task as the rest of trafficlib sees it. Each verb imports only what it needs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from trafficlib.route.city import MODELS, City, open_habits, open_model
from trafficlib.route.forecaster import RouteForecaster
from trafficlib.task import EvaluateRequest, Evaluation, Pipeline, Trained, TrainRequest

if TYPE_CHECKING:
    from trafficlib.runtime.run import Run
    from trafficlib.store.lake import Lake
    from trafficlib.store.versions import Version


class RoutePipeline(Pipeline):
    models = tuple(MODELS)

    def train(self, run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
        from trafficlib.route.training.train import train

        return train(run, lake, request, folder)

    def evaluate(
        self, run: Run, lake: Lake, version: Version, request: EvaluateRequest
    ) -> Evaluation:
        from trafficlib.route.training.evaluate import evaluate

        return evaluate(run, lake, version, request)

    def load(self, version: Version, model: str) -> RouteForecaster:
        city = City.open(version.folder)
        habits = open_habits(version.folder, city.roads)
        return RouteForecaster(city, open_model(version.folder, model, habits))


PIPELINE = RoutePipeline()
