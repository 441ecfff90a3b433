"""What training shows of itself."""

from collections.abc import Sequence

import numpy as np

from trafficlib.flow.inputs.features import Named
from trafficlib.flow.models.stored import BLEND, Plan
from trafficlib.flow.models.tabular import TARGET
from trafficlib.flow.settings import Space
from trafficlib.flow.training.linear import Linear
from trafficlib.flow.training.search import Trial
from trafficlib.panels import Cell, Chart, Heatmap, Series, Table

SCALED = "The table's target is the flow less its anchor, in units of chance variation."


def candidates(errors: dict[str, float], plan: Plan) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "model": name,
            "validation MAE (vehicles)": round(errors[name], 3),
            "history read": plan.history_read(name),
            f"share of the {BLEND}": round(plan.blend[name], 2) if name in plan.blend else None,
        }
        for name in sorted(errors, key=errors.__getitem__)
    ]
    return Table(title="Candidates and baselines", rows=rows)


def correlations(names: list[str], matrix: np.ndarray) -> Heatmap:
    return Heatmap(
        title="Correlations of the inputs",
        note="Of two inputs that say nearly the same, one is pruned.",
        labels=names,
        values=matrix.round(2).tolist(),
    )


def pruned(dropped: dict[str, str]) -> Table:
    rows: list[dict[str, Cell]] = [{"input": name, "why": why} for name, why in dropped.items()]
    return Table(title="Pruned inputs", rows=rows)


def importance(name: str, growth: dict[str, float]) -> Chart:
    percent = Series(
        name=name, x=list(growth), y=[round(100 * each, 2) for each in growth.values()]
    )
    return Chart(
        kind="bars",
        title="Variable importance",
        note="How much the validation error grows when one input is shuffled.",
        x_label="input",
        y_label="growth of the error (%)",
        views={name: [percent]},
    )


def linear_models(fits: Sequence[Linear], fit: Named, validation: Named) -> Table:
    rows = []
    for each in fits:
        row: dict[str, Cell] = {"model": each.kind, "lambda": each.penalty}
        for part, table in (("training", fit), ("validation", validation)):
            errors = each.model.apply(table) - table[TARGET]
            mse = np.mean(errors**2)
            scores = {
                "MSE": mse,
                "RMSE": np.sqrt(mse),
                "MAE": np.abs(errors).mean(),
                "R²": 1 - mse / max(table[TARGET].var(), 1e-9),
            }
            row |= {f"{part} {name}": round(float(score), 4) for name, score in scores.items()}
        rows.append(row)
    return Table(title="Linear models by lambda", note=SCALED, rows=rows)


def leaderboard(trials: Sequence[Trial]) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "trial": trial.number,
            "validation MAE (scaled)": round(trial.error, 4) if trial.curve else None,
            "outcome": trial.status,
            "epochs run": max(trial.curve, default=0),
            "time (s)": round(trial.seconds, 1),
        }
        | {name: trial.settings.get(name) for name in Space.model_fields}
        | {"hidden": "-".join(map(str, trial.settings["hidden"]))}
        for trial in trials
    ]
    return Table(title="Leaderboard of the grid", note=SCALED, rows=rows)


def learning_curves(trials: Sequence[Trial]) -> Chart:
    curves = [
        Series(
            name=f"trial {trial.number}",
            x=[float(epochs) for epochs in trial.curve],
            y=list(trial.curve.values()),
        )
        for trial in trials
        if trial.curve
    ]
    return Chart(
        title="Learning curves of the grid",
        note="Only the best trials go on to more epochs.",
        x_label="epochs",
        y_label="validation MAE (scaled)",
        views={"all trials": curves},
    )
