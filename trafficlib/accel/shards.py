"""Dividing the lake's recordings among Spark tasks."""

from trafficlib.store.lake import Lake

ROWS_PER_TASK = 500_000  # small recordings share a task


def shard_groups(lake: Lake) -> list[list[int]]:
    """Shards in order, gathered into tasks."""
    groups: list[list[int]] = []
    rows = ROWS_PER_TASK
    for shard, part in lake.parts().items():
        if rows + part.rows > ROWS_PER_TASK:
            groups.append([])
            rows = 0
        groups[-1].append(shard)
        rows += part.rows
    return groups
