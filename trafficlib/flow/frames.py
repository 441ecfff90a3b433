"""Handing the sampled table from Spark to H2O, and clearing up after it.

Each trial trains on one core, which is seeded and wastes nothing on contention. It runs on the node
that holds its frame, so every node gets a copy.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import pandas as pd

from trafficlib.flow.features import Named
from trafficlib.runtime.run import Run

COPIES_TRIED_PER_NODE = 8  # H2O places a frame by the hash of its name


class Frames:
    fit: Any
    validation: Any

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.cores = 0
        self._idle: SimpleQueue[tuple[str, Any]] = SimpleQueue()

    def new_key(self) -> str:
        """A name for a model or a frame, which is removed at the end."""
        key = f"flow_{uuid.uuid4().hex}"
        self.keys.append(key)
        return key

    def add_core(self, node: str, fit: Any) -> None:
        self.cores += 1
        self._idle.put((node, fit))

    @contextmanager
    def idle_core(self) -> Iterator[tuple[str, Any]]:
        """The address of a node with a core to spare, and its copy of the training frame."""
        core = self._idle.get()
        try:
            yield core
        finally:
            self._idle.put(core)


@contextmanager
def in_h2o(run: Run, fit: Named, validation: Named) -> Iterator[Frames]:
    run.h2o()
    import h2o

    frames = Frames()
    try:
        with run.stage("Handing the table to H2O"):
            _fill(frames, run, fit, validation)
        yield frames
    finally:
        with suppress(Exception):  # a cluster that died must not hide the error that it caused
            for key in frames.keys:
                h2o.api(f"DELETE /3/DKV/{key}")


def _fill(frames: Frames, run: Run, fit: Named, validation: Named) -> None:
    import h2o

    # One partition makes one chunk, which lies whole on one node.
    fit_rows, validation_rows = (
        run.spark.createDataFrame(pd.DataFrame(table)).coalesce(1) for table in (fit, validation)
    )
    frames.validation = run.h2o().asH2OFrame(validation_rows, frames.new_key())
    cores = {node["ip_port"]: node["nthreads"] for node in h2o.cluster().nodes}
    wanted = min(len(cores), run.settings.flow.search.trials)
    copies: dict[str, Any] = {}
    for _ in range(COPIES_TRIED_PER_NODE * wanted):
        frames.fit = run.h2o().asH2OFrame(fit_rows, frames.new_key())
        copies.setdefault(list(cores)[_home_of(frames.fit) if len(cores) > 1 else 0], frames.fit)
        if len(copies) == wanted:
            break
    for core in range(max(cores.values())):  # in turns, so that a few trials use every node
        for node, copy in copies.items():
            if core < cores[node]:
                frames.add_core(node, copy)


def _home_of(frame: Any) -> int:
    """The position, among the cluster's nodes, of the one that holds the frame's rows."""
    import h2o

    summary = h2o.api(f"GET /3/Frames/{frame.frame_id}/summary")["frames"][0]
    return next(
        at for at, row in enumerate(summary["distribution_summary"]["number_of_rows"]) if row
    )
