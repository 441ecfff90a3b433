"""Damage that leaves a file readable but its values wrong. A check of a file says what to do."""

import numpy as np

from trafficlib.accel.frames import FRAME_S
from trafficlib.arrays import changes
from trafficlib.units import METRES_PER_FOOT

ROWS_EXAMINED = 10_000  # of each block
FEWEST_ROWS = 5
NGSIM_HARDEST_FTPS2 = 11.2  # its freeway accelerations are clipped here

Sample = dict[str, np.ndarray]


def mistyped(key: Sample) -> np.ndarray:
    """Rows that land in another recording, while their two neighbours leave just room for them."""
    recording, vehicle_id, frame = key["recording"], key["vehicle_id"], key["frame"]
    room = (recording[2:] == recording[:-2]) & (np.abs(frame[2:] - frame[:-2]) == 2)
    room &= (vehicle_id[2:] == vehicle_id[:-2]) & (vehicle_id[1:-1] == vehicle_id[:-2])
    stray = np.zeros(len(frame), bool)
    stray[1:-1] = room & (recording[1:-1] != recording[:-2])
    return stray


def wandering_times(sample: Sample) -> str | None:
    """One vehicle in recordings that start within a second of each other."""
    pairs, rows = np.unique(sample["vehicle_id"] + 1j * sample["start"], return_counts=True)
    close = (np.diff(pairs.real) == 0) & (np.diff(pairs.imag) < 1000)
    if np.minimum(rows[:-1], rows[1:])[close].sum() <= 0.2 * rows.sum():
        return None
    return (
        "has times that do not advance by 100 ms a frame, so its recordings cannot be told apart. "
        "A spreadsheet may have rounded the times (to 1.12E+12, say): use the file as downloaded, "
        "or put a `recording` column in place of the times."
    )


def crowded_frames(sample: Sample) -> str | None:
    """Different rows whose times give them the same frame."""
    names = ("recording", "vehicle_id", "frame", "speed_mps", "accel_mps2")
    distinct = np.unique(np.column_stack([sample[name] for name in names]), axis=0)
    if len(distinct) < FEWEST_ROWS or changes(*distinct.T[:3]).mean() > 0.9:
        return None
    return (
        "has several rows of one vehicle in the same 0.1 s. A spreadsheet may have rounded the "
        "times: use the file as downloaded. Resample faster tracks to 10 Hz, and give separate "
        "runs a `recording` column."
    )


def mismatched_units(sample: Sample) -> str | None:
    """Positions that move in proportion to the speed, but not by as much."""
    order = np.lexsort([sample["frame"], sample["vehicle_id"], sample["recording"]])
    rows = {name: values[order] for name, values in sample.items()}
    follows = ~changes(rows["recording"], rows["vehicle_id"], rows["frame"] - np.arange(len(order)))
    along_m, across_m = (np.diff(rows[name], prepend=0) for name in ("along_m", "across_m"))
    moving = follows & (rows["speed_mps"] > 1) & (np.abs(along_m) > 0)
    if moving.sum() < 50:
        return None
    speed_mps = rows["speed_mps"][moving]
    ratios = np.hypot(along_m, np.nan_to_num(across_m))[moving] / FRAME_S / speed_mps
    ratio = np.median(ratios)
    if 0.8 < ratio < 1.25 or _relative_spread(ratios) >= _relative_spread(speed_mps) / 2:
        return None
    return (
        f"has positions that move {ratio:.2f} times as far as its speeds say. Give each column's "
        "unit in accel.units, and make sure that a frame is 0.1 s."
    )


def metres(as_written: Sample) -> str | None:
    """Under NGSIM's names, which promise feet."""
    if not (_has_metre_sizes(as_written) or _has_converted_values(as_written)):
        return None
    return (
        "seems to hold metres under NGSIM's column names, which are in feet. Say which with "
        "--set accel.ngsim_unit=m or --set accel.ngsim_unit=ft."
    )


def _has_metre_sizes(as_written: Sample) -> bool:
    """No car is under 8 ft long and 3.3 ft wide. A motorcycle (class 1) may be."""
    nothing = np.full(len(as_written["speed_mps"]), np.nan)
    length, width, kind = (as_written.get(n, nothing) for n in ("v_length", "v_width", "v_class"))
    cars = (length > 0) & (width > 0) & (kind != 1)
    return bool(cars.any() and np.mean((length[cars] < 8) & (width[cars] < 3.3)) > 0.5)


def _has_converted_values(as_written: Sample) -> bool:
    """NGSIM has two decimals and a known limit, and both show through a conversion."""
    speeds = np.unique(as_written["speed_mps"])
    if len(speeds) < FEWEST_ROWS:
        return False
    hundredths = np.stack([speeds, speeds / METRES_PER_FOOT]) * 100
    as_is, converted = (np.abs(hundredths - hundredths.round()) < 0.02).mean(1)
    accel = np.abs(as_written["accel_mps2"])
    at_limit = np.abs(accel - NGSIM_HARDEST_FTPS2 * METRES_PER_FOOT) < 0.015
    clipped = at_limit.sum() >= FEWEST_ROWS and accel.max() < 3.43 and at_limit.mean() > 0.02
    return bool(clipped or (converted > 0.9 and as_is < 0.5))


def _relative_spread(values: np.ndarray) -> float:
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return (high - low) / middle
