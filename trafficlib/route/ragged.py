"""Lists of lists, held as one flat array and the index at which each list starts."""

import zlib

import numpy as np
import pyarrow as pa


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


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """The starts of the runs over which all columns stay equal, and lastly their length."""
    changed = np.zeros(len(columns[0]) + 1, bool)
    changed[[0, -1]] = True
    for column in columns:
        changed[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(changed)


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
