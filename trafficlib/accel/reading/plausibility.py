"""Whether new rows look like the stored ones, or like a stuck feed or the wrong units."""

import numpy as np
import pyarrow as pa

from trafficlib.accel.frames import FRAME_S
from trafficlib.arrays import changes

COLUMNS = ["recording", "vehicle_id", "frame", "speed_mps", "accel_mps2"]
FEWEST_FRAMES = 500
MOVING_MPS = 1
LARGEST_RATIO = 2  # feet for metres, or mph or km/h for m/s, are all further off than this
FASTEST_TRAFFIC_MPS = 45
STUCK_SHARE = 0.9


def doubts(stored: pa.Table, new: pa.Table) -> list[str]:
    """Both tables hold sorted clean rows. Traffic may jam or clear without raising a doubt."""
    if min(len(stored), len(new)) < FEWEST_FRAMES:
        return []
    usual, now = _Frames(stored), _Frames(new)
    if now.repeated_share > STUCK_SHARE > 1.1 * usual.repeated_share:
        return [f"speed does not change in {now.repeated_share:.0%} of frames: a stuck feed?"]
    found = []
    if now.top_speed_mps > max(FASTEST_TRAFFIC_MPS, 1.5 * usual.top_speed_mps):
        found.append(
            f"speeds reach {now.top_speed_mps:.0f} m/s, against {usual.top_speed_mps:.0f} in the "
            "stored tracks: wrong units?"
        )
    if min(now.moving, usual.moving) < FEWEST_FRAMES:
        return found
    for quantity, size in now.sizes_mps2.items():
        before = usual.sizes_mps2[quantity]
        if size > LARGEST_RATIO * before or before > LARGEST_RATIO * size:
            found.append(
                f"{quantity} is typically {size:.2f} m/s², against {before:.2f} in the stored "
                "tracks: wrong units?"
            )
    return found


class _Frames:
    """Summarises the frames that directly follow another of the same vehicle."""

    def __init__(self, rows: pa.Table) -> None:
        recording, vehicle_id, frame, speed, accel = (rows[name].to_numpy() for name in COLUMNS)
        follows = ~changes(recording, vehicle_id, frame - np.arange(len(rows)))
        speed_change = np.diff(speed, prepend=0) / FRAME_S
        moving = follows & (speed > MOVING_MPS)
        self.moving = int(moving.sum())
        self.repeated_share = (follows & (speed_change == 0)).sum() / max(follows.sum(), 1)
        self.top_speed_mps = np.quantile(speed, 0.95)
        self.sizes_mps2 = {
            name: np.abs(values[moving]).sum() / max(self.moving, 1)
            for name, values in (("acceleration", accel), ("the change in speed", speed_change))
        }
