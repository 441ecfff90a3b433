"""Synthetic NGSIM tracks: a three-lane freeway with waves of stop-and-go traffic."""

from pathlib import Path

import numpy as np
import pandas as pd

from trafficlib.sample.files import Sample
from trafficlib.units import METRES_PER_FOOT

FRAME_S = 0.1
LANES = 3
LANE_WIDTH_M = 3.7
ROAD_M = 600
FIRST_RECORDING_MS = 1_717_425_000_000  # 2024-06-03 07:30 in Los Angeles
HEADERLESS = (
    *("Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y"),
    *("Global_X", "Global_Y", "v_length", "v_Width", "v_Class", "v_Vel", "v_Acc", "Lane_ID"),
    *("Preceding", "Following", "Space_Headway", "Time_Headway"),
)


def write(folder: Path, seed: int) -> Sample:
    """Two recordings to learn from, in two of NGSIM's layouts, and the start of a third."""
    folder.mkdir(parents=True, exist_ok=True)
    portal, headerless, recent = (
        folder / name for name in ("portal.csv", "trajectories.txt", "recent.csv")
    )
    first, second, third = (
        recording(FIRST_RECORDING_MS + number * 900_000, per_lane, seed)
        for number, per_lane in enumerate((30, 15, 4))
    )
    first.to_csv(portal, index=False)
    second.to_csv(headerless, sep=" ", columns=list(HEADERLESS), header=False, index=False)
    third[third.groupby("Vehicle_ID").cumcount() < 150].to_csv(recent, index=False)
    settings = ["accel.mlp.max_steps=800", "accel.recurrent.max_steps=200", "accel.max_clusters=4"]
    return Sample([portal, headerless], [recent], settings=settings)


def recording(start_ms: int, per_lane: int, seed: int) -> pd.DataFrame:
    """One recording under the portal's column names, in feet."""
    random = np.random.default_rng([seed, start_ms])
    along_m, speed_mps, accel_mps2 = _drive(per_lane, random)
    frame, lane, place = np.nonzero((along_m >= 0) & (along_m < ROAD_M))
    here, ahead = (frame, lane, place), (frame, lane, place - 1)
    vehicle_id = 1 + place * LANES + lane
    led = (place > 0) & (along_m[ahead] < ROAD_M)
    spacing_m = np.where(led, along_m[ahead] - along_m[here], 0)
    x_ft, y_ft = (lane + 0.5) * LANE_WIDTH_M / METRES_PER_FOOT, along_m[here] / METRES_PER_FOOT
    columns = {
        "Vehicle_ID": vehicle_id,
        "Frame_ID": frame + 1,
        "Total_Frames": np.bincount(vehicle_id)[vehicle_id],
        "Global_Time": start_ms + 100 * (frame + 1),
        "Local_X": x_ft.round(3),
        "Local_Y": y_ft.round(3),
        "Global_X": (6_400_000 + x_ft).round(3),
        "Global_Y": (1_800_000 + y_ft).round(3),
        "v_length": 15.0,
        "v_Width": 6.0,
        "v_Class": 2,
        "v_Vel": (speed_mps[here] / METRES_PER_FOOT).round(2),
        "v_Acc": (accel_mps2[here] / METRES_PER_FOOT).round(2),
        "Lane_ID": lane + 1,
        "Preceding": np.where(led, vehicle_id - LANES, 0),
        "Following": np.where(place < per_lane - 1, vehicle_id + LANES, 0),
        "Space_Headway": (spacing_m / METRES_PER_FOOT).round(2),
        "Time_Headway": (spacing_m / speed_mps[here].clip(1e-9)).clip(max=9999.99).round(2),
        "Location": "synthetic-freeway",
    }
    return pd.DataFrame(columns).sort_values(["Vehicle_ID", "Frame_ID"], ignore_index=True)


def _drive(per_lane: int, random: np.random.Generator) -> np.ndarray:
    """Position, speed and acceleration, each (frames, lanes, vehicles).

    Drivers seek the speed that suits their spacing, with a wandering foot. The first in each lane
    speeds up and slows down, and the waves travel back.
    """
    shape = LANES, per_lane
    headway_s = random.uniform(1.0, 1.8, shape)
    along_m = -(8 + 12 * headway_s).cumsum(1)
    speed_mps, wander_mps2 = np.full(shape, 12.0), np.zeros(shape)
    period_s, phase = random.uniform(35, 60, LANES), random.uniform(0, 2 * np.pi, LANES)
    frames: list[tuple[np.ndarray, ...]] = []
    while along_m.min() < ROAD_M:
        wanted_mps = ((np.roll(along_m, 1, axis=1) - along_m - 7) / headway_s).clip(0, 28)
        wanted_mps[:, 0] = 11 + 11 * np.sin(2 * np.pi * len(frames) * FRAME_S / period_s + phase)
        gain_mps = -np.diff(speed_mps, axis=1, prepend=speed_mps[:, :1])
        wander_mps2 = 0.85 * wander_mps2 + random.normal(0, 0.2, shape)
        accel_mps2 = (0.5 * (wanted_mps - speed_mps) + 0.6 * gain_mps + wander_mps2).clip(-5, 3)
        accel_mps2 = np.maximum(accel_mps2, -speed_mps / FRAME_S)
        frames.append((along_m, speed_mps, accel_mps2))
        speed_mps = (speed_mps + accel_mps2 * FRAME_S).clip(0)
        along_m = along_m + speed_mps * FRAME_S
    return np.stack(frames, axis=1)
