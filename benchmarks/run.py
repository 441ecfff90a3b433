"""Every comparison of speed, side by side in one run. Tables go to stdout, progress to stderr."""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

import answers
import races
import scaling
from inputs import Inputs
from lives import Lives
from timing import print_table

TABLES = {
    table.__name__: table
    for table in (
        *(races.ingest, races.matching, races.training, races.scoring),
        *(scaling.growth, races.night, answers.predict, answers.latency),
        *(scaling.shapes, scaling.workers),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("tables", nargs="*", help=f"by default all: {', '.join(TABLES)}")
    parser.add_argument("--cache", type=Path, help="keeps the synthetic inputs for another run")
    given = parser.parse_args()
    if unknown := set(given.tables) - set(TABLES):
        parser.error(f"there is no table {min(unknown)}. Choose from {', '.join(TABLES)}")
    if not any((given.data / task).is_dir() for task in ("flow", "accel", "route")):
        parser.error(f"{given.data} holds no flow, accel or route folder. See docs/benchmarks.md")
    with tempfile.TemporaryDirectory(prefix="trafficlib-bench-") as scratch:
        inputs = Inputs(given.data.resolve(), (given.cache or Path(scratch, "inputs")).resolve())
        bench = Lives(inputs, Path(scratch))
        failed = []
        for name in given.tables or TABLES:
            try:
                print_table(name, TABLES[name](bench))
            except Exception:  # such as missing data, which the other tables may not need
                traceback.print_exc()
                failed.append(name)
    sys.exit(f"These tables failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
