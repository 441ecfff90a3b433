"""Clean rows as arrays, one unbroken track after another."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.accel.inputs.neighbours import join_neighbours
from trafficlib.arrays import changes, latest, rows_left, rows_since

KEY = ("recording", "vehicle_id", "frame")
NUMBERS = {
    "speed_mps": np.float32,
    "accel_mps2": np.float32,
    "spacing_m": np.float32,
    "along_m": np.float64,
    "across_m": np.float64,
    "lane": np.float32,
    "leader_id": np.float64,
}
COLUMNS = ("site", *KEY, *NUMBERS, "interpolated")  # the clean columns that it reads


@dataclass(frozen=True)
class Tracks:
    """Arrays of equal length, by name. Missing numbers are NaN.

    Beside the clean columns and the neighbours' channels there are `age` and `left` (frames of
    the track before and after the row), `measured`, `road` and `heading`.
    """

    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, clean: pa.Table, keep: np.ndarray | None = None) -> Tracks:
        """From sorted clean rows. `keep` marks whole vehicles; the rest serve as neighbours."""
        columns = {name: clean[name].to_numpy() for name in KEY}
        columns |= {name: clean[name].to_numpy().astype(kind) for name, kind in NUMBERS.items()}
        rows = np.arange(len(clean))
        starts = changes(columns["recording"], columns["vehicle_id"], columns["frame"] - rows)
        columns["age"] = rows_since(starts).astype(np.int32)
        columns["left"] = rows_left(starts).astype(np.int32)
        columns["measured"] = ~clean["interpolated"].to_numpy()
        columns["road"] = _roads(clean["site"], columns["recording"])
        columns["heading"] = _headings(columns["along_m"], columns["age"])
        kept = rows if keep is None else rows[keep]
        neighbours = join_neighbours(columns, kept)
        del columns["lane"], columns["leader_id"]
        return cls({name: values[kept] for name, values in columns.items()} | neighbours)

    @classmethod
    def concat(cls, parts: Sequence[Tracks]) -> Tracks:
        names = parts[0].columns
        return cls({name: np.concatenate([part[name] for part in parts]) for name in names})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["frame"])

    @property
    def vehicle_starts(self) -> np.ndarray:
        return changes(self["recording"], self["vehicle_id"])


def _roads(sites: pa.ChunkedArray, recording: np.ndarray) -> np.ndarray:
    """A number for each row's site. A recording with no site is a road of its own."""
    names = pc.unique(sites).drop_null()
    numbers = [-1 - zlib.crc32(name.casefold().encode()) for name in names.to_pylist()]
    site = pc.index_in(sites, names).fill_null(len(names)).to_numpy()
    return np.where(site < len(names), np.array([*numbers, 0])[site], recording)


def _headings(along_m: np.ndarray, age: np.ndarray) -> np.ndarray:
    """-1 where the vehicle last moved against the road's axis, and otherwise 1."""
    moved_m = along_m - along_m[np.arange(len(age)) - np.minimum(age, 10)]
    last_move = latest((np.abs(moved_m) > 1) | (age == 0))
    return np.where(moved_m[last_move] < 0, -1, 1).astype(np.int8)
