"""The task's candidates, and how a stored one is loaded."""

from trafficlib.route.city import MODELS, City, open_habits, open_model
from trafficlib.route.forecaster import RouteForecaster
from trafficlib.store.versions import Version
from trafficlib.task import Pipeline


class RoutePipeline(Pipeline):
    models = tuple(MODELS)

    def load(self, version: Version, model: str) -> RouteForecaster:
        city = City.open(version.folder)
        habits = open_habits(version.folder, city.roads)
        return RouteForecaster(city, open_model(version.folder, model, habits))


PIPELINE = RoutePipeline()
