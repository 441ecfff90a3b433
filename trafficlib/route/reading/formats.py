"""The layouts of taxi GPS: Porto's polylines, Cabspotting, T-Drive, and a table of fixes."""

import re
import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficlib.arrays import spans
from trafficlib.files.block import Block, Column, set_aside
from trafficlib.files.sheet import Sheet
from trafficlib.route.week import zone_at
from trafficlib.task import Format, ReadOptions, Rows

MAX_POLYLINE_FIXES = 20_000  # Porto's longest has under 4,000
POLYLINE_STEP = np.timedelta64(15, "s")
NUMBER = r"[-+]?\d{1,3}(?:\.\d*)?(?:[eE]-\d\d?)?"
POINT = rf"\[{NUMBER},{NUMBER}\]"
DEGREES = r"[-+]?\d{1,3}(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?"
OFF_EARTH = "a position beyond the range of degrees (are latitude and longitude swapped?)"
# Our name for each column of a table, then others that people use.
HEADINGS = {
    "trip_id": ("trip_id", "id"),
    "taxi_id": ("taxi_id", "cab_id"),
    "occupied": ("occupied", "occupancy"),
    "time": ("time", "timestamp", "datetime", "date_time"),
    "lon": ("lon", "longitude", "lng", "long"),
    "lat": ("lat", "latitude"),
}
PROSE = {"the", "and", "is", "are", "of", "has", "with", "each"}  # a README may name the columns
YES, NO = ("1", "1.0", "1,0", "true", "yes", "t", "y"), ("0", "0.0", "0,0", "false", "no", "f", "n")


def _is_polylines(header: list[str]) -> bool:
    return {"polyline", "timestamp", "trip_id"} <= set(header)


