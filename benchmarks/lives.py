"""A home's life, from first file to first night, with every command timed. Defaults throughout.

Each life runs once, when a table first asks for it. `scale` is 1 for the usual size, or 10.
"""

import shutil
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from inputs import Inputs
from timing import Timing, timed

DAYS = 56
REBUILD = ("ingest", "train", "evaluate", "predict", "report")
PEMS08_SPLIT = ("--validate-from", "2016-08-07T04:40", "--until", "2016-08-19T13:55")
ACROSS_TOWN = ("--from", "37.7749,-122.4194", "--to", "37.8024,-122.4058")


@dataclass
class Life:
    name: str
    home: Path
    timings: dict[str, Timing] = field(default_factory=dict)

    def run(self, label: str, *arguments: str | Path) -> Timing:
        self.timings[label] = timed(f"{self.name}, {label}", self.home, *arguments)
        return self.timings[label]

    def forecast(self, label: str, *arguments: str | Path) -> Timing:
        return self.run(label, *arguments, "--output", self.home / "answer.parquet")

    def ask(self, task: str, path: Path) -> Timing:
        """A `predict` that is no part of this life's record."""
        output = "--output", self.home / "answer.parquet"
        return timed(f"{self.name}, predict {path.name}", self.home, "predict", task, path, *output)

    def rebuild(self, task: str, files: list[Path], *options: str | Path) -> None:
        self.run("check", "check", task, *files)
        self.run("ingest", "ingest", task, *files, *options)
        self.run("train", "train", task)
        self.run("evaluate", "evaluate", task)
        self.forecast("predict", "predict", task)
        self.run("report", "report")

    def night(self, task: str, new: Path) -> None:
        inbox = self.home / "inbox" / task
        inbox.mkdir(parents=True)
        (shutil.copytree if new.is_dir() else shutil.copy)(new, inbox / new.name)
        assert '"challenger": 2' in self.run("nightly", "nightly").printed
        self.run("batches undo", "batches", "undo", f"{task}-2")


@dataclass(frozen=True)
class Lives:
    inputs: Inputs
    homes: Path

    def new(self, name: str) -> Life:
        return Life(name, self.homes / name.replace(" ", "-").replace(",", ""))


@cache
def flow(lives: Lives, scale: int) -> Life:
    life = lives.new(f"{240 * scale:,} stations")
    *days, next_day = lives.inputs.district(240 * scale, range(DAYS + 1))
    life.rebuild("flow", [*days, lives.inputs.metadata()])
    life.forecast("predict, a day's file", "predict", "flow", next_day)
    life.forecast("predict, eight weeks of files", "predict", "flow", *days)
    life.night("flow", next_day)
    return life


@cache
def accel(lives: Lives, scale: int) -> Life:
    life, copies = lives.new(f"US-101 x {5 * scale}"), 5 * scale
    life.rebuild("accel", [lives.inputs.tracks(range(copies))])
    vehicles = lives.inputs.tracks(range(24 * scale), first_frames=100)
    life.forecast("predict, many vehicles", "predict", "accel", vehicles)
    life.night("accel", lives.inputs.tracks(range(copies, copies + 1)))
    return life


@cache
def route(lives: Lives, scale: int) -> Life:
    life, inputs = lives.new(f"San Francisco x {scale}"), lives.inputs
    life.rebuild("route", [inputs.cabs(scale)], "--roads", inputs.roads(scale))
    life.forecast("predict, many trips", "predict", "route", inputs.trips(10_000 * scale))
    life.forecast("congestion", "congestion")
    life.forecast("recommend", "recommend", *ACROSS_TOWN)
    life.night("route", inputs.cabs(scale, next_day=True))
    return life


@cache
def pems08(lives: Lives) -> Life:
    life, folder = lives.new("PEMS08"), lives.inputs.data / "flow/pems08"
    options = "--start", "2016-07-01T00:00", "--links", folder / "distance.csv"
    life.run("ingest", "ingest", "flow", folder / "PEMS08.npz", *options)
    life.run("train", "train", "flow", *PEMS08_SPLIT)
    return life
