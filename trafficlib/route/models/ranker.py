"""The strongest model: two small networks rank the turns, and the links that a taxi may be on.

Each adds a correction to a plain score, which is its first feature: the back-off chain's for turns,
and the matcher's for links. They know nothing by name, only what the counts and the map say.
"""

from functools import cached_property

import numpy as np

from trafficlib.arrays import shares, softmax
from trafficlib.layers import feed_forward
from trafficlib.route.matching.matcher import BREAK
from trafficlib.route.models.chains import SMOOTHING, back_off, tally
from trafficlib.route.models.districts import Destinations
from trafficlib.route.models.habits import ORDER, context_keys, run_keys, spot_keys
from trafficlib.route.models.model import Model
from trafficlib.route.models.paths import HISTORY, Choices, Paths, Whereabouts

LAYERS = 3
LANDMARKS = (3, 8)  # how many links back lie the points that a path's heading is judged from
PAST_TURNS = 3


class Ranker(Model):
    @cached_property
    def destinations(self) -> Destinations:
        return Destinations(*(self.parameters[name] for name in Destinations._fields))

    def turn_weights(self, paths: Paths, choices: Choices) -> np.ndarray:
        return softmax(choices.path, self._score("turn", self.turn_features(paths, choices)))

    def weigh(self, whereabouts: Whereabouts) -> np.ndarray:
        return softmax(whereabouts.paths.trip, self._score("link", self.link_features(whereabouts)))

    def _score(self, network: str, features: np.ndarray) -> np.ndarray:
        layers = (
            (self.parameters[f"{network}_weight_{at}"], self.parameters[f"{network}_bias_{at}"])
            for at in range(LAYERS)
        )
        return features[:, 0] + feed_forward(layers, features)[:, 0]

    def turn_features(self, paths: Paths, choices: Choices) -> np.ndarray:
        hour = paths.context.hour[paths.trip[choices.path]] * (2 * np.pi / 24)
        return _columns(
            *self._habit_features(paths, choices),
            *self._heading_features(paths, choices),
            self._turn_traits[choices.turn],
            self.destinations.pull(paths, choices),
            np.sin(hour),
            np.cos(hour),
        )

    def _habit_features(self, paths: Paths, choices: Choices) -> list[np.ndarray]:
        """What others did after the same links, and this taxi, at this hour, from this origin."""
        traits = context_keys(paths.links[:, -1], paths.trip, paths.context)
        keys = np.hstack([run_keys(paths.links), traits])
        taken, offered = tally(self.habits.counts, self.roads, keys, choices)
        prior = self.habits.turn_prior[choices.turn]
        chain = back_off(prior, taken[:, :ORDER], offered[:, :ORDER], SMOOTHING)
        lift = (taken[:, ORDER:] / chain[:, :1] + 3) / (offered[:, ORDER:] + 3)
        return [np.log(chain[:, ::-1]), np.log(lift), np.log1p(offered)]

    def _heading_features(self, paths: Paths, choices: Choices) -> list[np.ndarray]:
        """Fares rarely double back: does the link lead away from the origin and recent points?"""
        roads, history = self.roads, paths.links[:, -HISTORY:]
        origin = paths.context.origin_xy[paths.trip, None]
        marks = history[:, [-back for back in LANDMARKS]]
        points = np.where(
            marks[..., None] != BREAK, roads.vertex_xy[roads.link_tail[marks]], origin
        )
        away = roads.vertex_xy[roads.link_head[history[:, -1:]]] - np.hstack([origin, points])
        distance_m = np.hypot(away[..., 0], away[..., 1]) + 1
        away = (away / distance_m[..., None])[choices.path]
        east, north = self._link_direction[choices.link].T[..., None]
        passed = np.where(history != BREAK, roads.link_tail[history], -1)
        driven_m = np.where(history != BREAK, roads.link_length_m[history], 0)
        recent_m = driven_m[:, -LANDMARKS[-1] :].sum(axis=1)
        return [
            away[..., 0] * east + away[..., 1] * north,
            away[..., 0] * north - away[..., 1] * east,
            np.log(distance_m)[choices.path],
            np.minimum(distance_m[:, -1] / (recent_m + 1), 1)[choices.path],
            (passed[choices.path] == roads.link_head[choices.link, None]).any(axis=1),
        ]

    @cached_property
    def _link_direction(self) -> np.ndarray:
        span = (
            self.roads.vertex_xy[self.roads.link_head] - self.roads.vertex_xy[self.roads.link_tail]
        )
        return span / (np.hypot(*span.T)[:, None] + 1e-6)

    @cached_property
    def _link_traits(self) -> np.ndarray:
        roads = self.roads
        return _columns(
            np.log1p(self.habits.link_passes),
            np.log1p(roads.link_length_m),
            roads.link_class,
            roads.link_ends_in_junction,
        )

    @cached_property
    def _turn_traits(self) -> np.ndarray:
        roads = self.roads
        name = roads.road_name[roads.link_road]
        return _columns(
            np.log(self.habits.turn_prior),
            np.cos(roads.turn_angle),
            np.sin(roads.turn_angle),
            roads.turn_is_back,
            (name[roads.turn_from] == name[roads.turn_to]) & (name[roads.turn_to] >= 0),
            roads.link_class[roads.turn_from],
            self._link_traits[roads.turn_to],
        )

    def link_features(self, where: Whereabouts) -> np.ndarray:
        paths, link = where.paths, where.paths.links[:, -1]
        left_m = np.maximum(self.roads.link_length_m[link] - where.offset_m, 0)
        seen = self.habits.counts[spot_keys(link, where.offset_m, where.xy)]
        past_turns = self.past_turns(paths, PAST_TURNS)
        is_new = np.arange(PAST_TURNS) < where.new_links[:, None]
        from_origin = where.xy - paths.context.origin_xy[paths.trip]
        return _columns(
            -np.minimum(where.cost, 12),
            where.gap_m,
            np.log1p(np.column_stack([where.gap_m, where.offset_m, left_m, where.new_links])),
            np.log1p(np.column_stack([where.moved_s, where.stood_s])),
            np.log1p(seen),
            np.log(np.column_stack([shares(paths.trip, column + 0.3) for column in seen.T])),
            np.log(shares(paths.trip, self.habits.link_passes[link] + 0.5)),
            self._link_traits[link],
            past_turns,
            past_turns * is_new,
            *self._alignment(link, where.moved_xy),
            *self._alignment(link, from_origin),
        )

    def _alignment(self, link: np.ndarray, vector: np.ndarray) -> list[np.ndarray]:
        length_m = np.hypot(*vector.T) + 1
        return [(self._link_direction[link] * vector).sum(axis=1) / length_m, np.log(length_m)]


def _columns(*parts: np.ndarray) -> np.ndarray:
    blocks = [part[:, None] if part.ndim == 1 else part for part in parts]
    return np.concatenate(blocks, axis=1, dtype=np.float32)
