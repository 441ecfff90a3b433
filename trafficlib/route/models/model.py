"""What every route model does: say how likely each turn is, and each place a taxi may be at."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from trafficlib.arrays import shares, softmax
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.models.habits import Habits
from trafficlib.route.models.paths import Choices, Paths, Whereabouts

TURNING_BACK = 0.01


class Model(ABC):
    """`parameters` are numbers and arrays, and all that is stored of a model beside the counts."""

    def __init__(self, habits: Habits, parameters: Mapping[str, Any]) -> None:
        self.habits, self.roads, self.parameters = habits, habits.roads, dict(parameters)

    @abstractmethod
    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        """Positive, and in proportion to the chances among each path's choices."""

    def prepare(self, paths: Paths) -> Paths:
        """Study paths once, before they grow."""
        return paths

    def turn_chances(self, paths: Paths, choices: Choices) -> np.ndarray:
        return shares(choices.path, self.turn_weights(paths, choices))

    def onward(self, choices: Choices) -> np.ndarray:
        """For models with no sense of direction: a factor that keeps a taxi from turning back."""
        turning_back = self.parameters.get("turning_back", TURNING_BACK)
        return np.where(self.roads.turn_is_back[choices.turn], turning_back, 1)

    def weigh(self, whereabouts: Whereabouts) -> np.ndarray:
        """The chance of each row: the matcher's, shifted by how usual the row's last turn is."""
        score = -whereabouts.cost
        if trust := self.parameters.get("trust", 0):
            score = score + trust * self.past_turns(whereabouts.paths, 1)[:, 0]
        return softmax(whereabouts.paths.trip, score)

    def past_turns(self, paths: Paths, count: int) -> np.ndarray:
        """The log chance of each path's last turns, newest first; zero before its start."""
        row, back = np.nonzero(paths.links[:, -2 : -2 - count : -1] != BREAK)
        columns = np.arange(paths.links.shape[1]) - 1 - back[:, None]
        links = np.where(columns >= 0, paths.links[row[:, None], columns], BREAK)
        earlier = self.prepare(Paths.starting(paths.context, paths.trip[row], links))
        choices = earlier.choices(self.roads)
        taken = choices.link == paths.links[row, -1 - back][choices.path]
        chances = np.ones((len(paths), count))
        chances[row, back] = self.turn_chances(earlier, choices)[taken]
        return np.log(chances + 1e-4)
