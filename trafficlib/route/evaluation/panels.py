"""What an evaluation shows of itself."""

from collections import Counter

import numpy as np

from trafficlib.panels import Cell, Chart, Panel, Series, Table
from trafficlib.route.evaluation.exam import STEPS, Marks

ACCURACY = "Exact junction (share right)"


def evaluation_panels(
    from_gps: dict[str, Marks],
    from_junctions: dict[str, Marks],
    reliability: np.ndarray,
    sums: Counter[str],
) -> list[Panel]:
    ways = {"from raw GPS": from_gps, "from known junctions": from_junctions}
    steps = [str(step + 1) for step in range(STEPS)]
    chart = Chart(
        title="Accuracy by step",
        note="From raw GPS, step 1 is mostly a matter of telling which road the taxi is on.",
        x_label="Junctions ahead",
        y_label=ACCURACY,
        views={
            way: [Series(name=name, x=steps, y=marks.accuracy) for name, marks in models.items()]
            for way, models in ways.items()
        },
    )
    tables = [
        Table(
            title=f"Exact junction, {way}",
            rows=[{"model": name, **by_step(marks)} for name, marks in models.items()],
            printed=True,
        )
        for way, models in ways.items()
    ]
    return [chart, *tables, *_travel_times(sums), _reliability_chart(reliability)]


def by_step(marks: Marks) -> dict[str, Cell]:
    return {f"step {step}": share for step, share in enumerate(marks.accuracy, 1)}


def _travel_times(sums: Counter[str]) -> list[Panel]:
    if not sums["timed"]:
        return []
    methods = {"learned speeds": "learned_error", "one pace per hour": "hourly_error"}
    rows: list[dict[str, Cell]] = [
        {
            "method": name,
            "MAPE (%)": round(100 * sums[key] / sums["timed"], 2),
            "trips": sums["timed"],
        }
        for name, key in methods.items()
    ]
    note = "Fares of 4 minutes or more that match whole, from what was known at departure."
    return [Table(title="Travel time along the driven path", note=note, rows=rows, printed=True)]


def _reliability_chart(reliability: np.ndarray) -> Chart:
    count, chance, right = reliability[:, reliability[0] > 0]
    stated, observed = (chance / count).round(3).tolist(), (right / count).round(3).tolist()
    gap = np.abs(chance - right).sum() / count.sum()
    lines = [
        Series(name="forecasts", x=stated, y=observed),
        Series(name="ideal", x=[0, 1], y=[0, 1]),
    ]
    return Chart(
        title="Do the probabilities hold?",
        note=f"Stated and observed differ by {gap:.3f} on average.",
        x_label="Stated probability",
        y_label="Share right",
        views={"all steps": lines},
    )
