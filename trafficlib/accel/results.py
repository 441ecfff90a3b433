"""The tables and charts that `train` and `evaluate` show."""

from collections.abc import Iterable

import numpy as np

from trafficlib.accel.examples import Examples
from trafficlib.accel.features import STATISTICS
from trafficlib.accel.frames import FRAME_S, HISTORY, HORIZON, HORIZONS_S, SHORTEST_HISTORY
from trafficlib.accel.model import Model
from trafficlib.accel.scores import (
    BASELINES,
    BEST_COMBINATION,
    IDM,
    ZERO,
    Errors,
    Example,
    Scores,
    by_cluster,
    off_road,
)
from trafficlib.accel.training import CELLS, Outcome
from trafficlib.panels import Cell, Chart, Number, Panel, Series, Table

SPANS = {"1 s": 10, "2 s": 20, "5 s": 50}
HISTORIES = {HISTORY: "10 s", SHORTEST_HISTORY: "2 s"}
Row = dict[str, Cell]


def training_notes(examples: Examples, share: float) -> list[str]:
    train, validation = examples.train.windows, examples.validation.windows
    notes = [
        f"Fitted on {len(train):,} windows of {train.vehicles():,} vehicles, and chosen on "
        f"{len(validation):,} windows of {validation.vehicles():,} others."
    ]
    if share < 1:
        notes.append(f"That is a {share:.1%} sample of the vehicles; accel.max_rows sets its size.")
    if examples.reused:
        notes.append("Started from the previous version's clusters and weights.")
    return notes


def evaluation_notes(scores: Scores, name: str) -> list[str]:
    counts = scores.counts
    filled = HORIZON * counts["windows"] - int(scores.errors[HISTORY, name].count.sum())
    return [
        f"Scored {counts['windows']:,} windows of {counts['vehicles']:,} unseen vehicles; "
        f"{counts['short_windows']:,} of them have under 10 s of history.",
        f"Left out {filled:,} interpolated targets, and {counts['unscored_vehicles']:,} vehicles "
        "with no unbroken 7 s.",
        *_clustering_verdict(scores),
    ]


def training_panels(outcome: Outcome) -> list[Panel]:
    model, mixture = outcome.model, outcome.model.encoder.mixture
    sizes, *criteria = mixture.criteria.T
    curves = [
        Series(name=name, x=_numbers(curve[:, 0]), y=_numbers(curve[:, 1] ** 0.5))
        for name, curve in outcome.curves.items()
    ]
    typical: list[Row] = [
        {"feature": name}
        | {f"cluster {n}": _number(value, 2) for n, value in enumerate(values, start=1)}
        for name, values in zip(STATISTICS, mixture.typical.T, strict=True)
    ]
    driver: Row = {name: _number(value, 2) for name, value in model.driver._asdict().items()}
    return [
        Table(title="Clusters", rows=_cluster_rows(model), printed=True),
        Chart(
            title="AIC and BIC",
            note="Lower is better. The number of clusters with the lowest sum is kept.",
            x_label="Clusters",
            y_label="Criterion",
            views={
                "": [
                    Series(name=name, x=_numbers(sizes), y=_numbers(values))
                    for name, values in zip(("AIC", "BIC"), criteria, strict=True)
                ]
            },
        ),
        Table(title="The 16 features of each cluster", rows=typical),
        Chart(
            title="Learning curves",
            x_label="Steps",
            y_label="Validation RMSE (m/s²)",
            views={"": curves},
        ),
        Table(title=f"The calibrated {IDM}", rows=[driver]),
    ]


def _cluster_rows(model: Model) -> list[Row]:
    mixture, rows = model.encoder.mixture, []
    for cluster, description in enumerate(mixture.descriptions()):
        row: Row = {"cluster": cluster + 1, "description": description}
        row["share (%)"] = _number(100 * mixture.weights[cluster], 1)
        if "hybrid" in model.candidates:
            [name] = model.candidates["hybrid"].experts[cluster]
            row["better network"] = f"shared {name}" if name in CELLS else model.networks[name].kind
        rows.append(row)
    return rows


def evaluation_panels(scores: Scores, model: Model, name: str) -> list[Panel]:
    views = {example.label: _example_series(example) for example in scores.examples}
    return [
        *(_skill_table(scores, model, name, history) for history in HISTORIES),
        _skill_by_frame(scores, name),
        Chart(
            title="Example forecasts",
            note="The band is the 90% interval.",
            x_label="Time from the last frame seen (s)",
            y_label="Acceleration (m/s²)",
            views=views,
        ),
        *(_cluster_table(scores, model, name, history) for history in HISTORIES),
    ]


