"""Dividing a span of the lake into Spark tasks: by group of stations, and by time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from trafficlib.flow.grids import days_of, read_day, read_history
from trafficlib.flow.inputs.scene import Reach, Readings
from trafficlib.flow.models.stored import Group
from trafficlib.flow.schema import DAY, step_from
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake

BATCH_WINDOWS = 2048  # small enough for a batch's arrays to stay in the processor's cache
MAX_PIECE_STEPS = 28 * DAY
TOTALS = {"first": "min", "last": "max", "flows": "sum", "measured": "sum"}


@dataclass(frozen=True)
class Piece:
    group: Group
    moments: range
    end: int  # nothing from this step on may be read

    def read(self, lake: Lake, reach: Reach) -> Readings:
        """With the day after, which holds the last targets and settles the last day's health."""
        steps = range(
            reach.steps_behind(self.moments).start, min(self.end, self.moments.stop + 2 * DAY)
        )
        return Readings(read_history(lake, self.group.stations, steps), reach)


def batches(moments: np.ndarray, stations: int) -> Iterator[np.ndarray]:
    size = max(1, BATCH_WINDOWS // stations)
    return (moments[start : start + size] for start in range(0, len(moments), size))


def stored_steps(lake: Lake) -> np.ndarray:
    """From the first to the last step of each stored day. Days with no data are not in it."""
    spans = [(part.start, part.end) for part in lake.parts().values()]
    return np.concatenate(
        [np.arange(step_from(start), step_from(end) + 1) for start, end in spans if start and end]
    )


def census(run: Run, lake: Lake, steps: range) -> pd.DataFrame:
    """By station: its `first` and `last` step with a flow, how many `flows`, and `measured`."""
    work = partial(_count, lake, steps, run.settings.flow.min_observed_share)
    counts = run.map_many(work, days_of(lake, steps), "Listing the stations")
    return (
        pd.concat(counts).groupby(level=0).agg(TOTALS)
        if counts
        else pd.DataFrame(columns=list(TOTALS))
    )


def divide(
    lake: Lake, groups: Sequence[Group], moments: range, *, end: int, windows: int, slots: int
) -> list[Piece]:
    """Pieces of at most about `windows` forecasts, enough to keep every slot busy."""
    stored = stored_steps(lake)
    stored = stored[(stored >= moments.start) & (stored < moments.stop)]
    pieces = []
    for group in groups:
        count = max(-(-len(stored) * len(group.stations) // windows), -(-slots // len(groups)))
        for share in np.array_split(stored, count):
            while len(share):
                near, share = np.split(share, [np.searchsorted(share, share[0] + MAX_PIECE_STEPS)])
                pieces.append(Piece(group, range(near[0], near[-1] + 1), end))
    return pieces


def _count(lake: Lake, steps: range, min_observed_share: float, day: int) -> pd.DataFrame:
    history = read_day(lake, day)
    step = np.array(history.steps)[:, None]
    has_flow = ~np.isnan(history.flow) & (step >= steps.start) & (step < steps.stop)
    flow_step = np.where(has_flow, step, np.nan)
    counts = {
        "first": np.fmin.reduce(flow_step),
        "last": np.fmax.reduce(flow_step),
        "flows": has_flow.sum(axis=0),
        "measured": (has_flow & history.measured(min_observed_share)).sum(axis=0),
    }
    return pd.DataFrame(counts, index=history.stations)
