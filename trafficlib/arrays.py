"""Runs and groups in flat arrays: the frames of tracks, the fixes of trips, the links of paths.

A list of lists is one flat array, with the index at which each list starts.
"""

import zlib

import numpy as np
import pyarrow as pa

TIME = pa.timestamp("us", "UTC")  # of every stored table


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each list starts, and lastly where the final one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def owners(starts: np.ndarray) -> np.ndarray:
    """For each element, the list it belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def spans(first: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index in each range `first:end`, as (which range, index)."""
    sizes = end - first
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (end - np.cumsum(sizes))[owner]


def changes(*columns: np.ndarray) -> np.ndarray:
    """True at the first row, and wherever a column differs from the row before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """The starts of the runs over which all columns stay equal, and lastly their length."""
    return np.append(np.flatnonzero(changes(*columns)), len(columns[0]))


def latest(marked: np.ndarray) -> np.ndarray:
    """For each row, the nearest marked row at or before it, or else -1."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))


def rows_since(starts: np.ndarray) -> np.ndarray:
    """How many rows of the same run come before each row."""
    return np.arange(len(starts)) - latest(starts)


def rows_left(starts: np.ndarray) -> np.ndarray:
    """How many rows of the same run come after each row."""
    return rows_since(np.roll(starts, -1)[::-1])[::-1]


def ranks(sorted_groups: np.ndarray) -> np.ndarray:
    """Each element's position within its group."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def best_of(groups: np.ndarray, scores: np.ndarray, count: int = 1) -> np.ndarray:
    """Indices of each group's highest scores, group by group and best first."""
    order = np.lexsort((-scores, groups))
    return order[ranks(groups[order]) < count]


def shares(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights scaled so that each group's add up to one."""
    return weights / np.bincount(groups, weights)[groups]


def softmax(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return shares(groups, np.exp(np.clip(scores, -60, 60), dtype=np.float64))


def batches(starts: np.ndarray, size: int) -> list[int]:
    """The bounds of runs of lists that hold about `size` elements each."""
    return run_starts(starts[:-1] // size).tolist()


def text_keys(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A number for each text that is the same in every process; 0 for null."""
    keys = [0 if text is None else zlib.crc32(text.encode()) + 1 for text in texts.to_pylist()]
    return np.array(keys, np.int64)


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` indices, evenly apart."""
    return np.linspace(0, count - 1, min(most, count), dtype=int)


def pieces(count: int, size: int) -> list[slice]:
    """Cuts that many rows into pieces of at most `size`. Always at least one."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


class PairIndex:
    """Finds pairs of whole numbers below 2**31 among those that it was given, in sorted order."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        self._keys = np.append(first.astype(np.int64) << 32 | second, 2**62)

    def find(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each pair's position, or the number of pairs where it is not among them."""
        wanted = first.astype(np.int64) << 32 | second
        found = np.searchsorted(self._keys, wanted)
        return np.where(self._keys[found] == wanted, found, len(self._keys) - 1)
