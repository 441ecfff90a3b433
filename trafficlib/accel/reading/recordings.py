"""Which recording and frame a row belongs to, from whatever its file says about time.

All numbers here are floats, so that NaN can stand for what a file lacks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trafficlib.accel.frames import FRAME_MS

# NGSIM recordings whose start is known, so that rows with no frame or no site merge with the rest.
KNOWN = {1118846978900: "us-101", 1118847842000: "us-101", 1118848757000: "us-101"}
LONGEST_RECORDING_FRAMES = 12_000
ON_THE_ROAD_AT_FIRST = 200  # after these, ids are handed out more slowly than frames
TEN_DIGITS = 1e10


class Clock(NamedTuple):
    recording: np.ndarray
    frame: np.ndarray
    time_ms: np.ndarray  # since 1970
    guessed: np.ndarray  # the recording is our own choice, so two runs might share it

    def within(self, recording: np.ndarray) -> Clock:
        """The same rows, in recordings that their file names."""
        framed_by_day = self.guessed & np.isfinite(self.time_ms)
        frame = self.frame + np.where(framed_by_day, self.recording / FRAME_MS, 0)
        return Clock(recording, frame, self.time_ms, np.zeros_like(self.guessed))


def from_global_time(
    global_time: np.ndarray, frame: np.ndarray, vehicle_id: np.ndarray, zone: str
) -> Clock:
    """A recording is named by the `Global_Time` of its frame 0."""
    if np.isnan(frame).all():
        return _without_frames(global_time, _known_recording(global_time, vehicle_id), zone)
    recording = global_time - FRAME_MS * frame
    # Peachtree's 10-digit times are the recording's start in seconds plus milliseconds since.
    start_ms = np.where(recording < TEN_DIGITS, 1000 * recording, recording)
    return Clock(recording, frame, start_ms + FRAME_MS * frame, np.zeros(len(frame), bool))


def from_own_time(time_ms: np.ndarray, dated: bool, frame: np.ndarray, zone: str) -> Clock:
    """`time_ms` counts from 1970 if `dated`, and otherwise from the start of some run."""
    unknown, has_frames = np.full(len(frame), np.nan), not np.isnan(frame).all()
    if not dated:
        frame = frame if has_frames else _frames(time_ms)
        return Clock(np.zeros(len(frame)), frame, unknown, np.ones(len(frame), bool))
    if not has_frames:
        return _without_frames(time_ms, unknown, zone)
    return Clock(FRAME_MS * (_frames(time_ms) - frame), frame, time_ms, np.zeros(len(frame), bool))


def known_sites(recording: np.ndarray) -> pa.Array:
    starts = np.array(list(KNOWN))
    nearest = np.searchsorted(starts, recording).clip(max=len(starts) - 1)
    return pa.array(KNOWN.values()).take(pa.array(nearest, mask=starts[nearest] != recording))


def _without_frames(time_ms: np.ndarray, recording: np.ndarray, zone: str) -> Clock:
    """Where the recording is unknown, it is the local day, and frames count from its midnight."""
    guessed = np.isnan(recording)
    times = pd.to_datetime(np.nan_to_num(time_ms).clip(0, 4e12), unit="ms", utc=True)
    clock = times.tz_convert(zone).tz_localize(None).normalize()
    midnight = clock.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    recording = np.where(guessed, midnight.as_unit("ms").asi8, recording)
    dated_ms = np.where(time_ms < TEN_DIGITS, np.nan, time_ms)
    return Clock(recording, _frames(time_ms - recording), dated_ms, guessed)


def _known_recording(time_ms: np.ndarray, vehicle_id: np.ndarray) -> np.ndarray:
    """Recordings overlap by a minute or two, in which the older one's vehicles have high ids."""
    recording = np.full(len(time_ms), np.nan)
    for start_ms in KNOWN:
        frame = (time_ms - start_ms) / FRAME_MS
        during = (frame >= 0) & (frame <= LONGEST_RECORDING_FRAMES)
        recording[during & (vehicle_id <= frame + ON_THE_ROAD_AT_FIRST)] = start_ms
    return recording


def _frames(elapsed_ms: np.ndarray) -> np.ndarray:
    return np.floor(elapsed_ms / FRAME_MS + 0.5)
