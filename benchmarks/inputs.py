"""Large synthetic inputs, made by repeating real data. They say nothing of accuracy.

Each function returns its path in `cache`, and writes it only if it is not there yet.
"""

import gzip
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import osmium
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

FIRST_DAY = pd.Timestamp("2019-06-03")
DAY_S = 86_400
DAY_MS = 1000 * DAY_S
TILE_DEGREES = 0.3  # wider than the city, so that its fares to the airport stay off the next copy
TILE_IDS = 10**7
PLAIN = csv.WriteOptions(include_header=False, quoting_style="none")


@dataclass(frozen=True)
class Inputs:
    data: Path
    cache: Path

    def district(self, stations: int, days: range) -> list[Path]:
        """Daily Clearinghouse files of 52 columns: one real day, with seeded noise and lanes.

        The ids are those of `metadata`, so neighbours lie as far apart in a file as real ones do.
        """
        [source] = (self.data / "flow/clearinghouse").glob("*station_5min*")
        real = pd.read_csv(source, names=[f"c{at}" for at in range(12)])
        ids = pd.read_csv(self.metadata(), sep="\t")["ID"][:stations]
        by_station = [rows for _, rows in real.groupby("c1")]
        rows = pd.concat(by_station[at % len(by_station)].assign(c1=i) for at, i in enumerate(ids))
        rows = rows.sort_values("c0", kind="stable").astype({"c0": "category"})

        def daily(day: int) -> Path:
            return self._once(
                f"district-{stations}/{day:02}.txt.gz",
                lambda path: path.write_bytes(gzip.compress(_district_day(rows, day), 1)),
            )

        return [daily(day) for day in days]

    def as_one_file(self, days: list[Path]) -> Path:
        def write(path: Path) -> None:
            with path.open("wb") as file:
                file.writelines(gzip.decompress(day.read_bytes()) for day in days)

        return self._once(f"{days[0].parent.name}-{len(days)}-days.txt", write)

    def as_small_files(self, days: list[Path]) -> Path:
        """One for each station and day."""

        def write(folder: Path) -> None:
            folder.mkdir()
            for number, day in enumerate(days):
                lines = gzip.decompress(day.read_bytes()).splitlines(keepends=True)
                for station in range(stations := len(lines) // 288):
                    path = folder / f"{number}-{station}.txt"
                    path.write_bytes(b"".join(lines[station::stations]))

        return self._once(f"{days[0].parent.name}-{len(days)}-days-small", write)

    def metadata(self) -> Path:
        return self.data / "flow/clearinghouse/d12_text_meta.txt"

    def tracks(self, copies: range, first_frames: int | None = None) -> Path:
        """US-101 again and again, each copy a day later and so in recordings of its own."""

        def write(path: Path) -> None:
            rows = csv.read_csv(self.data / "accel/us101.csv.gz")
            if first_frames:
                table = rows.to_pandas()
                recording = table["Global_Time"] - 100 * table["Frame_ID"]
                age = table.groupby([recording, "Vehicle_ID"])["Frame_ID"].rank()
                rows = rows.filter(age.to_numpy() <= first_frames)
            at = rows.column_names.index("Global_Time")
            with csv.CSVWriter(path, rows.schema) as writer:
                for copy in copies:
                    later = pc.add(rows[at], copy * DAY_MS)
                    writer.write(rows.set_column(at, "Global_Time", later))

        return self._once(f"tracks-{copies.start}-{copies.stop}-{first_frames or 'all'}.csv", write)

    def roads(self, copies: int) -> Path:
        """San Francisco's map, side by side with copies of itself."""

        def write(path: Path) -> None:
            source = self.data / "route/sf/roads.osm.pbf"
            with osmium.SimpleWriter(osmium.io.File(str(path), "pbf")) as writer:
                for kind in osmium.osm.NODE, osmium.osm.WAY:
                    for copy in range(copies):
                        for item in osmium.FileProcessor(source, kind):
                            writer.add(_moved(item, copy))

        return self._once(f"roads-{copies}.osm.pbf", write)

    def cabs(self, copies: int, *, next_day: bool = False) -> Path:
        """Its cabs, once on each copy of the map. Their `next_day` is that of a week before."""

        def write(folder: Path) -> None:
            folder.mkdir()
            spaced = csv.WriteOptions(include_header=False, delimiter=" ")
            cabs = self._real_cabs()
            end_s = max(cab["time"].max() for cab in cabs.values())
            for name, cab in cabs.items():
                if next_day:
                    cab = cab.assign(time=cab["time"] + 7 * DAY_S)
                    cab = cab[cab["time"].between(end_s + 1, end_s + DAY_S)]
                for copy in range(copies):
                    east, north = _offset(copy)
                    moved = cab.assign(lat=cab["lat"] + north, lon=cab["lon"] + east).round(5)
                    rows = pa.Table.from_pandas(moved, preserve_index=False)
                    csv.write_csv(rows, folder / f"{name}{copy}.txt", spaced)

        return self._once(f"cabs-{copies}{'-next' * next_day}", write)

    def trips(self, count: int) -> Path:
        """The first halves of the newest real fares, each under an id of its own."""

        def write(path: Path) -> None:
            rows = pd.concat(self._real_cabs(), names=["taxi_id"]).reset_index(level=0)
            rows = rows.sort_values(["taxi_id", "time"], ignore_index=True)
            changed = (rows["occupied"].diff() != 0) | ~rows["time"].diff().between(0, 300)
            fares = rows.assign(trip_id=changed.cumsum()).query("occupied == 1")
            by_trip = fares.groupby("trip_id")["time"]
            size = by_trip.transform("size")
            halves = fares[(size >= 3) & (by_trip.cumcount() <= size // 2)]
            newest = halves.groupby("trip_id")["time"].min().nlargest(count).index
            assert len(newest) == count
            halves[halves["trip_id"].isin(newest)].to_csv(path, index=False)

        return self._once(f"trips-{count}.csv", write)

    def _real_cabs(self) -> dict[str, pd.DataFrame]:
        columns = ["lat", "lon", "occupied", "time"]
        paths = sorted((self.data / "route/sf/cabs").glob("new_*"))
        return {
            path.name.split(".")[0]: pd.read_csv(path, sep=" ", names=columns) for path in paths
        }

    def _once(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.cache / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache) as unfinished:
                write(draft := Path(unfinished) / path.name)
                draft.rename(path)
        return path


def _district_day(real: pd.DataFrame, day: int) -> bytes:
    date = f"{FIRST_DAY + pd.Timedelta(days=day):%m/%d/%Y}"
    flow, size = real["c9"], len(real)
    lanes = np.random.default_rng(day).poisson(flow.fillna(0).to_numpy() / 4, (4, size))
    rows = real.assign(
        c0=real["c0"].cat.rename_categories(lambda time: date + time[10:]),
        c9=flow * 0 + lanes.sum(0),
    )
    table = pa.Table.from_pandas(rows, preserve_index=False)
    columns = [table["c0"].cast(pa.string()), *table.columns[1:]]
    for flows in lanes:
        lane = pa.array(flows, mask=flow.isna().to_numpy())
        columns += [pa.repeat(10, size), lane, table["c10"], table["c11"], pa.repeat(1, size)]
    columns += 4 * [*4 * [pa.nulls(size, pa.int8())], pa.repeat(0, size)]
    text = pa.BufferOutputStream()
    csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), text, PLAIN)
    return text.getvalue().to_pybytes()


def _offset(copy: int) -> tuple[float, float]:
    return TILE_DEGREES * (copy % 4), TILE_DEGREES * (copy // 4)


def _moved(item: object, copy: int) -> object:
    shift, (east, north) = copy * TILE_IDS, _offset(copy)
    if isinstance(item, osmium.osm.Node):
        return item.replace(id=item.id + shift, location=(item.lon + east, item.lat + north))
    assert isinstance(item, osmium.osm.Way)
    return item.replace(id=item.id + shift, nodes=[node.ref + shift for node in item.nodes])
