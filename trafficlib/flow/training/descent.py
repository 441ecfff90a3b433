"""The training loop that the torch models share."""

from collections.abc import Callable, Sequence

import torch

ADAM_DECAY = 0.1
MUON_DECAY = 0.3
MUON_MOMENTUM = 0.95
WARM_UP_SHARE = 0.05


def descend(
    batch_loss: Callable[[], torch.Tensor],
    *,
    by_adam: Sequence[torch.Tensor],
    by_muon: Sequence[torch.Tensor] = (),
    steps: float,
    rate: float,
    share: float,
) -> None:
    """With that `share` of the steps and of the rate, which rises briefly and falls to zero."""
    torch.set_num_threads(1)  # Spark gives each task one core
    total = max(2, round(share * steps))
    adam = torch.optim.AdamW(by_adam, betas=(0.9, 0.98), weight_decay=ADAM_DECAY, fused=True)
    momenta = [torch.zeros_like(matrix) for matrix in by_muon]
    for step in range(total):
        ramp = min((step + 1) / (WARM_UP_SHARE * total), 1 - step / total)
        adam.param_groups[0]["lr"] = step_rate = share * rate * ramp
        for tensor in (*by_adam, *by_muon):
            tensor.grad = None
        batch_loss().backward()
        torch.nn.utils.clip_grad_norm_([*by_adam, *by_muon], 0.5)
        adam.step()
        for matrix, momentum in zip(by_muon, momenta, strict=True):
            _muon_step(matrix, momentum, step_rate)


@torch.no_grad()
def _muon_step(matrix: torch.Tensor, momentum: torch.Tensor, rate: float) -> None:
    """Step along the orthogonalised momentum, which suits inputs that are strongly correlated.

    Torch's own Muon works in bfloat16, which only some processors can multiply quickly.
    """
    assert matrix.grad is not None
    momentum.lerp_(matrix.grad, 1 - MUON_MOMENTUM)
    update = matrix.grad.lerp(momentum, MUON_MOMENTUM)
    update /= update.norm() + 1e-7
    for _ in range(5):  # Newton-Schulz steps, which bring every singular value near 1
        gram = update.T @ update
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        update = torch.addmm(update, update, polynomial, beta=3.4445)
    as_large_as_adam = 0.2 * max(matrix.shape) ** 0.5
    matrix.mul_(1 - rate * MUON_DECAY).sub_(update, alpha=rate * as_large_as_adam)


def absolute_error(scaled: torch.Tensor, target: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """In proportion to the mean absolute error in vehicles, over the targets that are not NaN."""
    weight = scale * ~target.isnan()
    return 2 * ((scaled - target.nan_to_num()).abs() * weight).sum() / weight.sum().clamp(min=1)
