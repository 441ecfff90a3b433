"""Our search against H2O's stock grid: python benchmarks/flow_search.py DATA_FOLDER

Both get the same frames of la_2018/el_segundo, the same loss and twelve trials from the paper's
Table 1. The stock grid trains its trials one after another, on all cores, with H2O's defaults.
"""

import sys
import tempfile
import time
from pathlib import Path

from trafficlib.config import load_settings
from trafficlib.flow.models.tabular import TARGET
from trafficlib.flow.settings import Search
from trafficlib.flow.training.course import plan_course
from trafficlib.flow.training.frames import Frames, in_h2o
from trafficlib.flow.training.linear import prune_collinear
from trafficlib.flow.training.search import draw_settings, run_search
from trafficlib.flow.training.survey import survey
from trafficlib.home import Home
from trafficlib.runtime.run import Run
from trafficlib.store.lake import open_lake
from trafficlib.task import TrainRequest

PAPER = Path(__file__).parents[1] / "conf/paper.toml"


def stock_grid(frames: Frames, inputs: list[str], search: Search) -> list[float]:
    from h2o.estimators import H2ODeepLearningEstimator
    from h2o.grid import H2OGridSearch

    grid = H2OGridSearch(
        H2ODeepLearningEstimator(distribution="laplace", seed=0),
        hyper_params=dict(search.space),
        search_criteria={"strategy": "RandomDiscrete", "max_models": search.trials, "seed": 0},
    )
    grid.train(x=inputs, y=TARGET, training_frame=frames.fit, validation_frame=frames.validation)
    return [model.mae(valid=True) for model in grid.models]


def compare(run: Run, folder: Path) -> None:
    course = plan_course(run, open_lake(run.settings, "flow"), TrainRequest())
    found = survey(run, course)
    fit, validation = found.fit, found.validation
    dropped = prune_collinear(fit.table)
    inputs = [name for name in fit.table if name not in (*dropped, TARGET)]
    search = load_settings(folder, PAPER, ["flow.search.halving=true"]).flow.search
    drawn = draw_settings(search.space, search.trials, seed=0)
    with in_h2o(run, fit.table, validation.table) as frames:
        print(f"{frames.fit.nrow:,} rows, {len(inputs)} inputs, {frames.cores} cores")
        searches = {
            "ours": lambda: [
                trial.error for trial in run_search(frames, inputs, drawn, search, 0) if trial.curve
            ],
            "stock": lambda: stock_grid(frames, inputs, search),
        }
        for name, errors_of in searches.items():
            began = time.perf_counter()
            errors = errors_of()
            seconds = time.perf_counter() - began
            print(
                f"{name:<6}{seconds:7.1f} s  {len(errors)} models  MAE {min(errors):.5f}",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Home(folder) as home:
        home.ingest("flow", Path(sys.argv[1]) / "flow/la_2018/el_segundo")
        compare(Run(home.settings), Path(folder))
