"""Moments to forecast from. A window is a row number and a length, never a copy of its frames."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntFlag

import numpy as np

from trafficlib.accel.frames import HISTORY, HORIZON, SHORTEST_HISTORY
from trafficlib.accel.inputs import neighbours
from trafficlib.accel.inputs.tracks import Tracks

PIECE_WINDOWS = 4096  # the frames of this many fit the processor's cache
SEGMENT = 200
SHORTEST_SEGMENTED_TRACK = 600
AKIMA_REACH = 3  # a filled frame depends on this many measured frames after it


class Input(IntFlag):
    """What a file may lack."""

    SPACING = 1
    POSITION = 2
    NEIGHBOURS = 4
    ROAD = 8


SOURCES = {
    "spacing_m": Input.SPACING,
    "along_m": Input.POSITION,
    "across_m": Input.POSITION,
    **dict.fromkeys(neighbours.CHANNELS, Input.NEIGHBOURS),
}
# Training hides each input from a share of its windows, so that the networks can do without it.
HIDDEN_SHARES = {Input.SPACING: 0.04, Input.POSITION: 0.08, Input.NEIGHBOURS: 0.3, Input.ROAD: 0.2}
SHORTENED_SHARE = 0.2


@dataclass(frozen=True)
class Windows:
    tracks: Tracks
    ends: np.ndarray  # the row of the last frame seen
    lengths: np.ndarray  # frames of history
    hidden: np.ndarray  # `Input` flags

    @classmethod
    def at(cls, tracks: Tracks, ends: np.ndarray) -> Windows:
        lengths = np.minimum(tracks["age"][ends] + 1, HISTORY)
        return cls(tracks, ends, lengths, np.zeros(len(ends), np.uint8))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, which: slice | np.ndarray) -> Windows:
        return Windows(self.tracks, self.ends[which], self.lengths[which], self.hidden[which])

    def now(self, name: str) -> np.ndarray:
        return self.tracks[name][self.ends]

    def past(self, name: str, frames: int = HISTORY) -> np.ndarray:
        """(windows, frames), oldest first. A short history is padded with its first frame."""
        back = np.minimum(np.arange(frames - 1, -1, -1), self.lengths[:, None] - 1)
        values = self.tracks[name][self.ends[:, None] - back]
        if name in SOURCES:
            values[self.hides(SOURCES[name])] = np.nan
        return values

    def seen(self) -> np.ndarray:
        """Which frames of `past` are not padding."""
        return np.arange(HISTORY, 0, -1) <= self.lengths[:, None]

    def actual(self) -> np.ndarray:
        """The accelerations that followed; NaN at filled frames, which are never targets."""
        rows = self.ends[:, None] + np.arange(1, HORIZON + 1)
        return np.where(self.tracks["measured"][rows], self.tracks["accel_mps2"][rows], np.nan)

    def vehicles(self) -> int:
        return len(np.unique(self.now("recording") + 1j * self.now("vehicle_id")))

    def hides(self, inputs: Input) -> np.ndarray:
        return (self.hidden & inputs) > 0

    def without(self, inputs: Input) -> Windows:
        return replace(self, hidden=self.hidden | np.uint8(inputs))

    def cut_to(self, frames: int | np.ndarray) -> Windows:
        return replace(self, lengths=np.minimum(self.lengths, frames))

    def sample(self, size: int, random: np.random.Generator) -> Windows:
        return self[np.sort(random.permutation(len(self))[:size])]

    def shortened_at_random(self, random: np.random.Generator) -> Windows:
        # Half of the shortened ones get exactly the 2 s that the paper also scores.
        short = np.maximum(random.integers(-60, HISTORY, len(self)), SHORTEST_HISTORY)
        return self.cut_to(np.where(random.random(len(self)) < SHORTENED_SHARE, short, HISTORY))

    def hidden_at_random(self, random: np.random.Generator) -> Windows:
        hidden = self.hidden.copy()
        for flag, share in HIDDEN_SHARES.items():
            hidden[random.random(len(self)) < share] |= np.uint8(flag)
        return replace(self, hidden=hidden)


def overlapping(tracks: Tracks) -> Windows:
    """Every moment with 2 s behind it and 5 s ahead."""
    return Windows.at(tracks, np.flatnonzero(_usable(tracks)))


def segments(tracks: Tracks) -> Windows:
    """The paper's cut: 200 frames each, the last 50 to predict, from tracks of 60 s or more."""
    long_enough = tracks["age"] + tracks["left"] + 1 >= SHORTEST_SEGMENTED_TRACK
    last_seen = tracks["age"] % SEGMENT == SEGMENT - HORIZON - 1
    return Windows.at(tracks, np.flatnonzero(_usable(tracks) & long_enough & last_seen))


def for_scoring(tracks: Tracks, every_frames: int) -> Windows:
    """Evenly spaced moments with 10 s behind them, or a shorter track's one latest moment."""
    beyond_full = tracks["age"] + 1 - HISTORY
    chosen = np.where(beyond_full >= 0, beyond_full % every_frames == 0, tracks["left"] == HORIZON)
    return Windows.at(tracks, np.flatnonzero(_usable(tracks) & chosen))


def _usable(tracks: Tracks) -> np.ndarray:
    """Moments with a history and a horizon, where no filled frame yet knows of a later one."""
    usable = (tracks["age"] + 1 >= SHORTEST_HISTORY) & (tracks["left"] >= HORIZON)
    for back in range(AKIMA_REACH):
        usable &= np.roll(tracks["measured"], back)
    return usable
