"""How time and memory change with the size of the data, its shape, and the number of workers."""

import shutil
from collections.abc import Iterator

import lives
from lives import Lives
from timing import Row

LIGHT = ("--model=mlp", "--set=flow.effort=0.05")


def growth(bench: Lives) -> Iterator[Row]:
    for task in lives.flow, lives.accel, lives.route:
        small, large = task(bench, 1), task(bench, 10)
        for command, usual in small.timings.items():
            tenfold = large.timings[command]
            yield {
                "Task": task.__name__,
                "Command": command,
                "Usual size": str(usual),
                "Ten times that": str(tenfold),
                "Time grows": f"{tenfold.seconds / usual.seconds:.1f}",
                "Python driver (GB)": f"{usual.driver_gb:.2f}, {tenfold.driver_gb:.2f}",
            }


def shapes(bench: Lives) -> Iterator[Row]:
    days = bench.inputs.district(2400, range(20))
    one, many = bench.inputs.as_one_file(days), bench.inputs.as_small_files(days[:4])
    names = {
        one: f"One plain file of {one.stat().st_size / 1e9:.1f} GB",
        many: f"{len(list(many.iterdir())):,} files of one station and day",
    }
    for path, name in names.items():
        timing = bench.new(name).run("ingest", "ingest", "flow", path)
        yield {"`ingest flow`": name, "Time": str(timing)}


def workers(bench: Lives) -> Iterator[Row]:
    """A worker is one of Spark's slots, with its own Python process."""
    inputs = bench.inputs
    commands: dict[str, list] = {
        "`ingest flow`, 13.8 million rows": ["ingest", "flow", *inputs.district(2400, range(20))],
        "`train flow`, `mlp` at a twentieth of the effort": ["train", "flow", *LIGHT],
        "`ingest route`, San Francisco": [
            "ingest",
            "route",
            inputs.cabs(1),
            "--roads",
            inputs.roads(1),
        ],
    }
    homes = {count: bench.new(f"{count} workers") for count in (1, 2)}
    for what, arguments in commands.items():
        one, two = (
            life.run(what, *arguments, f"--set=spark.master=local[{count}]")
            for count, life in homes.items()
        )
        ratio = f"{one.seconds / two.seconds:.2f}"
        yield {"Command": what, "One worker": str(one), "Two": str(two), "Ratio": ratio}
    for life in homes.values():
        shutil.rmtree(life.home)
