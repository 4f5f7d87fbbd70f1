"""The training loop that every network shares: seeded, bounded, and stopped early."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from shamba_models.series.cases import Indices

_CHECKS = 20
_PATIENCE = 5
_WARM_UP = 0.1
_LARGEST_GRADIENT = 1.0


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[torch.device]:
    """Seed torch without disturbing the caller's random state. Yields a GPU if there is one."""
    gpu = torch.cuda.is_available()
    with (
        torch.random.fork_rng(devices=range(torch.cuda.device_count())),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        torch.manual_seed(int(rng.integers(2**31)))
        yield torch.device("cuda" if gpu else "cpu")


def optimise(
    network: nn.Module,
    loss_of: Callable[[Indices], Tensor],
    batches: list[Indices],
    learning_rate: float,
    *,
    held_out_loss: Callable[[], float] | None,
    report: Callable[[int, int], None],
) -> list[float]:
    """Train in place, and give the training loss at each step taken.

    With `held_out_loss`, stop once it no longer falls, and keep the weights at its lowest.
    """
    total = len(batches)
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate)
    pace = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _pace((step + 0.5) / total))
    checks = set(np.linspace(0, total, _CHECKS + 1).round().astype(int))
    lowest, best, checks_since_best = math.inf, None, 0
    losses = []

    for step, rows in enumerate(batches, start=1):
        network.train()
        optimiser.zero_grad()
        loss = loss_of(rows)
        torch.autograd.backward(loss)
        losses.append(loss.detach())
        # Recurrent layers' gradients can explode.
        nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT)
        optimiser.step()
        pace.step()
        if step not in checks:
            continue
        report(step, total)
        if held_out_loss is not None:
            network.eval()
            checks_since_best += 1
            if (latest := held_out_loss()) < lowest:
                lowest, best, checks_since_best = latest, copy.deepcopy(network.state_dict()), 0
            if checks_since_best == _PATIENCE and step < total:
                report(total, total)
                break

    if best is not None:
        network.load_state_dict(best)
    network.eval()
    return torch.stack(losses).tolist()


def _pace(done: float) -> float:
    """The share of the full learning rate: up in a line, then down along a cosine."""
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
