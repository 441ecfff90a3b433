"""The random-discrete grid over H2O's deep network, with successive halving.

All trials train side by side for one epoch. The best third go on from their checkpoints for three
times as long, and so on. A trial that stops improving keeps its best checkpoint.
"""

import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from trafficlib.errors import RunError
from trafficlib.flow.models.tabular import TARGET
from trafficlib.flow.settings import Search, Space
from trafficlib.flow.training.frames import Frames

FACTOR = 3
FINALISTS = 2
MIN_GAIN = 0.003  # of the validation error, for a trial to go on
ADAPTIVE_ONLY = ("rho", "epsilon")
MANUAL_ONLY = ("rate", "rate_annealing", "momentum_start", "momentum_stable")
HIDDEN_DROPOUT = 0.1  # H2O's own 0.5 starves networks this small
RUNNING = "running"
# A seeded trial takes one core, and so wastes nothing on contention. But it runs where its frame
# lies, so on several nodes each trains on its share of the rows and the weights are averaged.
ON_ONE_NODE: dict[str, Any] = {"reproducible": True}
ACROSS_NODES: dict[str, Any] = {"replicate_training_data": False, "train_samples_per_iteration": 0}


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    status: str = RUNNING
    curve: dict[int, float] = field(default_factory=dict)  # validation MAE by epochs
    seconds: float = 0
    model: Any = None  # at its best checkpoint

    @property
    def error(self) -> float:
        return min(self.curve.values(), default=math.inf)


def draw_settings(space: Space, count: int, seed: int) -> list[dict[str, Any]]:
    """Distinct draws, fewer if the space runs out. Each holds only settings that take effect."""
    chance = random.Random(seed)
    drawn: list[dict[str, Any]] = []
    for _ in range(100 * count):
        settings = {name: chance.choice(choices) for name, choices in space}
        for name in MANUAL_ONLY if settings["adaptive_rate"] else ADAPTIVE_ONLY:
            del settings[name]
        if settings not in drawn:
            drawn.append(settings)
        if len(drawn) == count:
            break
    return drawn


def run_search(
    frames: Frames, inputs: list[str], drawn: list[dict[str, Any]], search: Search, seed: int
) -> list[Trial]:
    """Every trial, best first, each with what became of it."""
    trials = [Trial(number, settings) for number, settings in enumerate(drawn, 1)]
    deadline = time.monotonic() + search.budget_s
    running, epochs = trials, 1
    with ThreadPoolExecutor(frames.cores) as pool:
        while running:
            rung = [(trial, frames, inputs, epochs, deadline, seed) for trial in running]
            for future in [pool.submit(_advance, *arguments) for arguments in rung]:
                future.result()
            places = max(FINALISTS, len(running) // FACTOR) if search.halving else len(running)
            for trial in sorted(running, key=lambda trial: trial.error)[places:]:
                if trial.status == RUNNING:
                    trial.status = "outranked"
            running = [trial for trial in running if trial.status == RUNNING]
            epochs *= FACTOR
    trials.sort(key=lambda trial: trial.error)
    if trials[0].model is None:
        outcomes = "; ".join(dict.fromkeys(trial.status for trial in trials))
        raise RunError(f"No trial of the grid gave a model: {outcomes}. See flow.search.")
    return trials


def _with_fixed_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A trial's settings, with those that are the same for all."""
    fixed: dict[str, Any] = {"distribution": "laplace"}  # which minimises the absolute error
    if settings["activation"].endswith("WithDropout"):
        fixed["hidden_dropout_ratios"] = [HIDDEN_DROPOUT] * len(settings["hidden"])
    return settings | fixed


def _advance(
    trial: Trial, frames: Frames, inputs: list[str], epochs: int, deadline: float, seed: int
) -> None:
    from h2o.exceptions import H2OResponseError

    began = time.monotonic()
    if began >= deadline:
        trial.status = "out of time"
        return
    epochs = min(epochs, trial.settings["epochs"])
    try:
        model = _train(trial, frames, inputs, epochs, deadline - began, seed)
        error = float(model.mae(valid=True))
    except (OSError, H2OResponseError) as failure:  # a job that failed, not a lost connection
        cause = " ".join(str(failure).partition("stacktrace")[0].split())[-200:]
        trial.status = "diverged" if "unstable" in str(failure) else f"failed: {cause}"
        return
    finally:
        trial.seconds += time.monotonic() - began
    if not math.isfinite(error):
        trial.status = "diverged"
        return
    if epochs == trial.settings["epochs"]:
        trial.status = "finished"
    elif error > (1 - MIN_GAIN) * trial.error:
        trial.status = "stopped improving"
    if error < trial.error:
        trial.model = model
    trial.curve[epochs] = error


def _train(
    trial: Trial, frames: Frames, inputs: list[str], epochs: int, limit_s: float, seed: int
) -> Any:
    from h2o.estimators import H2ODeepLearningEstimator

    model = H2ODeepLearningEstimator(
        **_with_fixed_settings(trial.settings) | {"epochs": epochs},
        model_id=frames.new_key(),
        checkpoint=trial.model.model_id if trial.model else None,
        max_runtime_secs=limit_s,
        seed=seed + trial.number,
        **(ON_ONE_NODE if frames.nodes == 1 else ACROSS_NODES),
        # Scoring on a sample of the frame makes H2O lose models that train at the same time.
        score_training_samples=0,
        score_interval=1e6,  # the rungs do the scoring and the stopping
        stopping_rounds=0,
        regression_stop=-1,
        overwrite_with_best_model=False,
        variable_importances=False,
    )
    model.train(x=inputs, y=TARGET, training_frame=frames.fit, validation_frame=frames.validation)
    return model
