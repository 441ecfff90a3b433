"""Road profiles: the acceleration that other vehicles showed at each spot of a known road.

That holds ramps, slopes and stop lines, and in tracks taken from video also the camera's own
distortion, which makes every vehicle seem to surge at the same spots.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trafficlib.accel.frames import FRAME_S
from trafficlib.accel.inputs.tracks import Tracks
from trafficlib.accel.inputs.windows import Input, Windows
from trafficlib.accel.split import lot

# When the profile is read, at the place where the vehicle would then be at its present speed.
LOOK_S = np.r_[-6:21, 22:51:2] * FRAME_S
CELL_M = np.array([1.0, 0.5])  # across and along
BLUR_M = np.array([3.0, 0.7])
MAX_CELLS = np.array([64, 8192])
MAX_PROFILES = 16
FEWEST_VEHICLES = 20
SHRINKAGE = 0.5  # pulls cells that few vehicles crossed towards zero
GROUPS = 8


@dataclass(frozen=True)
class Profile:
    """One direction of one road."""

    road: int
    heading: int
    corner_m: np.ndarray
    cell_m: np.ndarray
    pull: np.ndarray  # (across, along): the acceleration at 10 m/s; zero around the edge
    support: np.ndarray  # how much data is behind each cell

    def cells(self, across_m: np.ndarray, along_m: np.ndarray) -> tuple[np.ndarray, ...]:
        axes = zip((across_m, along_m), self.corner_m, self.cell_m, self.pull.shape, strict=True)
        return tuple(
            np.nan_to_num((metres - corner) / cell).clip(0, size - 1).astype(np.intp)
            for metres, corner, cell, size in axes
        )


def fit_profiles(tracks: Tracks, rows: np.ndarray) -> list[Profile]:
    """Profiles of the busiest roads, from the marked rows."""
    rows = rows & tracks["measured"] & np.isfinite(tracks["along_m"])
    last_rows = np.roll(tracks.vehicle_starts, -1) & rows
    ways = np.stack([tracks["road"][last_rows], tracks["heading"][last_rows]], axis=1)
    ways, vehicles = np.unique(ways, axis=0, return_counts=True)
    busiest = np.argsort(-vehicles, kind="stable")[:MAX_PROFILES]
    return [
        _fit(tracks, rows & (tracks["road"] == road) & (tracks["heading"] == way), road, way)
        for road, way in ways[busiest[vehicles[busiest] >= FEWEST_VEHICLES]].tolist()
    ]


def read_profiles(profiles: list[Profile], windows: Windows) -> np.ndarray:
    """The acceleration expected at each of `LOOK_S`, then its support; zeros on unknown roads."""
    expected = np.zeros((len(windows), len(LOOK_S) + 1), np.float32)
    placed = np.isfinite(windows.now("along_m")) & ~windows.hides(Input.POSITION | Input.ROAD)
    for profile in profiles:
        way = (windows.now("road") == profile.road) & (windows.now("heading") == profile.heading)
        here = windows[placed & way]
        across_m = np.nan_to_num(here.now("across_m"))[:, None]
        speed_mps = here.now("speed_mps")[:, None]
        along_m = here.now("along_m")[:, None] + profile.heading * speed_mps * LOOK_S
        cells = profile.cells(across_m, along_m)
        support = np.log1p(profile.support[cells].mean(1))
        expected[placed & way] = np.column_stack([profile.pull[cells] * _gain(speed_mps), support])
    return expected


def read_held_out(windows: Windows, rows: np.ndarray) -> np.ndarray:
    """`read_profiles` for training windows, each from profiles fitted without its own vehicle.

    Otherwise a window would find its own future in the profile, and the networks would trust it.
    """
    tracks = windows.tracks
    group = (lot(tracks["recording"], tracks["vehicle_id"], draw=2) * GROUPS).astype(int)
    expected = np.zeros((len(windows), len(LOOK_S) + 1), np.float32)
    for held_out in range(GROUPS):
        own = group[windows.ends] == held_out
        profiles = fit_profiles(tracks, rows & (group != held_out))
        expected[own] = read_profiles(profiles, windows[own])
    return expected


def _gain(speed_mps: np.ndarray) -> np.ndarray:
    """A spot's effect grows with speed: linearly for a driver, with its square for a camera."""
    return (speed_mps / 10) ** 1.5


def _fit(tracks: Tracks, rows: np.ndarray, road: int, heading: int) -> Profile:
    from scipy.ndimage import gaussian_filter  # slow to import, and forecasts do not need it

    place_m = np.stack([np.nan_to_num(tracks["across_m"][rows]), tracks["along_m"][rows]])
    low, high = np.quantile(place_m, [0.0005, 0.9995], axis=1)
    cell_m = np.maximum(CELL_M, (high - low) / MAX_CELLS)
    shape = ((high - low) / cell_m).astype(int) + 5
    sums, support = np.zeros((2, *shape))
    grid = Profile(road, heading, low - 2 * cell_m, cell_m, sums, support)
    cells, gain = grid.cells(*place_m), _gain(tracks["speed_mps"][rows].astype(float))
    np.add.at(sums, cells, gain * tracks["accel_mps2"][rows])
    np.add.at(support, cells, gain**2)
    sums, support = (
        np.pad(gaussian_filter(values[1:-1, 1:-1], BLUR_M / cell_m), 1).astype(np.float32)
        for values in (sums, support)
    )
    return Profile(road, heading, grid.corner_m, cell_m, sums / (support + SHRINKAGE), support)
