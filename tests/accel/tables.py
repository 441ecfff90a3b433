"""Small tracks that a reader can check by eye, and the shortest way from a file to clean rows."""

import numpy as np
import pandas as pd

from trafficlib.config import load_settings
from trafficlib.files.find import find_sources
from trafficlib.files.read import read_clean
from trafficlib.task import ReadOptions, intake_of

START_MS = 1_500_000_000_000


def ngsim(vehicle_id=1, frames=range(1, 31), start_ms=START_MS, **columns):
    """One car under the portal's names, gaining 2 ft/s each second from 30 ft/s."""
    frames = np.array(frames)
    seconds = frames / 10
    usual = {
        "Vehicle_ID": vehicle_id,
        "Frame_ID": frames,
        "Total_Frames": len(frames),
        "Global_Time": start_ms + 100 * frames,
        "Local_X": 6.0,
        "Local_Y": (30 * seconds + seconds**2).round(3),
        "Global_X": 6_451_137.5,
        "Global_Y": 1_873_344.5,
        "v_length": 14.5,
        "v_Width": 6.0,
        "v_Class": 2,
        "v_Vel": (30 + 2 * seconds).round(2),
        "v_Acc": 2.0,
        "Lane_ID": 2,
        "Preceding": 7,
        "Following": 0,
        "Space_Headway": 50.0,
        "Time_Headway": 1.5,
    }
    return pd.DataFrame(usual | columns)


def own(vehicle_id=1, frames=range(30), **columns):
    """One car under our names."""
    usual = {"recording": 1, "vehicle_id": vehicle_id, "frame": np.array(frames)}
    return pd.DataFrame(usual | {"speed_mps": 10.0, "accel_mps2": 0.0} | columns)


def read(*paths, settings=()):
    """The clean rows, the rows set aside, and the account."""
    options = ReadOptions(load_settings(pairs=settings))
    return read_clean(intake_of("accel"), find_sources(paths), options)


def clean(folder, *frames, settings=()):
    """The clean rows of these frames, saved together as one CSV file."""
    path = folder / "tracks.csv"
    pd.concat(frames).to_csv(path, index=False)
    return read(path, settings=settings)[0]