def _read_polylines(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    """A row for each fix, under the line of its trip."""
    for block in sheet.blocks(["trip_id", "taxi_id", "timestamp", "polyline"]):
        polylines = pc.replace_substring_regex(block.text("polyline").fill_null("[]"), r"\s+", "")
        sizes = pc.count_substring(polylines, "[").to_numpy() - 1
        block.reject(_mask(pc.equal(polylines, "[]")), "an empty polyline")
        block.reject(sizes > MAX_POLYLINE_FIXES, f"over {MAX_POLYLINE_FIXES:,} fixes in one trip")
        is_sound = pc.match_substring_regex(polylines, rf"^\[{POINT}(?:,{POINT})*\]$")
        block.reject(~_mask(is_sound), "an unreadable polyline")
        ids, taxis = block.text("trip_id", required=True), block.name("taxi_id")
        # Unix times need no zone, and finding it takes a while.
        is_unix = _mask(pc.utf8_is_digit(block.text("timestamp"))).all()
        numbers = pc.utf8_trim(polylines.filter(block.kept), "[]")
        numbers = pc.split_pattern(pc.replace_substring(numbers, "],[", ","), ",")
        lon, lat = numbers.flatten().cast(pa.float64()).to_numpy().reshape(-1, 2).T
        trip, fix = spans(0 * sizes, sizes * block.kept)
        start = block.time("timestamp", "UTC" if is_unix else _zone(options, lon, lat))
        fixes = pa.table(
            {
                "trip_id": _distinct_ids(ids, taxis, start, polylines).take(trip),
                "taxi_id": taxis.take(trip),
                "time": start[trip] + POLYLINE_STEP * fix,
                "lon": lon,
                "lat": lat,
                "source": np.zeros(len(trip), np.int32),
                "line": block.lines[trip],
            }
        )
        kept, is_off = block.kept[trip], _is_off_earth(lon, lat)
        aside = [block.aside(), set_aside(fixes.filter(kept & is_off), OFF_EARTH)]
        yield Rows(fixes.filter(kept & ~is_off), pa.concat_tables(aside))


def _distinct_ids(
    ids: pa.Array, taxis: pa.Array, start: np.ndarray, polylines: pa.Array
) -> pa.Array:
    """Restore ids that a spreadsheet rounded, and tell apart different trips under one id."""
    restored = []
    seen: dict[str, int] = {}
    seconds = start.astype("datetime64[s]").astype(np.int64).tolist()
    for trip_id, taxi, second, polyline in zip(
        ids.to_pylist(), taxis.to_pylist(), seconds, polylines.to_pylist(), strict=True
    ):
        # Porto's ids are the start, a 6 and the taxi: more digits than a spreadsheet keeps.
        is_long = re.fullmatch(r"\d{19}(\.0)?|\d[.,]?\d*[eE]\+?0?18", trip_id or "")
        if is_long and taxi and not trip_id.endswith(taxi):
            trip_id = f"{second}6{taxi}"
        content = zlib.crc32(f"{taxi} {second} {polyline}".encode())
        if polyline != "[]" and seen.setdefault(trip_id, content) != content:
            trip_id = f"{trip_id}-{content:08x}"
        restored.append(trip_id)
    return pa.array(restored, pa.string())


def _is_cabspotting(row: list[str]) -> bool:
    return bool(re.fullmatch(rf"{DEGREES} {DEGREES} [01] \d{{9,10}}", " ".join(row).strip()))


def _read_cabspotting(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    for block in sheet.blocks(range(4)):
        columns = _position(block, lon=1, lat=0) | {"occupied": _occupied(block, 2)}
        yield block.rows(columns | {"time": block.time(3, "UTC")} | _named_by_file(sheet))


def _is_t_drive(row: list[str]) -> bool:
    # A date and a clock time, a spreadsheet's day number, or a Unix time.
    time = r"[^|]*\d[ T]\d\d?:\d\d[^|]*|\d{5}[.,]\d+|\d{10}"
    return bool(re.fullmatch(rf"[^|]+\|(?:{time})\|{DEGREES}\|{DEGREES}\|*", "|".join(row)))


def _read_t_drive(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    return _read_fixes(sheet, options, {"taxi_id": 0, "time": 1, "lon": 2, "lat": 3})


def _headings(header: list[str] | list[Column]) -> dict[str, Column]:
    found = {ours: [name for name in names if name in header] for ours, names in HEADINGS.items()}
    if found["taxi_id"] and found["trip_id"] == ["id"]:  # beside a taxi, `id` numbers the rows
        found["trip_id"] = []
    return {ours: names[0] for ours, names in found.items() if names}


def _is_table(header: list[str]) -> bool:
    return {"time", "lon", "lat"} <= _headings(header).keys() and PROSE.isdisjoint(header)


def _read_table(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    return _read_fixes(sheet, options, _headings(sheet.columns))


def _read_fixes(sheet: Sheet, options: ReadOptions, column: dict[str, Column]) -> Iterator[Rows]:
    wanted = list(column.values())
    zone = _zone(options, **_position(sheet.first_block(wanted), column["lon"], column["lat"]))
    for block in sheet.blocks(wanted):
        values = _position(block, column["lon"], column["lat"])
        values["time"] = block.time(column["time"], zone)
        ids = {name: _ids(block, column[name]) for name in ("trip_id", "taxi_id") if name in column}
        if ids:
            block.reject(np.all([_mask(each.is_null()) for each in ids.values()], axis=0), "no id")
        if "occupied" in column:
            values["occupied"] = _occupied(block, column["occupied"])
        yield block.rows(values | (ids or _named_by_file(sheet)))


def _ids(block: Block, column: Column) -> pa.Array:
    is_rounded = _mask(pc.match_substring_regex(block.text(column), r"^\d[.,]\d+[eE]\+\d+$"))
    block.reject(is_rounded, "an id that a spreadsheet has rounded (export it as text)")
    return block.name(column)


def _named_by_file(sheet: Sheet) -> dict[str, str | bool]:
    taxi = sheet.source.stem.removeprefix("new_")
    return {"taxi_id": taxi, "guessed": True, "named_by_file": True}


def _position(block: Block, lon: Column, lat: Column) -> dict[str, np.ndarray]:
    position = {"lon": block.number(lon, required=True), "lat": block.number(lat, required=True)}
    block.reject(_is_off_earth(**position), OFF_EARTH)
    return position


def _occupied(block: Block, column: Column) -> pa.Array:
    text = pc.utf8_lower(block.text(column))
    yes, no = (_mask(pc.is_in(text, pa.array(words))) for words in (YES, NO))
    block.reject(~yes & ~no & _mask(text.is_valid()), "occupied is neither 0 nor 1")
    return pa.array(yes, mask=~yes & ~no)


def _zone(options: ReadOptions, lon: np.ndarray, lat: np.ndarray) -> str:
    return options.settings.route.zone or zone_at(lon, lat)


def _is_off_earth(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return (np.abs(lon) > 180) | (np.abs(lat) > 90)


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


FORMATS = (
    Format("Porto polylines", _is_polylines, _read_polylines),
    Format("table of fixes", _is_table, _read_table),
    Format("Cabspotting", _is_cabspotting, _read_cabspotting, header=False),
    Format("T-Drive", _is_t_drive, _read_t_drive, header=False),
)
