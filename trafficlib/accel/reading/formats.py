"""NGSIM's layouts, and tables under our own column names."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.accel.reading import faults
from trafficlib.accel.reading.clean import COLUMNS
from trafficlib.accel.reading.recordings import (
    TEN_DIGITS,
    Clock,
    from_global_time,
    from_own_time,
    known_sites,
)
from trafficlib.accel.settings import AccelSettings
from trafficlib.arrays import TIME
from trafficlib.files.block import Block, Column
from trafficlib.files.numbers import MISSING, as_number, to_numbers
from trafficlib.files.sheet import Sheet
from trafficlib.task import Format, ReadOptions, Rows
from trafficlib.units import METRES_PER_FOOT, factor

LENGTHS = ("speed_mps", "accel_mps2", "spacing_m", "along_m", "across_m")
SIZES = ("v_length", "v_width", "v_class")  # read only to tell feet from metres
# Our name for a column, and NGSIM's names for it. Lengths under NGSIM's names are in feet.
NGSIM_NAMES = {
    "site": ("location",),
    "frame": ("frame_id",),
    "speed_mps": ("v_vel",),
    "accel_mps2": ("v_acc",),
    "spacing_m": ("space_headway", "space_hdwy"),
    "along_m": ("local_y",),
    "across_m": ("local_x",),
    "lane": ("lane_id",),
    "leader_id": ("preceding", "preceeding"),
}
HEADINGS = (*COLUMNS, "global_time", *SIZES)
_BOTH = {"vehicle_id": 0, "frame": 1, "global_time": 3, "across_m": 4, "along_m": 5, "v_length": 8}
_BOTH |= {"v_width": 9, "v_class": 10, "speed_mps": 11, "accel_mps2": 12, "lane": 13}
FREEWAY = _BOTH | {"leader_id": 14, "spacing_m": 16}
ARTERIAL = _BOTH | {"leader_id": 20, "spacing_m": 22}

FASTEST_MPS = 100
HARDEST_MPS2 = 20
FURTHEST_M = 1e8
LARGEST_ID = 2**52  # all whole numbers up to here survive being read as floats

Layout = Mapping[str, Column]  # our name -> the file's column


def _layout_of(header: list[Any]) -> Layout:
    found = {
        ours: next((name for name in (ours, *NGSIM_NAMES.get(ours, ())) if name in header), None)
        for ours in HEADINGS
    }
    return {ours: column for ours, column in found.items() if column}


def _is_header(row: list[str], *, ngsim: bool) -> bool:
    layout = _layout_of(row)
    timed = not layout.keys().isdisjoint({"frame", "time", "global_time"})
    complete = timed and layout.keys() >= {"vehicle_id", "speed_mps", "accel_mps2"}
    return complete and _is_ngsim(layout) == ngsim


def _is_ngsim(layout: Layout) -> bool:
    return layout["speed_mps"] != "speed_mps"


def _is_data(row: list[str], *, width: int) -> bool:
    if len(row) < width or any(row[width:]):
        return False
    numbers = [as_number(row[at]) or 0 for at in (0, _BOTH["global_time"])]
    measured = all(as_number(row[at]) is not None for at in range(4, 13))
    return measured and numbers[0] > 0 and numbers[1] >= 1e9


def _read(sheet: Sheet, options: ReadOptions, layout: Layout | None = None) -> Iterator[Rows]:
    layout = layout or _layout_of(sheet.columns)
    for block in sheet.blocks(list(layout.values())):
        yield block.rows(_Reader(block, layout, options.settings.accel).columns())


FORMATS = (
    Format("NGSIM portal or API", partial(_is_header, ngsim=True), _read),
    Format("vehicle tracks", partial(_is_header, ngsim=False), _read),
    *(
        Format(name, partial(_is_data, width=width), partial(_read, layout=layout), header=False)
        for name, width, layout in (
            ("NGSIM freeway (18 columns)", 18, FREEWAY),
            ("NGSIM arterial (24 columns)", 24, ARTERIAL),
        )
    ),
)


class _Reader:
    """Turns one block into our columns, in SI units."""

    def __init__(self, block: Block, layout: Layout, settings: AccelSettings) -> None:
        self.block, self.layout, self.settings = block, layout, settings

    def columns(self) -> dict[str, Any]:
        vehicle_id, vehicle_name = self.ids("vehicle_id", "vehicle_name", required=True)
        recording, recording_name = self.ids("recording", "recording_name", required=True)
        as_written = {name: self.number(name, required=name in LENGTHS[:2]) for name in LENGTHS}
        lengths = {name: values * self.unit(name) for name, values in as_written.items()}
        timed = self.clock(vehicle_id)
        clock = timed.within(recording) if "recording" in self.layout else timed
        key = {"recording": clock.recording, "vehicle_id": vehicle_id, "frame": clock.frame}
        self.refuse_faults(key | lengths | {"start": timed.recording}, as_written)
        self.block.reject(faults.mistyped(key), "a time or frame that does not fit the next rows")
        self.reject_impossible(lengths)
        return (
            key
            | lengths
            | {
                "site": pc.coalesce(self.site(), known_sites(clock.recording)),
                "time": _timestamps(clock.time_ms),
                "lane": self.lane(),
                "leader_id": self.ids("leader_id")[0],
                "interpolated": self.interpolated(),
                "recording_name": recording_name,
                "vehicle_name": vehicle_name,
                "guessed": clock.guessed,
            }
        )

    def number(self, name: str, *, required: bool = False) -> np.ndarray:
        if name not in self.layout:
            return np.full(len(self.block), np.nan)
        return self.block.number(self.layout[name], required=required)

    def whole(self, name: str, *, required: bool = False) -> np.ndarray:
        values = self.number(name, required=required)
        broken = (np.abs(values - values.round()) > 0) | (np.abs(values) > LARGEST_ID)
        self.block.reject(broken, f"{name} is not a whole number")
        return values

    def leniently(self, name: str, rows: int | None = None) -> np.ndarray:
        """Numbers where there are any. Other text costs nothing."""
        cells = self.block.cells[self.layout[name]][:rows].cast(pa.string())
        return to_numbers(cells, decimal_comma=self.block.sheet.decimal_comma)[0]

    def unit(self, name: str) -> float:
        if self.layout.get(name) == name:
            return 1  # the block itself converts a column that has our name
        if name in self.settings.units:
            return factor(name, self.settings.units[name])
        return 1 if self.settings.ngsim_unit == "m" else METRES_PER_FOOT

    def ids(
        self, name: str, text_name: str = "", *, required: bool = False
    ) -> tuple[np.ndarray, pa.Array]:
        """Whole numbers, and the text of those that the user's table gives as text."""
        no_text = pa.nulls(len(self.block), pa.string())
        if name not in self.layout or (_is_ngsim(self.layout) and name != "recording"):
            return self.whole(name, required=required), no_text
        text = self.block.name(self.layout[name], required=required)
        numbers = self.leniently(name)
        is_text = text.is_valid().to_numpy(zero_copy_only=False)
        is_text &= ~((numbers == numbers.round()) & (np.abs(numbers) <= LARGEST_ID))
        if name == "leader_id":  # here "NA" and the like say that there is no id
            is_text &= ~pc.is_in(pc.utf8_lower(text), MISSING).to_numpy(zero_copy_only=False)
        numbers[is_text] = _hashed(text.filter(is_text))
        return numbers, pc.if_else(is_text, text, self.block.text(text_name))

    def clock(self, vehicle_id: np.ndarray) -> Clock:
        frame, zone = self.whole("frame", required=True), self.settings.zone
        if "global_time" not in self.layout:
            return from_own_time(*self.own_time(), frame, zone)
        time_ms = self.number("global_time", required=True)
        in_seconds = (time_ms < TEN_DIGITS) & (time_ms != time_ms.round())
        time_ms = (time_ms * (1000 if 2 * in_seconds.sum() > len(time_ms) else 1)).round()
        self.block.reject((time_ms < 1e9) | (time_ms > 1e13), "impossible time")
        return from_global_time(time_ms, frame, vehicle_id, zone)

    def own_time(self) -> tuple[np.ndarray, bool]:
        """Milliseconds, and whether they count from 1970 rather than from the start of a run."""
        if self.block.text("time").null_count == len(self.block) and "frame" in self.layout:
            return np.full(len(self.block), np.nan), False
        first = self.leniently("time", rows=100)
        if 2 * np.sum(np.abs(first) < 1e8) > len(first):
            return 1000 * self.number("time", required="frame" not in self.layout), False
        required = not {"frame", "recording"} <= self.layout.keys()
        times = self.block.time("time", self.settings.zone, required=required)
        return ((times - np.datetime64(0, "ms")) / np.timedelta64(1, "ms")).round(), True

    def site(self) -> pa.Array:
        column = self.layout.get("site", "site")
        sites = self.block.text(column)
        return sites if column == "site" else pc.utf8_lower(sites)

    def lane(self) -> np.ndarray:
        lanes = self.leniently("lane") if "lane" in self.layout else self.number("lane")
        return np.where(np.abs(lanes) < 2**31, lanes, np.nan)

    def interpolated(self) -> pa.Array | bool:
        if "interpolated" not in self.layout:
            return False
        return pc.is_in(pc.utf8_lower(self.block.text("interpolated")), pa.array(["true", "1"]))

    def reject_impossible(self, lengths: dict[str, np.ndarray]) -> None:
        speed_mps, reject = lengths["speed_mps"], self.block.reject
        reject((speed_mps < 0) | (speed_mps > FASTEST_MPS), "impossible speed")
        reject(np.abs(lengths["accel_mps2"]) > HARDEST_MPS2, "impossible acceleration")
        for name in "along_m", "across_m":
            reject(np.abs(lengths[name]) > FURTHEST_M, "impossible position")

    def refuse_faults(self, columns: faults.Sample, as_written: faults.Sample) -> None:
        rows = np.flatnonzero(self.block.kept[: faults.ROWS_EXAMINED])
        sample = {name: values[rows] for name, values in columns.items()}
        found = []
        if "frame" not in self.layout:
            found.append(faults.crowded_frames(sample))
        elif "global_time" in self.layout or "recording" not in self.layout:
            found.append(faults.wandering_times(sample))
        found.append(faults.mismatched_units(sample))
        if _is_ngsim(self.layout) and not self.units_are_given():
            sizes = {
                name: self.leniently(name, faults.ROWS_EXAMINED)[rows]
                for name in SIZES
                if name in self.layout
            }
            found.append(faults.metres({name: as_written[name][rows] for name in LENGTHS} | sizes))
        if any(found):
            raise self.block.sheet.source.error(" It also ".join(filter(None, found)))

    def units_are_given(self) -> bool:
        unstated = (self.layout.keys() & LENGTHS) - self.settings.units.keys()
        return self.settings.ngsim_unit is not None or not unstated


def _hashed(texts: pa.Array) -> np.ndarray:
    """Negative, so that they stay apart from the ids that people write as numbers."""
    coded = texts.dictionary_encode()
    digests = (hashlib.sha256(text.encode()).digest() for text in coded.dictionary.to_pylist())
    numbers = np.array([-1 - int.from_bytes(digest[:8]) % LARGEST_ID for digest in digests], float)
    return numbers[coded.indices.to_numpy()]


def _timestamps(time_ms: np.ndarray) -> pa.Array:
    known = np.abs(time_ms) < 1e14
    microseconds = 1000 * np.where(known, time_ms, 0).astype(np.int64)
    return pa.array(microseconds, TIME, mask=~known)
