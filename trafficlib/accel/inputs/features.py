"""What the models read of a window. Nothing here looks past the last frame seen."""

import numpy as np

from trafficlib.accel.frames import FRAME_S, HISTORY, OPEN_ROAD_M
from trafficlib.accel.inputs import neighbours
from trafficlib.accel.inputs.windows import Windows

# The paper's 16 features, in its order.
STATISTICS = (
    *("speed_mean_mps", "speed_sd_mps", "speed_max_mps", "speed_min_mps"),
    *("accelerating_mean_mps2", "braking_mean_mps2", "accel_sd_mps2"),
    *("accel_max_mps2", "accel_min_mps2"),
    *("accelerating_share", "braking_share", "idle_share"),
    *("spacing_mean_m", "spacing_sd_m", "spacing_max_m", "spacing_min_m"),
)
STEADY_MPS2 = 0.1
IDLE_MPS = 0.1
TRAIL_S = np.r_[0:20, 20:40:2] * FRAME_S
TRAIL_FRAMES = 50
CUT_IN_MPS = 12  # spacing that changes faster than this has a new leader


def _pooling(widths: list[int]) -> np.ndarray:
    """The matrix that averages a history over consecutive spans of these widths."""
    spans = np.repeat(np.eye(len(widths)), widths, axis=0)
    return (spans / widths).astype(np.float32)


# The last second frame by frame, and the older ones ever more coarsely.
POOLING = _pooling([10] * 7 + [5] * 4 + [1] * 10)


