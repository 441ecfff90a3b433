"""Whether a new batch looks like the stored history of the same stations."""

from functools import lru_cache

import pandas as pd

from trafficlib.flow.schema import DAY, HOUR, steps_of, time_of
from trafficlib.store.lake import Lake

HISTORY_DAYS = 7
MIN_USUAL_FLOW_VEH = 10  # quieter hours are too noisy to judge by
# How far the median station may leave its usual range. A holiday stays within these; a count per
# hour or per lane, or km/h for mph, does not.
RATIO_LIMITS = {"flow_veh": 2.5, "speed_mps": 1.4, "occupancy": 10.0}
QUANTITIES = list(RATIO_LIMITS)


def doubts(before: Lake, after: Lake, shards: list[int]) -> list[str]:
    """What is wrong with the first implausible day, if there is one."""
    stored = before.shards()

    @lru_cache(maxsize=HISTORY_DAYS + 1)
    def stored_day(shard: int) -> pd.DataFrame:
        return _day(before, shard)

    for shard in shards:
        new = _day(after, shard)
        if shard in stored:
            old = stored_day(shard).reindex(new.index)
            new = new[(new.ne(old) & new.notna()).any(axis=1)]
        nearest = sorted(stored, key=lambda other: abs(other - shard))[:HISTORY_DAYS]
        history = [stored_day(other).reindex(new.index) for other in nearest]
        if len(new) and (found := _stuck(new, history) + _out_of_range(new, history)):
            return [f"On {time_of(shard * DAY):%Y-%m-%d} (UTC), {doubt}." for doubt in found]
    return []


def _day(lake: Lake, shard: int) -> pd.DataFrame:
    rows = lake.read(shards=[shard], columns=["station", "time", *QUANTITIES])
    assert rows is not None
    frame = rows.drop_columns("time").to_pandas().assign(slot=steps_of(rows["time"]) % DAY)
    return frame.set_index(["station", "slot"])


def _stuck(new: pd.DataFrame, history: list[pd.DataFrame]) -> list[str]:
    past = pd.concat([day["flow_veh"] for day in history], axis=1)
    busy = past.median(axis=1) >= MIN_USUAL_FLOW_VEH
    flow = new["flow_veh"][busy].dropna()
    by_station = flow.groupby("station").agg(["count", "nunique"]).query(f"count >= {HOUR}")
    if (share := (by_station["nunique"] == 1).mean()) >= 0.5:
        return [f"{share:.0%} of the stations report one unchanging flow: is the feed stuck?"]
    # PeMS itself fills gaps from a week before, so only the nearest day counts as a replay.
    if len(flow) >= HOUR and (flow == history[0]["flow_veh"].reindex(flow.index)).mean() > 0.95:
        return ["the flows repeat those of the nearest stored day: is the feed stuck?"]
    return []


def _out_of_range(new: pd.DataFrame, history: list[pd.DataFrame]) -> list[str]:
    found = []
    for column, limit in RATIO_LIMITS.items():
        past = pd.concat([day[column] for day in history], axis=1)
        both = pd.DataFrame({"new": new[column], "low": past.min(axis=1), "high": past.max(axis=1)})
        both = both[both["low"] > 0].dropna()
        if len(both) < HOUR:
            continue
        sums = both.groupby("station").sum()
        above, below = ((sums["new"] / sums[edge]).median() for edge in ("high", "low"))
        if above > limit or below < 1 / limit:
            ratio = above if above > limit else below
            found.append(f"{column} is {ratio:.2g} times what is usual: are its units wrong?")
    return found
