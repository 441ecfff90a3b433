"""The paper's method from end to end: prune the inputs, fit the linear models, search the grid."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trafficlib.errors import InputError
from trafficlib.flow.inputs.features import Named
from trafficlib.flow.models.stored import DNN, MOJO, Chosen
from trafficlib.flow.models.tabular import TARGET, Dense
from trafficlib.flow.training import linear, panels
from trafficlib.flow.training.frames import Frames, in_h2o
from trafficlib.flow.training.mojo import read_mojo
from trafficlib.flow.training.search import draw_settings, run_search
from trafficlib.panels import Panel
from trafficlib.runtime.run import Run


@dataclass
class Fitted:
    models: dict[str, Dense] = field(default_factory=dict)
    chosen: Chosen = field(default_factory=Chosen)
    panels: list[Panel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def train_in_h2o(
    run: Run, wanted: Collection[str], fit: Named, validation: Named, earlier: Chosen, folder: Path
) -> Fitted:
    """What `earlier` chose is trained again without a search."""
    if fit[TARGET].std() <= 1e-4:
        raise InputError("The training flows never vary, so there is nothing to learn from them.")
    fitted = Fitted(panels=[panels.correlations(*linear.correlations(fit))])
    dropped = linear.prune_collinear(fit)
    inputs = [name for name in fit if name not in (*dropped, TARGET)]
    tables = ({name: table[name] for name in (*inputs, TARGET)} for table in (fit, validation))
    with in_h2o(run, *tables) as frames:
        # Ridge is always fitted, because the network's inputs are pruned by it.
        kinds = [kind for kind in linear.ALPHAS if kind in wanted or kind == "ridge"]
        with run.stage("Fitting the linear models"):
            penalties = [
                (kind, penalty)
                for kind in kinds
                for penalty in earlier.lambdas_for(kind, run.settings.flow.search.lambdas)
            ]
            _fit_linear(fitted, linear.fit_linear(frames, inputs, penalties), fit, validation)
        if DNN in wanted:
            dropped |= linear.prune_unimportant(fitted.models["ridge"], fit)
            inputs = [name for name in inputs if name not in dropped]
            with run.stage("Searching the grid"):
                _search(fitted, run, frames, inputs, earlier.network, folder)
    fitted.models = {name: model for name, model in fitted.models.items() if name in wanted}
    name = DNN if DNN in wanted else next(iter(fitted.models))
    growth = linear.importance(fitted.models[name], validation, run.settings.seed)
    fitted.panels += [panels.importance(name, growth), panels.pruned(dropped)]
    return fitted


def _fit_linear(fitted: Fitted, fits: list[linear.Linear], fit: Named, validation: Named) -> None:
    for each in sorted(fits, key=lambda each: linear.table_error(each.model, validation)):
        fitted.models.setdefault(each.kind, each.model)
        fitted.chosen.lambdas.setdefault(each.kind, each.penalty)
    fitted.panels.append(panels.linear_models(fits, linear.thinned(fit), validation))


def _search(
    fitted: Fitted,
    run: Run,
    frames: Frames,
    inputs: list[str],
    winner: dict[str, Any] | None,
    folder: Path,
) -> None:
    search, seed = run.settings.flow.search, run.settings.seed
    drawn = [winner] if winner else draw_settings(search.space, search.trials, seed)
    trials = run_search(frames, inputs, drawn, search, seed)
    trials[0].model.download_mojo(str(folder / MOJO))
    fitted.models[DNN] = read_mojo(folder / MOJO)
    fitted.chosen.network = trials[0].settings
    fitted.panels += [panels.leaderboard(trials), panels.learning_curves(trials)]
    fitted.notes += [
        f"Trial {trial.number} of the grid: {trial.status}."
        for trial in trials
        if trial.status.startswith(("diverged", "failed", "out of time"))
    ]