def statistics(windows: Windows) -> np.ndarray:
    """The 16 `STATISTICS` of each window's history."""
    seen = windows.seen()
    speed, accel, spacing = map(windows.past, ("speed_mps", "accel_mps2", "spacing_m"))
    accelerating, braking = seen & (accel > STEADY_MPS2), seen & (accel < -STEADY_MPS2)
    unknown = np.isnan(spacing)
    if unknown.any():
        usual_m = _mean(np.nan_to_num(spacing), seen & ~unknown, OPEN_ROAD_M)
        spacing = np.where(unknown, usual_m[:, None], spacing)
    columns = [
        *(_mean(speed, seen), _sd(speed, seen), speed.max(1), speed.min(1)),
        *(_mean(accel, accelerating), _mean(accel, braking), _sd(accel, seen)),
        *(accel.max(1), accel.min(1)),
        *(_mean(frames, seen) for frames in (accelerating, braking, speed < IDLE_MPS)),
        *(_mean(spacing, seen), _sd(spacing, seen & ~unknown), spacing.max(1), spacing.min(1)),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def sequences(windows: Windows) -> np.ndarray:
    """Speed, acceleration and spacing, frame by frame: (windows, frames, 3)."""
    spacing = np.nan_to_num(windows.past("spacing_m"), nan=OPEN_ROAD_M)
    return np.stack([windows.past("speed_mps"), windows.past("accel_mps2"), spacing], axis=2)


def leader_gain_mps(spacing_m: np.ndarray) -> np.ndarray:
    """How much faster the leader went in each frame, from the spacing; 0 where it cannot tell."""
    spacing_m = np.where(spacing_m < OPEN_ROAD_M, spacing_m, np.nan)
    gain = np.diff(spacing_m, prepend=spacing_m[:, :1]) / FRAME_S
    return np.where(np.abs(gain) < CUT_IN_MPS, gain, 0)


def motion(windows: Windows) -> np.ndarray:
    """The vehicle's own movement and that of those around it. What is missing reads as 0."""
    speed, spacing = windows.past("speed_mps"), windows.past("spacing_m")
    gain = leader_gain_mps(spacing)
    columns = [
        *_own(windows, speed),
        *_following(speed, gain, spacing[:, -1]),
        *leaders_trail(speed, gain, spacing[:, -1], windows.lengths),
        *_stepping(windows, speed),
        *_surroundings(windows),
    ]
    blocks = [column if column.ndim > 1 else column[:, None] for column in columns]
    return np.nan_to_num(np.hstack(blocks, dtype=np.float32), copy=False)


def leaders_trail(
    speed: np.ndarray, gain: np.ndarray, now_m: np.ndarray, lengths: np.ndarray
) -> list[np.ndarray]:
    """The leader's acceleration and extra speed when it was where we will be at each of `TRAIL_S`.

    A follower tends to repeat what its leader did at the same spot, as in Newell's model.
    """
    speed, gain = speed[:, -TRAIL_FRAMES:], gain[:, -TRAIL_FRAMES:]
    # The gain is over a frame's length, so add our own speed in the middle of that frame.
    leader_mps = (gain[:, 1:] + (speed[:, 1:] + speed[:, :-1]) / 2)[:, ::-1]  # newest first
    leader_mps2 = (-np.gradient(leader_mps, FRAME_S, axis=1)).clip(-4, 4)
    driven_m = leader_mps.clip(0).cumsum(1) * FRAME_S
    behind_m = now_m[:, None] - speed[:, -1:] * TRAIL_S.astype(np.float32)
    passed = np.ascontiguousarray(driven_m.T)[:, None] < np.ascontiguousarray(behind_m.T)
    ago = passed.view(np.int8).sum(0, dtype=np.int8).T  # frames since the leader was there
    known = (ago > 0) & (ago < lengths.clip(max=TRAIL_FRAMES)[:, None] - 2)
    known &= now_m[:, None] < OPEN_ROAD_M
    accel, extra = (
        known * np.take_along_axis(values, known * ago, axis=1)
        for values in (leader_mps2, leader_mps - speed[:, -1:])
    )
    return [accel, extra[:, ::3]]


def _own(windows: Windows, speed: np.ndarray) -> list[np.ndarray]:
    accel = windows.past("accel_mps2")
    return [
        accel @ POOLING,
        (speed - speed[:, -1:]) @ POOLING[:, :-1],
        speed[:, -1],
        np.diff(speed[:, -7:]),
        np.diff(accel[:, -7:], 2).clip(-9, 9),
        np.abs(accel[:, -20:]).mean(1),
        windows.lengths / HISTORY,
    ]


def _following(speed: np.ndarray, gain: np.ndarray, now_m: np.ndarray) -> list[np.ndarray]:
    return [
        gain @ POOLING,
        (gain + speed - speed[:, -1:]) @ POOLING,  # the leader's speed, against ours now
        now_m,
        np.log1p(now_m),
        now_m / (speed[:, -1] + 2),
        now_m >= OPEN_ROAD_M,
        np.isnan(now_m),
    ]


def _stepping(windows: Windows, speed: np.ndarray) -> list[np.ndarray]:
    """Where speed is a smoothed difference of positions, their disagreement shows what is next."""
    steps = (np.diff(windows.past(name, 8)) for name in ("along_m", "across_m"))
    along, across = (step / FRAME_S for step in steps)
    stepped = np.hypot(along, np.nan_to_num(across))
    return [
        (stepped - speed[:, -7:]).clip(-3, 3),
        np.diff(stepped).clip(-2, 2),
        np.isnan(stepped[:, -1]),
    ]


def _surroundings(windows: Windows) -> list[np.ndarray]:
    columns = []
    for name in neighbours.CHANNELS:
        last_second = windows.past(name, 10)
        columns.append(last_second[:, -1])
        if name.endswith("gain_mps"):
            columns.append(np.isfinite(last_second[:, -1]))
        if name.endswith("accel_mps2"):
            columns.append(_mean(np.nan_to_num(last_second), np.isfinite(last_second)))
    return columns


def _mean(values: np.ndarray, chosen: np.ndarray, otherwise: float = 0) -> np.ndarray:
    weights = chosen.astype(np.float32)
    counts, sums = np.einsum("wf->w", weights), np.einsum("wf,wf->w", values, weights)
    return np.where(counts > 0, sums / np.maximum(counts, 1), otherwise)


def _sd(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean((values - _mean(values, chosen)[:, None]) ** 2, chosen))
