"""What an evaluation shows of itself."""

import numpy as np

from trafficlib.accel.evaluation.scores import (
    BASELINES,
    BEST_COMBINATION,
    ZERO,
    Errors,
    Example,
    Scores,
    by_cluster,
    off_road,
)
from trafficlib.accel.frames import FRAME_S, HISTORY, HORIZON, HORIZONS_S, SHORTEST_HISTORY
from trafficlib.accel.models.idm import IDM
from trafficlib.accel.models.model import Model
from trafficlib.accel.models.network import CELLS
from trafficlib.panels import Cell, Chart, Panel, Series, Table, rounded, rounded_all

SPANS = {"1 s": 10, "2 s": 20, "5 s": 50}
HISTORIES = {HISTORY: "10 s", SHORTEST_HISTORY: "2 s"}
Row = dict[str, Cell]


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
                row[f"skill {span}"] = rounded(errors[:, :frames].skill(zero[:, :frames]))
            row["RMSE (m/s²)"], row["MAE (m/s²)"] = rounded(errors.rmse), rounded(errors.mae)
            rows.append(row | {"coverage (%)": rounded(100 * errors.coverage, 1)})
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
        return Series(name=shown, x=rounded_all(HORIZONS_S), y=rounded_all(skills))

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
    ahead_s = rounded_all(HORIZONS_S)
    before_s = rounded_all(FRAME_S * np.arange(1 - len(example.past), 1))
    accel, lower, upper = map(rounded_all, example.forecast)
    return [
        Series(
            name="actual", x=before_s + ahead_s, y=rounded_all([*example.past, *example.actual])
        ),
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
        row |= {f"RMSE {span}": rounded(rmse), f"MAE {span}": rounded(mae)}
    return row
