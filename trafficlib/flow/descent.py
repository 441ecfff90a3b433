"""The training loop that the torch models share."""

from collections.abc import Callable, Iterable

import torch

WARM_UP_SHARE = 0.05
WARM_START_SHARE = 0.15  # of the steps and of the rate, when last night's weights are the start


def descend(
    parameters: Iterable[torch.Tensor],
    batch_loss: Callable[[], torch.Tensor],
    *,
    steps: float,
    rate: float,
    decay: float,
    warm: bool,
) -> None:
    """AdamW, with a rate that rises briefly and then falls to zero."""
    torch.set_num_threads(1)  # Spark gives each task one core
    share = WARM_START_SHARE if warm else 1
    total = max(2, round(share * steps))
    tensors = list(parameters)
    optimiser = torch.optim.AdamW(tensors, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    for step in range(total):
        ramp = min((step + 1) / (WARM_UP_SHARE * total), 1 - step / total)
        optimiser.param_groups[0]["lr"] = share * rate * ramp
        optimiser.zero_grad()
        batch_loss().backward()
        torch.nn.utils.clip_grad_norm_(tensors, 0.5)
        optimiser.step()


def absolute_error(scaled: torch.Tensor, target: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """In proportion to the mean absolute error in vehicles, over the targets that are not NaN."""
    weight = scale * ~target.isnan()
    return 2 * ((scaled - target.nan_to_num()).abs() * weight).sum() / weight.sum().clamp(min=1)
