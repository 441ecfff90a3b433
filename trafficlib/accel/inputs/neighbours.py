"""Joins each row to the vehicles around it in the same frame.

NumPy orders complex numbers by real part and then by imaginary part, so one complex array serves
as a sorted index over two columns.
"""

import numpy as np

from trafficlib.accel.frames import OPEN_ROAD_M

CHANNELS = (
    "leader_gain_mps",  # a gain is how much faster the other vehicle goes
    "leader_accel_mps2",
    "leader_spacing_m",
    "second_gain_mps",  # the leader's leader
    "second_accel_mps2",
    "left_gain_mps",  # the nearest vehicle ahead in that lane
    "left_spacing_m",
    "right_gain_mps",
    "right_spacing_m",
)
LANES = 1024
NOBODY = -1


def join_neighbours(columns: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    """The `CHANNELS` of `rows`; NaN where there is no such vehicle, or the file does not say."""
    joined = {name: np.full(len(rows), np.nan, np.float32) for name in CHANNELS}
    if np.isnan(columns["leader_id"]).all() and np.isnan(columns["lane"]).all():
        return joined
    moment = np.unique(columns["recording"] + 1j * columns["frame"], return_inverse=True)[1]

    def of(others: np.ndarray, name: str) -> np.ndarray:
        return np.where(others == NOBODY, np.nan, columns[name][others])

    speed_mps = columns["speed_mps"][rows]
    leader, second = _leaders(columns, moment, rows)
    for name, others in ("leader", leader), ("second", second):
        joined[f"{name}_gain_mps"][:] = of(others, "speed_mps") - speed_mps
        joined[f"{name}_accel_mps2"][:] = of(others, "accel_mps2")
    joined["leader_spacing_m"][:] = of(leader, "spacing_m")
    for name, others in zip(("left", "right"), _beside(columns, moment, rows), strict=True):
        spacing_m = np.abs(of(others, "along_m") - columns["along_m"][rows])
        near = spacing_m < OPEN_ROAD_M
        joined[f"{name}_spacing_m"][near] = spacing_m[near]
        joined[f"{name}_gain_mps"][near] = (of(others, "speed_mps") - speed_mps)[near]
    return joined


def _leaders(
    columns: dict[str, np.ndarray], moment: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    index = _Index(moment + 1j * columns["vehicle_id"], columns["measured"])

    def leader_of(followers: np.ndarray) -> np.ndarray:
        leader_id = columns["leader_id"][followers]
        found = index.at_or_after(moment[followers] + 1j * np.nan_to_num(leader_id))
        exact = (columns["vehicle_id"][found] == leader_id) & (leader_id != 0)
        return np.where(exact & (followers != NOBODY), found, NOBODY)

    leader = leader_of(rows)
    return leader, leader_of(leader)


def _beside(
    columns: dict[str, np.ndarray], moment: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    heading = columns["heading"]
    placed = np.isfinite(columns["lane"] + columns["along_m"])
    lane = (2 * moment + (heading > 0)) * LANES + np.nan_to_num(columns["lane"]) % LANES
    place = lane + 1j * heading * np.nan_to_num(columns["along_m"])
    index = _Index(place, placed & columns["measured"])
    return [
        np.where(placed[rows], index.at_or_after(place[rows] + side), NOBODY) for side in (-1, 1)
    ]


class _Index:
    """Finds rows by a complex key. Filled frames stay out, since they know of later ones."""

    def __init__(self, keys: np.ndarray, usable: np.ndarray) -> None:
        rows = np.flatnonzero(usable)
        rows = rows[np.argsort(keys[rows])]
        self.keys = np.append(keys[rows], np.inf)
        self.rows = np.append(rows, NOBODY)

    def at_or_after(self, keys: np.ndarray) -> np.ndarray:
        """The first row with the same real part and an imaginary part that is no smaller."""
        found = np.searchsorted(self.keys, keys)
        return np.where(self.keys[found].real == keys.real, self.rows[found], NOBODY)
