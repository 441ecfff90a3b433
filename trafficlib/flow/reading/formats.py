"""The layouts in which detector data comes as a table."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from trafficlib.files.block import Block
from trafficlib.files.sheet import Sheet
from trafficlib.flow.reading.clean import broken_rules, nearest_interval, usual_gap_min
from trafficlib.flow.schema import LANE_FLOWS, MAX_LANES, MEASURES, STEP_MIN
from trafficlib.task import Format, ReadOptions, Rows
from trafficlib.units import MPS_PER_MPH

# A web export's heading for each quantity, and the factor to our unit. Lanes put "lane_N_" first.
EXPORTED = {
    "flow_veh": ("flow_veh_5_minutes", 1.0),
    "speed_mps": ("speed_mph", MPS_PER_MPH),
    "occupancy": ("occupancy", 0.01),
}
EXPORT_PERIODS = {"5_minutes", "hour", "day", "week", "month"}
VDS_ID = re.compile(r"\bVDS\W{0,3}(\d{3,})|station_id=(\d+)", re.IGNORECASE)

# Positions in a Clearinghouse row. Five fields for each lane follow, of which flow is the second.
TIMESTAMP, STATION, DIRECTION, LANE_TYPE = 0, 1, 4, 5
OBSERVED, FLOW, OCCUPANCY, SPEED = 8, 9, 10, 11
STATION_FIELDS, LANE_FIELDS = 12, 5


def _is_web_export(names: list[str]) -> bool:
    endings = tuple(heading for heading, _ in EXPORTED.values())
    measured = any(name.endswith(endings) or "flow_veh_" in name for name in names)
    return measured and not EXPORT_PERIODS.isdisjoint(names) and not _is_own_table(names)


def _read_web_export(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    if "5_minutes" not in sheet.columns:
        raise sheet.source.error("is not by 5 minutes. Export it with a granularity of 5 Minutes.")
    name = _station_name(sheet, options)
    lanes = {
        column: [each for each in _lane_headings(heading) if each in sheet.columns]
        for column, (heading, _) in EXPORTED.items()
    }
    wanted = [
        "5_minutes",
        "lane_points",
        "observed",
        *(heading for heading, _ in EXPORTED.values()),
    ]
    for block in sheet.blocks([*wanted, *(each for some in lanes.values() for each in some)]):
        times = block.time("5_minutes", options.settings.flow.zone, usual_order="month_first")
        values = {"lanes": block.number("lane_points"), "observed_share": block.percent("observed")}
        for column, heading in zip(LANE_FLOWS, _lane_headings("flow_veh_5_minutes"), strict=True):
            if heading in sheet.columns:
                values[column] = block.number(heading)
        for column, (heading, factor) in EXPORTED.items():
            if heading in sheet.columns:
                values[column] = factor * block.number(heading)
            elif lanes[column]:
                values[column] = factor * _from_lanes(block, column, lanes, values["lanes"])
        yield _checked(block, name, times, values)


def _lane_headings(heading: str) -> list[str]:
    short = "occ" if heading == "occupancy" else heading
    return [f"lane_{lane}_{short}" for lane in range(1, MAX_LANES + 1)]


def _from_lanes(
    block: Block, column: str, lanes: dict[str, list[str]], count: np.ndarray
) -> np.ndarray:
    """A station's figure from those of its lanes. A lane that is missing leaves it unknown."""
    values = np.stack([block.number(heading) for heading in lanes[column]])
    given = ~np.isnan(values)
    weights = given.astype(float)
    if column == "speed_mps" and len(lanes["flow_veh"]) == len(values):
        flows = given * np.nan_to_num([block.number(heading) for heading in lanes["flow_veh"]])
        weights = np.where(flows.sum(0) > 0, flows, weights)
    total = np.nansum(values * weights, axis=0)
    if column != "flow_veh":
        total /= np.maximum(weights.sum(0), 1e-9)
    expected = np.where(count > 0, count, max(1, given.any(axis=1).sum()))
    return np.where(given.sum(0) >= expected, total, np.nan)


def _is_clearinghouse(row: list[str]) -> bool:
    return (
        len(row) >= STATION_FIELDS
        and re.match(r"\d+[-/.]\d+[-/.]\d+", row[TIMESTAMP]) is not None
        and re.fullmatch(r"\d[\d.,]*", row[STATION]) is not None
        and row[DIRECTION].upper() in ("N", "S", "E", "W")
        and row[LANE_TYPE].isalpha()
    )


