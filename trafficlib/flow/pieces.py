"""Dividing a span of the lake into Spark tasks: by group of stations, and by time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from trafficlib.flow.inputs.history import History, shards_of
from trafficlib.flow.inputs.scene import Reach, Readings
from trafficlib.flow.models.stored import Group
from trafficlib.flow.schema import DAY, step_from, steps_of, time_of
from trafficlib.runtime.run import Run
from trafficlib.store.lake import Lake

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
        return Readings(History.read(lake, self.group.stations, steps), reach)


def stored_steps(lake: Lake) -> np.ndarray:
    """From the first to the last step of each stored day. Days with no data are not in it."""
    spans = [(part.start, part.end) for part in lake.parts().values()]
    return np.concatenate(
        [np.arange(step_from(start), step_from(end) + 1) for start, end in spans if start and end]
    )


def census(run: Run, lake: Lake, steps: range) -> pd.DataFrame:
    """By station: its `first` and `last` step with a flow, how many `flows`, and `measured`."""
    shards = shards_of(lake, steps)
    tasks = min(len(shards), run.slots)
    work = partial(_count, lake, steps, run.settings.flow.min_observed_share)
    counts = run.map(work, [shards[at::tasks] for at in range(tasks)], "Listing the stations")
    return _total(counts) if counts else pd.DataFrame(columns=list(TOTALS))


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


def _count(lake: Lake, steps: range, min_observed_share: float, shards: list[int]) -> pd.DataFrame:
    within = (pc.field("time") >= time_of(steps.start)) & (pc.field("time") < time_of(steps.stop))
    columns = ["station", "time", "flow_veh", "observed_share"]
    counts = []
    for shard in shards:
        rows = lake.read(shards=[shard], columns=columns, where=within)
        assert rows is not None
        has_flow = rows["flow_veh"].is_valid().to_numpy()
        step = np.where(has_flow, steps_of(rows["time"]), np.nan)
        measured = has_flow & ~(rows["observed_share"].to_numpy() < min_observed_share)
        each = {"first": step, "last": step, "flows": has_flow, "measured": measured}
        names = rows["station"].dictionary_encode().to_pandas()
        counts.append(pd.DataFrame(each).groupby(names, observed=True).agg(TOTALS))
    return _total(counts)


def _total(counts: list[pd.DataFrame]) -> pd.DataFrame:
    return (
        pd.concat(each.set_axis(each.index.astype(str)) for each in counts)
        .groupby(level=0)
        .agg(TOTALS)
    )
