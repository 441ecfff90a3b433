"""How well each reference has matched a station over the last hours."""

import numpy as np

from trafficlib.arrays import pieces
from trafficlib.flow.inputs.references import LAST_WEEK, REFERENCES, SMOOTHED, TYPICAL, WEEKLY
from trafficlib.flow.schema import DAY, HOUR

BLOCK_CELLS = 160_000  # a few stations at a time stay in the processor's cache
SPANS = {"3h": 3 * HOUR, "8h": 8 * HOUR, "24h": DAY}
JITTER_SPANS = {"4h": 4 * HOUR, "24h": DAY}


def noise_scale(flow: np.ndarray) -> np.ndarray:
    """Counts vary by chance as their square root does."""
    return 2.5 * np.sqrt(flow + 10)


def track_record(flow: np.ndarray, references: np.ndarray) -> dict[str, np.ndarray]:
    """Inputs as (row, station), each from that row and the day before it. Zero where unknown.

    Jitter is how the error changes from step to step. It is low where PeMS has copied some of the
    lanes from that reference, which the errors' size alone does not show.
    """
    blocks = [
        _record(flow[:, some], references[..., some])
        for some in pieces(flow.shape[1], 1 + BLOCK_CELLS // len(flow))
    ]
    return {name: np.hstack([block[name] for block in blocks]) for name in blocks[0]}


def _record(flow: np.ndarray, references: np.ndarray) -> dict[str, np.ndarray]:
    errors = (flow - references[: LAST_WEEK + 2]) / noise_scale(flow / 2 + references[WEEKLY] / 2)
    record = {}

    def keep(name: str, values: np.ndarray) -> None:
        record[name] = np.nan_to_num(values).astype(np.float16)

    for at in (WEEKLY, TYPICAL):
        for span, mean in _rolling_means(errors[at], SPANS).items():
            keep(f"{REFERENCES[at]}_surplus_{span}", np.arcsinh(mean))
    for at in (WEEKLY, TYPICAL, LAST_WEEK):
        for span, mean in _rolling_means(np.abs(errors[at]), {"24h": DAY}).items():
            keep(f"{REFERENCES[at]}_miss_{span}", np.log(mean + 0.02) + 1)
    usual = _log_jitter(errors[SMOOTHED])
    for at, error in enumerate(errors):
        for span, jitter in (usual if at == SMOOTHED else _log_jitter(error)).items():
            value = jitter + 1 if at == SMOOTHED else np.arcsinh(4 * (jitter - usual[span]))
            keep(f"{REFERENCES[at]}_jitter_{span}", value)
    return record


def _log_jitter(error: np.ndarray) -> dict[str, np.ndarray]:
    change = np.abs(np.diff(error, axis=0, prepend=np.float32(np.nan)))
    return {
        span: np.log(mean + 0.02) for span, mean in _rolling_means(change, JITTER_SPANS).items()
    }


def _rolling_means(values: np.ndarray, spans: dict[str, int]) -> dict[str, np.ndarray]:
    """Of what is not NaN among the last so many rows, or NaN."""
    sums = np.nancumsum(values, axis=0, dtype=np.float64)
    counts = np.cumsum(~np.isnan(values), axis=0, dtype=np.int32)
    means = {}
    for name, rows in spans.items():
        count = counts[rows:] - counts[:-rows]
        means[name] = np.full(values.shape, np.nan, np.float32)
        np.divide(sums[rows:] - sums[:-rows], count, out=means[name][rows:], where=count > 0)
    return means