def _read_clearinghouse(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    lane_flows = range(STATION_FIELDS + 1, len(sheet.columns), LANE_FIELDS)
    lanes = dict(zip(LANE_FLOWS, lane_flows, strict=False))
    zone = options.settings.flow.zone
    wanted = [TIMESTAMP, STATION, OBSERVED, FLOW, OCCUPANCY, SPEED, *lanes.values()]
    for block in sheet.blocks(wanted):
        times = block.time(TIMESTAMP, zone, usual_order="month_first")
        # The hourly files have the same first twelve fields.
        _require_five_minutes(sheet, times, "Download the type Station 5-Minute.")
        stations = block.name(STATION, required=True)
        is_id = pc.ascii_is_decimal(stations).fill_null(True).to_numpy(zero_copy_only=False)
        block.reject(~is_id, "the station is not a VDS id")
        values = {column: block.number(at) for column, at in lanes.items()}
        if values:
            count = sum(~np.isnan(flows) for flows in values.values())
            values["lanes"] = np.where(count, count, np.nan)
        values |= {
            "flow_veh": block.number(FLOW),
            "speed_mps": block.number(SPEED) * MPS_PER_MPH,
            "occupancy": block.number(OCCUPANCY),
            "observed_share": block.percent(OBSERVED),
        }
        yield _checked(block, {"station": stations}, times, values)


def _is_own_table(names: list[str]) -> bool:
    return "time" in names and "flow_veh" in names


def _read_own_table(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    if "horizon_min" in sheet.columns:
        raise sheet.source.error("holds forecasts, not measurements. Move it out of the input.")
    measures = [column for column in MEASURES if column in sheet.columns]
    name = _station_name(sheet, options)
    for block in sheet.blocks(["station", "time", *measures]):
        times = block.time("time", options.settings.flow.zone)
        if "flow_veh" not in sheet.settings.units:
            _require_five_minutes(sheet, times, "Flow must be counted over 5 minutes.")
        if "station" in sheet.columns:
            name = {"station": block.name("station", required=True)}
        yield _checked(block, name, times, {column: block.number(column) for column in measures})


def _read_metadata(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    for block in sheet.blocks(["id", "fwy", "dir", "type", "abs_pm"]):
        yield block.rows(
            {
                "station": block.name("id", required=True),
                "freeway": block.text("fwy"),
                "direction": pc.utf8_upper(block.text("dir")),
                "lane_type": pc.utf8_upper(block.text("type")),
                "postmile": block.number("abs_pm"),
            }
        )


def _read_links(sheet: Sheet, options: ReadOptions) -> Iterator[Rows]:
    for block in sheet.blocks(["from", "to"]):
        ends = {
            "station": block.name("from", required=True),
            "downstream": block.name("to", required=True),
        }
        if options.station:  # as the columns of an array are named
            prefix = options.station
            ends = {end: pc.binary_join_element_wise(prefix, ids, "-") for end, ids in ends.items()}
        yield block.rows(ends)


def _station_name(sheet: Sheet, options: ReadOptions) -> dict[str, Any]:
    """The file's own VDS id, else --station, else a guess: the name of its folder."""
    found = VDS_ID.search(" ".join(cell for row in sheet.around for cell in row))
    name = (found[1] or found[2]) if found else options.station
    return {"station": name or sheet.source.folder or sheet.source.stem, "guessed": not name}


def _require_five_minutes(sheet: Sheet, times: np.ndarray, advice: str) -> None:
    gap_min = usual_gap_min(times)
    if gap_min and gap_min > STEP_MIN:
        raise sheet.source.error(f"has a row every {gap_min} minutes, not every 5. {advice}")


def _checked(
    block: Block, name: dict[str, Any], times: np.ndarray, values: dict[str, np.ndarray]
) -> Rows:
    for reason, rows in broken_rules(times, values).items():
        block.reject(rows, reason)
    return block.rows(name | {"time": nearest_interval(times)} | values)


LINKS = Format(
    "links between stations",
    lambda names: {"from", "to"} <= set(names) and len(list(filter(None, names))) <= 3,
    _read_links,
    table="links",
)
FORMATS = [
    Format("PeMS web export", _is_web_export, _read_web_export),
    Format("flow table", _is_own_table, _read_own_table),
    Format("PeMS station_5min", _is_clearinghouse, _read_clearinghouse, header=False),
    Format(
        "PeMS station metadata",
        lambda names: {"id", "fwy", "dir", "abs_pm"} <= set(names),
        _read_metadata,
        table="stations",
    ),
    LINKS,
]
