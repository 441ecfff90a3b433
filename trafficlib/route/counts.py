"""Sparse counts under hashed keys. They add up, so shards and days count apart and then merge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from trafficlib.arrays import run_starts

SLOT_MASK = np.uint64(0xFF)


def mix(key: np.ndarray | int, value: np.ndarray) -> np.ndarray:
    """A well-spread 64-bit key for the pair, with SplitMix64's constants."""
    mixed = (value.astype(np.uint64) + np.asarray(key, np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> np.uint64(27))


def with_slot(contexts: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """Keys for a context's outcomes. They sort side by side, so one memory read finds them all."""
    return (contexts & ~SLOT_MASK) | (slot.astype(np.uint64) & SLOT_MASK)


@dataclass(frozen=True, eq=False)
class Counts:
    keys: np.ndarray  # sorted
    counts: np.ndarray
    floor: int = 1  # smaller counts were left out

    @classmethod
    def of(cls, keys: np.ndarray) -> "Counts":
        keys = np.sort(keys, axis=None)
        starts = run_starts(keys)
        return cls(keys[starts[:-1]], np.diff(starts).astype(np.int32))

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        parts = [cls.of(np.empty(0, np.uint64)), *parts]
        keys = np.concatenate([part.keys for part in parts])
        order = np.argsort(keys, kind="stable")  # merges the sorted runs
        keys, counts = keys[order], np.concatenate([part.counts for part in parts])[order]
        starts = run_starts(keys)[:-1]
        return cls(keys[starts], np.add.reduceat(counts, starts, dtype=np.int32))

    @classmethod
    def joined(cls, ranges: Sequence["Counts"]) -> "Counts":
        """The reverse of `split`."""
        keys, counts = zip(*((each.keys, each.counts) for each in ranges), strict=True)
        return cls(np.concatenate(keys), np.concatenate(counts), ranges[0].floor)

    def split(self, count: int) -> list["Counts"]:
        """By ranges of key, which are the same for all counts."""
        bounds = np.array([2**64 * at // count for at in range(1, count)], np.uint64)
        cuts = np.searchsorted(self.keys, bounds)
        return list(map(Counts, np.split(self.keys, cuts), np.split(self.counts, cuts)))

    def at_least(self, floor: int) -> "Counts":
        kept = self.counts >= floor
        return Counts(self.keys[kept], self.counts[kept], floor)

    def without(self, part: "Counts") -> "Counts":
        """As if `part` had never been counted. A key that is missing was too rare with it, too."""
        kept = part.keys[self[part.keys] > 0]
        counts = self.counts.copy()
        counts[np.searchsorted(self.keys, kept)] -= part.counts[np.searchsorted(part.keys, kept)]
        counts[counts < self.floor] = 0
        return Counts(self.keys, counts, self.floor)

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        found = np.zeros(keys.shape, np.float32)
        _look_up(self.keys, self.counts, *self._buckets, keys.ravel(), found.ravel())
        return found

    @cached_property
    def _buckets(self) -> tuple[np.ndarray, np.uint64]:
        """Where the keys with each value of the top bits start, and the shift that leaves those."""
        bits = max(len(self.keys).bit_length() - 3, 1)
        shift = np.uint64(64 - bits)
        first = np.searchsorted(self.keys, np.arange(2**bits, dtype=np.uint64) << shift)
        return first.astype(np.uint32), shift


@njit(cache=True)
def _look_up(
    keys: np.ndarray,
    counts: np.ndarray,
    first: np.ndarray,
    shift: np.uint64,
    wanted: np.ndarray,
    found: np.ndarray,
) -> None:
    for index in range(len(wanted)):
        at = np.int64(first[wanted[index] >> shift])
        while at < len(keys) and keys[at] < wanted[index]:
            at += 1
        if at < len(keys) and keys[at] == wanted[index]:
            found[index] = counts[at]
