"""Small detector files for the tests of what all tasks share."""

from datetime import datetime, timedelta

from trafficlib.config import load_settings
from trafficlib.files.find import find_sources
from trafficlib.files.read import read_clean
from trafficlib.task import ReadOptions, intake_of

HEADER = ["station", "time", "flow_veh", "speed_mps"]


def flow_rows(station="a", count=30, start=datetime(2018, 3, 20), flow=100):
    """Row i has a flow of `flow` + i, and a speed of 20.5 + i % 7."""
    times = (start + timedelta(minutes=5 * at) for at in range(count))
    return [
        [station, f"{time:%Y-%m-%d %H:%M}", str(flow + at), str(20.5 + at % 7)]
        for at, time in enumerate(times)
    ]


def as_text(rows, separator=",", header=HEADER):
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def write(path, rows, **style):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_text(rows, **style))
    return path


def check(*paths, task="flow", pairs=()):
    """The clean rows, those set aside, and the account."""
    options = ReadOptions(load_settings(pairs=pairs))
    return read_clean(intake_of(task), find_sources(paths), options)
