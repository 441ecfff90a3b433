"""trafficlib against its peers, each pair one after the other on the same cores."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import lives
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from lives import Life, Lives
from timing import Row, Timing, measure

from trafficlib.flow.inputs.features import inputs_at
from trafficlib.flow.inputs.scene import Scene
from trafficlib.flow.models.stored import DNN, MOJO, Models
from trafficlib.flow.models.tabular import table_of
from trafficlib.flow.pieces import Piece, stored_steps
from trafficlib.home import Home
from trafficlib.store.lake import open_lake

PEERS = Path(__file__).with_name("peers")
QUICK = ("--model=mlp", "--set=flow.members=1", "--set=flow.effort=0.1")
SCORED_MOMENTS = 2016  # a week of PEMS08: 4.1 million rows


def ingest(bench: Lives) -> Iterator[Row]:
    files = {
        "flow": ("13.8 million rows", bench.inputs.district(2400, range(20))),
        "accel": ("11.5 million rows", [bench.inputs.tracks(range(50))]),
    }
    for task, (size, paths) in files.items():
        life = bench.new(f"{task} race")
        ours = life.run("ingest", "ingest", task, *paths)
        for peer in "Spark", "pandas":
            script = PEERS / f"ingest_{task}.py"
            theirs = measure(f"{peer} script", script, peer.lower(), life.home / peer, *paths)
            yield _row(f"`ingest {task}`, {size}", ours, f"A {peer} script", theirs)


def matching(bench: Lives) -> Iterator[Row]:
    city = bench.inputs.data / "route/sf"
    files = city / "cabs", "--roads", city / "roads.osm.pbf"
    ours = bench.new("route race").run("ingest", "ingest", "route", *files)
    theirs = measure("fastmm script", PEERS / "fastmm_route.py", bench.inputs.data)
    yield _row("`ingest route`, 2.75 million fixes", ours, "A `fastmm` script", theirs)


def training(bench: Lives) -> Iterator[Row]:
    """Our whole command, against the peer's time from reading the file to a fitted model."""
    default, quick = lives.pems08(bench), bench.new("PEMS08, quick")
    shutil.copytree(default.home / "lake", quick.home / "lake")
    quick.run("train", "train", "flow", *lives.PEMS08_SPLIT, *QUICK)
    errors = {"quick": _test_mae(quick), "defaults": _test_mae(default)}
    for strategy in "direct", "recursive":
        array = bench.inputs.data / "flow/pems08/PEMS08.npz"
        theirs = measure(f"LightGBM, {strategy}", PEERS / "lightgbm_flow.py", array, strategy)
        result = json.loads(theirs.printed)
        theirs.seconds = result["seconds"]
        peer = f"mlforecast and LightGBM, {strategy}: MAE {result['mae']:.2f}"
        for life, (name, error) in zip((quick, default), errors.items(), strict=True):
            what = f"`train flow` on PEMS08, {name}: MAE {error:.2f}"
            yield _row(what, life.timings["train"], peer, theirs)


def scoring(bench: Lives) -> Iterator[Row]:
    home, folder = Home(lives.pems08(bench).home), bench.homes / "scoring"
    mojo = home.load("flow").version.folder / MOJO
    _write_network_inputs(home, folder / "rows")
    ours, theirs = (
        measure(f"score, {way}", PEERS / "score_mojo.py", way, mojo, folder / "rows", folder / way)
        for way in ("numpy", "sparkling")
    )
    first, second = (
        pq.read_table(folder / way).sort_by("id")["prediction"].to_numpy()
        for way in ("numpy", "sparkling")
    )
    peer = f"Sparkling Water's MOJO transform: equal within {np.abs(first - second).max():.0e}"
    yield _row(f"Scoring `dnn`, {len(first) / 1e6:.1f} million rows", ours, peer, theirs)


def night(bench: Lives) -> Iterator[Row]:
    for task in lives.flow, lives.accel, lives.route:
        for life in task(bench, 1), task(bench, 10):
            steps = [life.timings[step] for step in lives.REBUILD]
            rebuild = Timing(
                sum(each.seconds for each in steps), max(each.peak_gb for each in steps)
            )
            what = f"A night, `{task.__name__}`, {life.name}"
            yield _row(what, life.timings["nightly"], "A full rebuild", rebuild)


def _row(what: str, ours: Timing, peer: str, theirs: Timing) -> Row:
    ratio = f"{theirs.seconds / ours.seconds:.2f}"
    return {"What": what, "Ours": str(ours), "Peer": peer, "Its": str(theirs), "Ratio": ratio}


def _test_mae(life: Life) -> float:
    """As the literature scores it: raw targets, with only the zeros masked."""
    life.forecast("evaluate", "evaluate", "flow")
    rows = pd.read_parquet(life.home / "answer.parquet", columns=["flow_veh", "actual"])
    return (rows["flow_veh"] - rows["actual"])[rows["actual"] > 0].abs().mean()


def _write_network_inputs(home: Home, folder: Path) -> None:
    """The table that `dnn` reads for the newest moments, in files of 12 hours."""
    models, lake = Models.load(home.load("flow").version.folder), open_lake(home.settings, "flow")
    [group], end = models.groups_of(models.plan.groups[0]), stored_steps(lake)[-1]
    piece = Piece(group, range(end - SCORED_MOMENTS, end), end)
    scene = Scene(piece.read(lake, models.plan.reach), piece.moments)
    folder.mkdir(parents=True)
    for number, moments in enumerate(np.reshape(piece.moments, (-1, 144))):
        table = table_of(inputs_at(scene, moments, models.neighbours(group)))
        columns = {
            name: np.broadcast_to(table.columns[name], table.anchor.shape).ravel()
            for name in models.plan.dense[DNN][0]
        }
        ids = np.arange(table.anchor.size) + number * table.anchor.size
        pq.write_table(pa.table(columns | {"id": ids}), folder / f"{number}.parquet")