def _clustering_verdict(scores: Scores) -> list[str]:
    """Whether clustering helped, for each kind of network that was trained both ways."""
    pairs = {"mlp": "mlp_clusters"} | {cell: by_cluster(cell) for cell in CELLS}
    changes = [
        f"{shared} {scores.errors[HISTORY, clustered].rmse / rmse - 1:+.1%}"
        for shared, clustered in pairs.items()
        if {(HISTORY, shared), (HISTORY, clustered)} <= scores.errors.keys()
        and (rmse := scores.errors[HISTORY, shared].rmse)
    ]
    return [f"Clustering changes the RMSE by: {', '.join(changes)}."] if changes else []


def _skill_table(scores: Scores, model: Model, name: str, history: int) -> Table:
    zero, rows = scores.errors[history, ZERO], []
    for shown in dict.fromkeys([name, off_road(name), *model.candidates, *BASELINES]):
        if errors := scores.errors.get((history, shown)):
            row: Row = {"model": shown}
            for span, frames in SPANS.items():
                row[f"skill {span}"] = _number(errors[:, :frames].skill(zero[:, :frames]))
            row["RMSE (m/s²)"], row["MAE (m/s²)"] = _number(errors.rmse), _number(errors.mae)
            rows.append(row | {"coverage (%)": _number(100 * errors.coverage, 1)})
    return Table(
        title=f"Skill with {HISTORIES[history]} of history",
        note="Skill is 1 - MSE / MSE of zero, over all frames up to the horizon.",
        rows=rows,
        printed=True,
    )


def _skill_by_frame(scores: Scores, name: str) -> Chart:
    def series(history: int, shown: str) -> Series:
        errors, zero = scores.errors[history, shown], scores.errors[history, ZERO]
        skills = (errors[:, n : n + 1].skill(zero[:, n : n + 1]) for n in range(HORIZON))
        return Series(name=shown, x=_numbers(HORIZONS_S), y=_numbers(skills))

    shown = [each for each in (name, off_road(name), IDM, ZERO) if (HISTORY, each) in scores.errors]
    return Chart(
        title="Skill frame by frame",
        note="NGSIM is smoothed over later frames, which nearly gives away the first two.",
        x_label="Horizon (s)",
        y_label="Skill",
        views={
            f"{label} of history": [series(history, each) for each in shown]
            for history, label in HISTORIES.items()
        },
    )


def _example_series(example: Example) -> list[Series]:
    ahead_s = _numbers(HORIZONS_S)
    before_s = _numbers(FRAME_S * np.arange(1 - len(example.past), 1))
    accel, lower, upper = map(_numbers, example.forecast)
    return [
        Series(name="actual", x=before_s + ahead_s, y=_numbers([*example.past, *example.actual])),
        Series(name="forecast", x=ahead_s, y=accel, lower=lower, upper=upper),
    ]


def _cluster_table(scores: Scores, model: Model, name: str, history: int) -> Table:
    """The paper's Tables 3 and 4 or, with 2 s of history, its Table 5."""
    errors = {shown: sums for (frames, shown), sums in scores.errors.items() if frames == history}
    paper = BEST_COMBINATION in errors
    networks: dict[str, Errors] = {cell: errors[by_cluster(cell)] for cell in CELLS if paper}
    networks[f"shared {name}" if name in CELLS else name] = errors[name]
    networks[ZERO] = errors[ZERO]
    clusters = range(len(model.encoder.mixture))
    parts = {shown: [sums[n : n + 1] for n in clusters] for shown, sums in networks.items()}
    rows = [_row(f"cluster {n + 1}", shown, [parts[shown][n]]) for n in clusters for shown in parts]
    rows += [_row("weighted average", shown, parts[shown]) for shown in parts]
    if paper:
        best = [errors[BEST_COMBINATION][n : n + 1] for n in clusters]
        rows.append(_row(BEST_COMBINATION, "lstm or gru", best))
        rows += [_row("unclustered", cell, [errors[cell]]) for cell in CELLS]
    return Table(
        title=f"By cluster, with {HISTORIES[history]} of history",
        note="Errors are in m/s². The best combination was chosen on validation vehicles.",
        rows=rows,
        printed=name == "hybrid",
    )


def _row(data: str, network: str, parts: list[Errors]) -> Row:
    """As in the paper, the parts' errors are averaged by their size, not pooled."""
    sizes = np.array([part.count.sum() for part in parts])
    row: Row = {"data": data, "network": network, "frames": int(sizes.sum())}
    for span, frames in SPANS.items():
        measures = np.array([[part[:, :frames].rmse, part[:, :frames].mae] for part in parts])
        rmse, mae = sizes @ np.nan_to_num(measures) / sizes.sum() if sizes.any() else [np.nan] * 2
        row |= {f"RMSE {span}": _number(rmse), f"MAE {span}": _number(mae)}
    return row


def _number(value: float, digits: int = 3) -> Number:
    return round(float(value), digits) if np.isfinite(value) else None


def _numbers(values: Iterable[float]) -> list[Number]:
    return [_number(value) for value in values]
