"""Fits one network with torch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trafficlib.accel.frames import HORIZON, HORIZONS_S
from trafficlib.accel.inputs.encoder import Inputs
from trafficlib.accel.models.network import Network
from trafficlib.accel.settings import RecurrentSettings
from trafficlib.accel.training.jobs import Fitted, Job
from trafficlib.arrays import pieces

CHECK_EVERY_STEPS = 100
PATIENCE_CHECKS = 6
FINE_TUNING_PATIENCE_CHECKS = 2
FINE_TUNING_SHARE = 0.25  # of the learning rate, and of the most steps
AVERAGED_STEPS = 300
CURVE_WINDOWS = 100


class Module(nn.Module):
    """The torch twin of `models.network.Network`."""

    def __init__(self, job: Job, inputs: Inputs) -> None:
        super().__init__()
        settings, clusters = job.settings, inputs.clusters.shape[1]
        self.kind, self.reads_context, self.recurrent = job.kind, True, None
        width = clusters
        if isinstance(settings, RecurrentSettings):
            self.reads_context = settings.context
            cell = {"lstm": nn.LSTM, "gru": nn.GRU}[job.kind]
            self.recurrent = cell(
                3 * settings.frames_per_step, settings.units, batch_first=True, bidirectional=True
            )
            width += 2 * settings.units
        width += inputs.context.shape[1] if self.reads_context else 0
        widths = [width] + [settings.dense_units] * settings.dense_layers
        self.dense = nn.ModuleList(nn.Linear(size, settings.dense_units) for size in widths[:-1])
        self.frame_weights = np.where(HORIZONS_S <= 1, settings.near_weight, 1).astype(np.float32)
        self.dropout = nn.Dropout(settings.dropout)
        self.accel = nn.Linear(sum(widths[:2]), HORIZON)
        self.spread = nn.Linear(sum(widths[:2]), HORIZON)
        # It starts by predicting zero, and deaf to the clusters until it is trained on them.
        for parameter in *self.accel.parameters(), *self.spread.parameters():
            nn.init.zeros_(parameter)
        if self.dense:
            nn.init.zeros_(self.get_parameter("dense.0.weight")[:, :clusters])

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        parts = [self.tensor(inputs.clusters)]
        if self.reads_context:
            parts.append(self.tensor(inputs.context))
        if self.recurrent is not None:
            steps = inputs.sequences().reshape(len(inputs), -1, self.recurrent.input_size)
            last = self.recurrent(self.tensor(steps))[1]
            parts += self.dropout(last[0] if self.kind == "lstm" else last).unbind()
        state = torch.cat(parts, dim=1)
        if self.dense:
            hidden = functional.silu(self.dense[0](state))
            for layer in self.dense[1:]:
                hidden = hidden + functional.silu(layer(self.dropout(hidden)))
            state = torch.cat([state, hidden], dim=1)
        return self.accel(state), functional.softplus(self.spread(state.detach()))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.accel.weight.device)

    def loss(self, inputs: Inputs) -> Tensor:
        """The weighted squared error, plus that of the spread, which cannot affect the forecast."""
        accel, spread = self(inputs)
        actual = self.tensor(inputs.windows.actual())
        errors = actual.nan_to_num() - accel
        misses = errors.square() + (errors.detach().abs() - spread).square()
        return (misses * actual.isfinite() * self.tensor(self.frame_weights)).mean()

    @torch.no_grad()
    def mse(self, inputs: Inputs) -> float:
        self.eval()
        parts = (inputs[piece] for piece in pieces(len(inputs), 1024))
        accel = np.concatenate([self(part)[0].cpu().numpy() for part in parts])
        return float(np.nanmean(np.square(inputs.windows.actual() - accel)))

    def export(self) -> Network:
        weights = {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
        return Network(self.kind, self.reads_context, weights)


@dataclass(frozen=True)
class Progress:
    """The weights after some steps, with their validation error."""

    steps: int
    mse: float
    module: Module


def fit_network(
    job: Job,
    train: Inputs,
    validation: Inputs,
    *,
    threads: int,
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Fitted:
    """Fit on a GPU if there is one, and otherwise on `threads` cores."""
    torch.set_num_threads(threads)
    torch.manual_seed(job.seed)
    train, validation = _own_share(job, train), _own_share(job, validation)
    module = Module(job, train).to("cuda" if torch.cuda.is_available() else "cpu")
    if job.start is not None:
        module.load_state_dict({k: module.tensor(v.copy()) for k, v in job.start.weights.items()})
    schedule = _for_epochs if job.settings.epochs else _until_no_better
    patience = FINE_TUNING_PATIENCE_CHECKS if job.start else PATIENCE_CHECKS
    curve: list[tuple[int, float]] = []
    for progress in schedule(job, module, train, validation):
        watch(progress)
        curve.append((progress.steps, progress.mse))
        checks_since_best = len(curve) - 1 - np.nanargmin([mse for _, mse in curve])
        if checks_since_best == 0 or job.settings.epochs:
            kept = progress.module.export()
        elif checks_since_best >= patience:
            break
    return Fitted(kept, np.array(curve))


def _own_share(job: Job, inputs: Inputs) -> Inputs:
    """A cluster's network gets that cluster's windows; a shared one gets all, and no clusters."""
    if job.cluster is None:
        return replace(inputs, clusters=np.zeros_like(inputs.clusters))
    return inputs[inputs.clusters.argmax(1) == job.cluster]


def _for_epochs(job: Job, module: Module, train: Inputs, validation: Inputs) -> Iterator[Progress]:
    # Here validation only draws the curve, and all of it would cost more than the epoch does.
    validation = validation[:: math.ceil(len(validation) / CURVE_WINDOWS)]
    steps_per_epoch = math.ceil(len(train) / job.settings.batch_size)
    steps = islice(_descend(job, module, train), steps_per_epoch * (job.settings.epochs or 0))
    for step in steps:
        if step % steps_per_epoch == 0:
            yield Progress(step, module.mse(validation), module)


def _until_no_better(
    job: Job, module: Module, train: Inputs, validation: Inputs
) -> Iterator[Progress]:
    """Checks a running average of the weights, which is smooth enough to stop on."""
    average = copy.deepcopy(module)
    pairs = list(zip(average.parameters(), module.parameters(), strict=True))
    last_step = math.ceil(job.settings.max_steps * (FINE_TUNING_SHARE if job.start else 1))
    yield Progress(0, average.mse(validation), average)
    for step in islice(_descend(job, module, train), last_step):
        # Random first weights are worth forgetting quickly, and trained ones are not.
        span = AVERAGED_STEPS if job.start else min(1 + step / 5, AVERAGED_STEPS)
        for mean, latest in pairs:
            mean.data.lerp_(latest.data, 1 / span)
        if step % CHECK_EVERY_STEPS == 0 or step == last_step:
            yield Progress(step, average.mse(validation), average)


def _descend(job: Job, module: Module, train: Inputs) -> Iterator[int]:
    """Take steps of Adam for ever, yielding how many so far."""
    settings = job.settings
    rate = settings.learning_rate * (FINE_TUNING_SHARE if job.start else 1)
    optimiser = torch.optim.AdamW(
        module.parameters(), rate, weight_decay=settings.weight_decay, fused=True
    )
    for step, rows in enumerate(_batches(len(train), settings.batch_size, job.seed), start=1):
        module.train()
        optimiser.zero_grad()
        module.loss(train[rows]).backward()
        optimiser.step()
        yield step


def _batches(size: int, batch_size: int, seed: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(seed)
    while True:
        yield from np.array_split(random.permutation(size), math.ceil(size / batch_size))
