"""Benchmark arrays: time by station, with flow, occupancy and speed as channels."""

import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from trafficlib.files.block import ASIDE, set_aside
from trafficlib.files.find import Source
from trafficlib.files.stamps import to_times
from trafficlib.flow.reading.clean import broken_rules
from trafficlib.flow.schema import STEP_MIN
from trafficlib.task import ReadOptions, Rows
from trafficlib.times import parse_time
from trafficlib.units import MPS_PER_MPH, factor

CHANNELS = {"flow_veh": 1.0, "occupancy": 1.0, "speed_mps": MPS_PER_MPH}
BLOCK_CELLS = 1 << 20
DAMAGE = (ValueError, OSError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error)


def is_array(source: Source) -> bool:
    head = source.start(400)
    if head.startswith(b"PK\x03\x04"):  # the first member's name follows a 30-byte header
        return head[30 : 30 + int.from_bytes(head[26:28], "little")].endswith(b".npy")
    return head.startswith(b"\x93NUMPY")


def read_array(source: Source, options: ReadOptions) -> Iterator[Rows]:
    """One row for each cell. Its line is the array's row, counted from 1."""
    array = _load(source)
    steps, width, _ = array.shape
    times, skipped = _times(source, steps, options)
    prefix = f"{options.station}-" if options.station else ""
    names = pa.array([f"{prefix}{column}" for column in range(width)])
    units = options.settings.flow.units
    factors = CHANNELS | {name: factor(name, units[name]) for name in CHANNELS if name in units}
    for rows in np.array_split(np.arange(steps), min(steps, 1 + steps * width // BLOCK_CELLS)):
        row = rows.repeat(width)
        channels = array[rows].reshape(len(row), -1).T.astype(float)
        values = {
            name: scale * channel
            for (name, scale), channel in zip(factors.items(), channels, strict=False)
        }
        table = pa.table(
            {
                "station": names.take(np.tile(np.arange(width), len(rows))),
                "time": times[row],
                "guessed": np.full(len(row), not options.station),
                "source": np.zeros(len(row), np.int32),
                "line": row + 1,
            }
            | {name: pa.array(numbers, from_pandas=True) for name, numbers in values.items()}
        )
        broken = {"a time that the clocks skipped": skipped[row]} | broken_rules(times[row], values)
        yield _without(table, broken)


def _without(table: pa.Table, broken: dict[str, np.ndarray]) -> Rows:
    kept = np.ones(len(table), bool)
    aside = [ASIDE.empty_table()]
    for reason, rows in broken.items():
        aside.append(set_aside(table.filter(rows & kept), reason))
        kept &= ~rows
    return Rows(table.filter(kept), pa.concat_tables(aside))


def _load(source: Source) -> np.ndarray:
    try:
        array = np.load(source.load(), allow_pickle=False)
        if not isinstance(array, np.ndarray):
            if "data" not in array and len(array) != 1:
                raise source.error(f"holds {', '.join(array)}, but no array named data.")
            array = np.asarray(array["data" if "data" in array else next(iter(array))])
    except (*DAMAGE, NotImplementedError, RuntimeError) as error:
        raise source.error(f"is not a readable array ({error}).") from None
    cube = array.reshape(array.shape + (1,) * (3 - array.ndim))
    if (
        cube.dtype.kind not in "iuf"
        or cube.ndim > 3
        or not cube.size
        or cube.shape[2] not in (1, 3)
    ):
        raise source.error(
            f"holds {array.dtype} in the shape {array.shape}. It must hold numbers by time and "
            "station, with either flow alone or the three channels flow, occupancy and speed."
        )
    return cube


def _times(source: Source, steps: int, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Benchmarks have 288 rows to every day, so rows follow the clock unless given an offset."""
    if not options.start:
        raise source.error("holds no times. Give its first with --start, as 2016-07-01T00:00.")
    zone = options.settings.flow.zone
    instant = parse_time(options.start, zone)
    typed = datetime.fromisoformat(options.start.strip())
    start = np.datetime64((instant if typed.tzinfo else typed).replace(tzinfo=None), "us")
    stamps = pa.array(start + np.arange(steps) * np.timedelta64(STEP_MIN, "m"))
    return to_times(stamps, "UTC" if typed.tzinfo else zone, "month_first")
