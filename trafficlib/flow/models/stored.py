"""The candidates of one version: how they are stored, and how each forecasts."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from trafficlib.flow.inputs.features import Inputs
from trafficlib.flow.inputs.scene import Reach
from trafficlib.flow.models import mlp, recurrent
from trafficlib.flow.models.intervals import Calibration
from trafficlib.flow.models.tabular import Dense, table_of
from trafficlib.flow.schema import HORIZONS, HOUR

DNN, MLP, BLEND = "dnn", "mlp", "blend"
IN_H2O = ("ridge", "lasso", "elastic_net", DNN)
CANDIDATES = (*IN_H2O, *recurrent.RECURRENT, MLP, BLEND)
LAST_VALUE, WEEKLY_PROFILE = BASELINES = ("last value", "weekly profile")
METRIC = "MAE (vehicles per 5 minutes)"

PLAN, WEIGHTS, MOJO = "flow.json", "weights.npz", "dnn.mojo.zip"


def member_name(group: int | None, member: int) -> str:
    """Stations that are new since training use the first group's networks."""
    return f"{MLP}/{group or 0}/{member}"


class Chosen(BaseModel):
    """The outcome of the searches, which a nightly run reuses."""

    lambdas: dict[str, float] = {}
    network: dict[str, Any] | None = None

    def lambdas_for(self, kind: str, all_lambdas: list[float]) -> list[float]:
        return [self.lambdas[kind]] if kind in self.lambdas else all_lambdas


class Plan(BaseModel):
    """All of a version that is not an array."""

    reach: Reach
    groups: list[list[str]]
    validate_from: datetime
    fitted_in_full: datetime | None = None  # after a top-up: `validate_from` of the last full fit
    members: int = 0
    dense: dict[str, tuple[list[str], str]] = {}  # each H2O model's inputs and activation
    blend: dict[str, float] = {}
    chosen: Chosen = Chosen()

    def history_read(self, name: str) -> str:
        days = self.reach.history_days
        if name == LAST_VALUE:
            return "5 minutes"
        if name in recurrent.RECURRENT or not days:
            return "1 hour"
        return f"{days} days" if days > 1 else "1 day"


@dataclass(frozen=True)
class Group:
    number: int | None  # None for stations that are new since training
    stations: list[str]


@dataclass(frozen=True)
class Models:
    plan: Plan
    # By owner, such as "gru", "mlp/0/1" (group and member) or "intervals/dnn", and then by name.
    arrays: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Models":
        arrays: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        with np.load(folder / WEIGHTS) as stored:
            for key in stored:
                owner, _, name = key.rpartition("/")
                arrays[owner][name] = stored[key]
        return cls(Plan.model_validate_json((folder / PLAN).read_bytes()), dict(arrays))

    def save(self, folder: Path) -> None:
        (folder / PLAN).write_text(self.plan.model_dump_json(indent=1), encoding="utf-8")
        flat: dict[str, Any] = {
            f"{owner}/{name}": values
            for owner, arrays in self.arrays.items()
            for name, values in arrays.items()
        }
        np.savez(folder / WEIGHTS, **flat)

    def groups_of(self, stations: Collection[str], size: int = 200) -> list[Group]:
        """The trained groups that hold any of these stations, then groups of the new ones."""
        wanted = set(stations)
        known = [Group(*each) for each in enumerate(self.plan.groups) if wanted & set(each[1])]
        new = sorted(wanted.difference(*self.plan.groups))
        return known + [Group(None, new[at : at + size]) for at in range(0, len(new), size)]

    def neighbours(self, group: Group) -> np.ndarray | None:
        return None if group.number is None else self.arrays["neighbours"][str(group.number)]

    def calibration(self, name: str) -> Calibration:
        return Calibration(**self.arrays[f"intervals/{name}"])

    def forecasts(
        self, names: Sequence[str], inputs: Inputs, group: Group
    ) -> dict[str, np.ndarray]:
        """Each as (horizon, moment, station): never negative, and NaN with nothing to go on."""
        needed = dict.fromkeys([*names, *(self.plan.blend if BLEND in names else ())])
        table = table_of(inputs) if needed.keys() & self.plan.dense else None
        made = {}
        for name in filter(lambda name: name != BLEND, needed):
            if table and name in self.plan.dense:
                made[name] = Dense(*self.plan.dense[name], self.arrays[name]).forecast(table)
            else:
                made[name] = self._forecast(name, inputs, group)
            if name not in BASELINES:  # with no reading for an hour, a model has nothing to add
                made[name] = np.where(inputs.age < HOUR, np.maximum(made[name], 0), inputs.profile)
        if BLEND in names:
            blended = sum(share * made[name] for name, share in self.plan.blend.items())
            made[BLEND] = np.where(inputs.age < HOUR, blended, inputs.profile)
        return {name: made[name] for name in names}

    def _forecast(self, name: str, inputs: Inputs, group: Group) -> np.ndarray:
        if name == LAST_VALUE:
            return np.broadcast_to(inputs.last_value, (HORIZONS, *inputs.level.shape))
        if name == WEEKLY_PROFILE:
            return inputs.profile
        if name == MLP:
            owners = (member_name(group.number, member) for member in range(self.plan.members))
            members = [self.arrays[owner] for owner in owners]
            return mlp.forecast(members, inputs, known=group.number is not None)
        return recurrent.forecast(self.arrays[name], inputs)
