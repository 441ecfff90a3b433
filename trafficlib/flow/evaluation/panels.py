"""What an evaluation shows of itself."""

import math

import numpy as np

from trafficlib.flow.evaluation.scores import mae, measures
from trafficlib.flow.evaluation.tally import EXAMPLE_HORIZON, Tally
from trafficlib.flow.health_panels import bad_days, bad_days_table
from trafficlib.flow.inputs.health import GOOD, STATUSES
from trafficlib.flow.models.stored import Plan
from trafficlib.flow.schema import HORIZONS, STEP_MIN, time_of
from trafficlib.panels import Cell, Chart, Panel, Series, Table, rounded_all
from trafficlib.times import show_time

MINUTES = [STEP_MIN * horizon for horizon in range(1, HORIZONS + 1)]
FLOW = "vehicles per 5 minutes"


def all_panels(total: Tally, name: str, plan: Plan) -> list[Panel]:
    return [
        _examples(total, plan.reach.zone),
        _overall(total, plan),
        _error_by_horizon(total),
        _by_horizon(total, name),
        _every_horizon(total),
        _health_by_day(total),
        bad_days_table(bad_days(total.stations, total.status.items()), "test data"),
        _stations(total, name),
    ]


def _measures(sums: np.ndarray) -> dict[str, Cell]:
    return {name: score and round(score, 4) for name, score in measures(sums).items()}


def _overall(total: Tally, plan: Plan) -> Table:
    ranked = sorted(total.sums.items(), key=lambda item: mae(item[1]))
    rows = [
        {"model": name, **_measures(sums), "history read": plan.history_read(name)}
        for name, sums in ranked
    ]
    return Table(
        title="All horizons together", note=f"Errors are in {FLOW}.", rows=rows, printed=True
    )


def _by_horizon(total: Tally, name: str) -> Table:
    sums = total.sums[name]
    coverage = 100 * total.covered / np.maximum(sums[0].sum(axis=1), 1)
    rows = [
        {"horizon (min)": minutes, **_measures(sums[:, at]), "coverage (%)": round(coverage[at], 1)}
        for at, minutes in enumerate(MINUTES)
    ]
    return Table(title=f"{name} by horizon", rows=rows, printed=True)


def _every_horizon(total: Tally) -> Table:
    rows = [
        {"horizon (min)": minutes, "model": name, **_measures(sums[:, at])}
        for at, minutes in enumerate(MINUTES)
        for name, sums in total.sums.items()
    ]
    return Table(title="Every model by horizon", rows=rows)


def _error_by_horizon(total: Tally) -> Chart:
    views = {
        measure: [
            Series(
                name=name,
                x=[float(minutes) for minutes in MINUTES],
                y=[measures(sums[:, at])[measure] for at in range(HORIZONS)],
            )
            for name, sums in total.sums.items()
        ]
        for measure in ("MAE", "RMSE")
    }
    return Chart(title="Error by horizon", x_label="horizon (min)", y_label=FLOW, views=views)


def _examples(total: Tally, zone: str) -> Chart:
    views = {}
    for station, points in sorted(total.examples.items()):
        steps = range(min(points), max(points) + 1)
        times = [show_time(time_of(step), zone)[:16] for step in steps]
        columns = zip(*(points.get(step, [math.nan] * 4) for step in steps), strict=True)
        flow, lower, upper, actual = (rounded_all(column, 1) for column in columns)
        views[station] = [
            Series(name="forecast", x=times, y=flow, lower=lower, upper=upper),
            Series(name="actual", x=times, y=actual),
        ]
    return Chart(
        title=f"Forecast {MINUTES[EXAMPLE_HORIZON]} minutes ahead",
        note="The last two days of the test data. The band is the 90% interval.",
        x_label="local time",
        y_label=FLOW,
        views=views,
    )


def _health_by_day(total: Tally) -> Chart:
    days = sorted(total.status)
    counts = np.array([np.bincount(total.status[day], minlength=len(STATUSES)) for day in days])
    series = [
        Series(name=status, x=[str(day) for day in days], y=counts[:, at].tolist())
        for at, status in enumerate(STATUSES)
        if counts[:, at].any()
    ]
    return Chart(
        kind="bars", title="Detector health", x_label="day", y_label="stations", views={"": series}
    )


def _stations(total: Tally, name: str) -> Table:
    sums = total.sums[name].sum(axis=1)
    good_days = sum(status == GOOD for status in total.status.values()) + np.zeros(
        sums.shape[1], int
    )
    rows: list[dict[str, Cell]] = [
        {
            "station": station,
            "MAE": round(mae(sums[:, at]), 2) if sums[0, at] else "unscored",
            "forecasts scored": int(sums[0, at]),
            "healthy days": int(good_days[at]),
        }
        for at, station in enumerate(total.stations)
    ]
    return Table(title="Stations", rows=rows)
