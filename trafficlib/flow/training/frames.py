"""Handing the sampled table from Spark to H2O, and clearing up after it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from trafficlib.flow.inputs.features import Named
from trafficlib.runtime.run import Run


@dataclass(frozen=True)
class Frames:
    fit: Any
    validation: Any
    nodes: int
    cores: int  # of the whole H2O cluster
    keys: list[str] = field(default_factory=list)

    def new_key(self) -> str:
        """A name for a model, which is removed with the frames."""
        key = f"flow_{uuid.uuid4().hex}"
        self.keys.append(key)
        return key


@contextmanager
def in_h2o(run: Run, fit: Named, validation: Named) -> Iterator[Frames]:
    context = run.h2o()
    import h2o

    with run.stage("Handing the table to H2O"):
        # One partition each, so that the order of the rows does not depend on the cluster.
        fit_frame, validation_frame = (
            context.asH2OFrame(run.spark.createDataFrame(pd.DataFrame(table)).coalesce(1))
            for table in (fit, validation)
        )
    cores = [node["nthreads"] for node in h2o.cluster().nodes]
    frames = Frames(fit_frame, validation_frame, len(cores), sum(cores))
    try:
        yield frames
    finally:
        for key in (*frames.keys, fit_frame.frame_id, validation_frame.frame_id):
            with suppress(Exception):  # a cluster that died must not hide the error that it caused
                h2o.api(f"DELETE /3/DKV/{key}")
