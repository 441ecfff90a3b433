"""A model as two files: its structure in JSON, and its arrays in an npz."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from trafficlib.accel.inputs.encoder import Encoder, Scaler
from trafficlib.accel.inputs.mixture import Mixture
from trafficlib.accel.inputs.roads import Profile
from trafficlib.accel.models.idm import Driver
from trafficlib.accel.models.model import Candidate, Model
from trafficlib.accel.models.network import Network
from trafficlib.accel.settings import AccelSettings


def save_model(model: Model, folder: Path) -> None:
    arrays: list[np.ndarray] = []

    def refer(value: np.ndarray | AccelSettings) -> dict[str, Any]:
        if isinstance(value, AccelSettings):
            return value.model_dump()
        arrays.append(value)
        return {"array": f"arr_{len(arrays) - 1}"}

    (folder / "model.json").write_text(json.dumps(asdict(model), default=refer), encoding="utf-8")
    np.savez(folder / "arrays.npz", *arrays, allow_pickle=False)


def load_model(folder: Path) -> Model:
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        stored = json.loads(
            (folder / "model.json").read_text(encoding="utf-8"),
            object_hook=lambda value: arrays[value["array"]] if list(value) == ["array"] else value,
        )
    encoder = stored["encoder"]
    return Model(
        settings=AccelSettings(**stored["settings"]),
        encoder=Encoder(
            mixture=Mixture(**encoder["mixture"]),
            profiles=[Profile(**profile) for profile in encoder["profiles"]],
            context_scaler=Scaler(**encoder["context_scaler"]),
            frame_scaler=Scaler(**encoder["frame_scaler"]),
        ),
        encoder_rows=stored["encoder_rows"],
        networks={name: Network(**fields) for name, fields in stored["networks"].items()},
        candidates={name: Candidate(**fields) for name, fields in stored["candidates"].items()},
        driver=Driver(*stored["driver"]),
    )
