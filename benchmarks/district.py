"""A synthetic district of 2,400 stations: python benchmarks/district.py DATA_FOLDER [DAYS]

Its days are one real Clearinghouse day, under six sets of station ids, with seeded noise and lanes.
So they serve for time, memory and size, and say nothing of accuracy.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from timing import measure, timed

PEERS = Path(__file__).with_name("district_peers.py")
COPIES = 6
DAYS = 20  # 14 million rows, or 2 GB of text
SMALL_FILES = 10_000
PLAIN = csv.WriteOptions(include_header=False, quoting_style="none")


def district_day(real: pd.DataFrame, day: int) -> pa.Table:
    random = np.random.default_rng(day)
    rows = pd.concat([real.assign(c1=real["c1"] + 10**7 * copy) for copy in range(COPIES)])
    rows = rows.sort_values("c0", kind="stable")
    date = f"{pd.Timestamp('2019-06-03') + pd.Timedelta(days=day):%m/%d/%Y}"
    rows["c0"] = rows["c0"].astype("category").cat.rename_categories(lambda at: date + at[10:])
    lanes = random.poisson(rows["c9"].fillna(0).to_numpy() / 4, (4, len(rows)))
    rows["c9"] = rows["c9"] * 0 + lanes.sum(0)
    table = pa.Table.from_pandas(rows, preserve_index=False)
    table = table.set_column(0, "c0", table["c0"].cast(pa.string()))
    columns, size = table.columns, len(table)
    for flows in lanes:
        lane = pa.array(flows, mask=rows["c9"].isna().to_numpy())
        columns += [pa.repeat(10, size), lane, table["c10"], table["c11"], pa.repeat(1, size)]
    columns += 4 * [*4 * [pa.nulls(size, pa.int8())], pa.repeat(0, size)]
    return pa.table(columns, names=[str(at) for at in range(len(columns))])


def write_district(data: Path, folder: Path, days: int) -> int:
    """As daily files, as one plain file, and the first days as one small file a station."""
    [source] = (data / "flow/clearinghouse").glob("*station_5min*")
    real = pd.read_csv(source, names=[f"c{at}" for at in range(12)])
    for name in "daily", "small":
        (folder / name).mkdir()
    count = small = 0
    with (folder / "one.txt").open("wb") as one:
        for day in range(days):
            csv.write_csv(rows := district_day(real, day), text := pa.BufferOutputStream(), PLAIN)
            one.write(content := text.getvalue().to_pybytes())
            (folder / "daily" / f"{day}.txt.gz").write_bytes(gzip.compress(content, 1))
            count += len(rows)
            lines, stations = content.splitlines(keepends=True), len(rows) // 288
            for station in range(min(stations, SMALL_FILES - small)):
                (folder / "small" / f"{small}.txt").write_bytes(b"".join(lines[station::stations]))
                small += 1
    return count


def main(data: Path, folder: Path, days: int) -> None:
    rows, home = write_district(data, folder, days), folder / "home"
    ours_s = timed(
        f"ingest {rows:,} rows, daily .gz files", home, "ingest", "flow", folder / "daily"
    )
    for peer in "spark", "pandas":
        command: list[str | Path] = [sys.executable, PEERS, peer, folder / "daily", folder / peer]
        measure(f"  a {peer} script", command, against_s=ours_s)
    size_gb = (folder / "one.txt").stat().st_size / 1e9
    timed(
        f"ingest one file of {size_gb:.1f} GB", folder / "a", "ingest", "flow", folder / "one.txt"
    )
    timed(f"ingest {SMALL_FILES:,} small files", folder / "b", "ingest", "flow", folder / "small")
    # Barely trained: what follows costs the same whatever the weights are.
    timed("train mlp, effort 0.01", home, "train", "flow", "--model=mlp", "--set=flow.effort=0.01")
    timed("evaluate", home, "evaluate", "flow")
    timed("predict 2,400 stations", home, "predict", "flow", "--output", folder / "forecast.csv")
    timed("report", home, "report")
    print(f"The report has {(home / 'report/index.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch), int(sys.argv[2]) if sys.argv[2:] else DAYS)
