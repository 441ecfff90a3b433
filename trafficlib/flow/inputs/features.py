"""The inputs of every model at some moments of a scene.

Arrays end in (moment, station). Flows are given relative to the station's level of the last 20
minutes and in units of its chance variation, so one model suits ramps, freeways and new stations.
An input of zero means that nothing is known.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trafficlib.flow.inputs.history import DETAILS
from trafficlib.flow.inputs.record import noise_scale
from trafficlib.flow.inputs.references import REFERENCES, WEEKLY
from trafficlib.flow.inputs.scene import Scene
from trafficlib.flow.schema import HORIZONS, HOUR, STEP_MIN

NEIGHBOURHOODS = ("alike", "twin", "leading", "linked", "all")
FREE_FLOW_MPS = 29
USUAL_OCCUPANCY = 0.06
USUAL_LANE_FLOW_VEH = 70

Named = dict[str, np.ndarray]


@dataclass(frozen=True)
class Inputs:
    level: np.ndarray  # vehicles, as are the next four
    scale: np.ndarray
    last_value: np.ndarray
    references: np.ndarray  # (reference, horizon, ...); the level where there is none
    miss: np.ndarray  # (reference, ...): each one's mean absolute error over the last hour
    age: np.ndarray  # steps since the last trusted reading
    found: np.ndarray  # (reference, ...): whether it exists for the next interval
    has_profile: np.ndarray
    recent: np.ndarray  # (step, ...): the last hour, oldest first
    surplus: np.ndarray  # (reference, step, ...): the last hour less each reference
    clock: np.ndarray  # (input, moment)
    own: Named  # how the references have been doing
    nearby: Named  # how the neighbours have
    details: Named  # speed, occupancy and lanes

    @cached_property
    def relative(self) -> np.ndarray:
        """The references, scaled as the other inputs are."""
        return (self.references - self.level) / self.scale

    @property
    def profile(self) -> np.ndarray:
        """The weekly profile, or without one the last value."""
        return np.where(self.has_profile, self.references[WEEKLY], self.last_value)


def inputs_at(scene: Scene, moments: np.ndarray, neighbours: np.ndarray | None) -> Inputs:
    """`neighbours` is (neighbourhood, station, station): the weight of each other station."""
    now = moments - scene.first_step
    past = now + np.arange(1 - HOUR, 1)[:, None]
    ahead = scene.references[:, now + np.arange(1, HORIZONS + 1)[:, None]]
    recent = np.nan_to_num(scene.filled[past])
    level = recent[-4:].mean(axis=0)
    scale = noise_scale(level)
    errors = scene.flow[past] - scene.references[:, past]
    known = ~np.isnan(errors)
    errors = np.where(known, errors, 0)
    # A reference is taken to miss by chance alone until there is something to check it against.
    misses = np.where(known, np.abs(errors), scale / 3)
    surplus, miss = errors / scale, misses.mean(axis=1)
    found = scene.found[:, now + 1]
    record = {name: values[now].astype(np.float32) for name, values in scene.record.items()}
    return Inputs(
        level=level,
        scale=scale,
        last_value=scene.last_value[now],
        references=np.where(np.isnan(ahead), level, ahead),
        miss=miss,
        age=scene.age[now],
        found=found,
        has_profile=~np.isnan(ahead[WEEKLY]).any(axis=0),
        recent=(recent - level) / scale,
        surplus=surplus,
        clock=scene.readings.clock.inputs(now + scene.offset),
        own={
            "level": np.log(level + 10) - 5,
            "roughness": _log(np.abs(np.diff(recent, axis=0)).mean(0)),
        }
        | _each("surplus_1h", np.arcsinh(surplus.mean(axis=1)))
        | _each("miss_1h", _log(miss))
        | _each("miss_10min", _log(misses[:, -2:].mean(axis=1)))
        | record,
        nearby=_nearby(surplus, record, neighbours),
        details=_details(scene, past, level),
    )


def _mean_known(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN, or zero."""
    count = (~np.isnan(values)).sum(axis=0, dtype=np.float32)
    return np.nansum(values, axis=0) / np.maximum(count, 1)


def _log(vehicles: np.ndarray) -> np.ndarray:
    return np.log(vehicles + 0.3) / 2 - 1


def _each(what: str, values: np.ndarray) -> Named:
    return {f"{name}_{what}": value for name, value in zip(REFERENCES, values, strict=False)}


def _nearby(surplus: np.ndarray, record: Named, neighbours: np.ndarray | None) -> Named:
    steps = np.arcsinh(surplus[:2].mean(axis=0))
    signals = {f"{STEP_MIN * back}min_ago": steps[-1 - back] for back in range(3)} | {
        "15_to_25min_ago": steps[-6:-3].mean(axis=0),
        "30_to_55min_ago": steps[:-6].mean(axis=0),
        "8h": record["typical_surplus_8h"],
    }
    stacked = np.stack(list(signals.values()))
    nearby: Named = {}
    for at, kind in enumerate(NEIGHBOURHOODS):
        mixed = np.zeros_like(stacked) if neighbours is None else 2 * stacked @ neighbours[at].T
        nearby |= {f"{kind}_stations_{name}": mix for name, mix in zip(signals, mixed, strict=True)}
    return nearby


def _details(scene: Scene, past: np.ndarray, level: np.ndarray) -> Named:
    speed, occupancy, observed, lanes, first_lane = (scene.detail(name, past) for name in DETAILS)
    flow = scene.flow[past]
    series = {
        "speed": None if speed is None else (speed - FREE_FLOW_MPS) / 8,
        "occupancy": None if occupancy is None else np.arcsinh(occupancy / USUAL_OCCUPANCY - 1),
        "imputed_share": None if observed is None else 1 - observed,
        "flow_per_lane": None,
        "first_lane_share": None,
    }
    if lanes is not None:
        per_lane = flow / np.maximum(lanes, 1)
        series["flow_per_lane"] = per_lane / USUAL_LANE_FLOW_VEH - 1
        if first_lane is not None:
            series["first_lane_share"] = np.clip((first_lane - per_lane) / (per_lane + 10), -2, 2)
    details: Named = {}
    for name, values in series.items():
        for span, steps in (("10min", 2), ("1h", HOUR)):
            unknown = np.zeros_like(level)
            details[f"{name}_{span}"] = unknown if values is None else _mean_known(values[-steps:])
    return details
