"""InceptionTime (Ismail Fawaz and others, 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from shamba_models.series.cases import Cases
from shamba_models.series.networks.classifier import SupervisedNetwork
from shamba_models.series.networks.layers import MeanOverTime, Residual

_WIDTHS = (39, 19, 9)
_BLOCKS, _MODULES_PER_BLOCK = 2, 3


@dataclass(kw_only=True, repr=False, eq=False)
class InceptionTime(SupervisedNetwork):
    """The mean of `members` residual networks whose layers look at three widths at once."""

    members: int = 5
    filters: int = 32
    max_steps: int = 400

    def _network(self, channels: int, length: int, classes: int) -> nn.Module:
        network, inputs = nn.Sequential(), channels
        outputs = self.filters * (len(_WIDTHS) + 1)
        for _ in range(_BLOCKS):
            sizes = [inputs] + [outputs] * (_MODULES_PER_BLOCK - 1)
            body = nn.Sequential(*(_Inception(size, self.filters) for size in sizes))
            network.append(Residual(body, inputs, outputs))
            inputs = outputs
        return network.extend([MeanOverTime(), nn.Linear(outputs, classes)])

    def _train(
        self, cases: Cases, rng: np.random.Generator, device: torch.device, stage: str = "training"
    ) -> nn.Module:
        members = []
        for number in range(1, self.members + 1):
            members.append(super()._train(cases, rng, device, f"{stage} {number}/{self.members}"))
        return _Ensemble(members)


class _Inception(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        narrow = min(inputs, filters)
        self.bottleneck = (
            nn.Conv1d(inputs, narrow, 1, bias=False) if narrow < inputs else nn.Identity()
        )
        self.convolutions = nn.ModuleList(
            nn.Conv1d(narrow, filters, width, padding=width // 2, bias=False) for width in _WIDTHS
        )
        self.pooled = nn.Sequential(
            nn.MaxPool1d(3, stride=1, padding=1), nn.Conv1d(inputs, filters, 1, bias=False)
        )
        self.normalise = nn.BatchNorm1d(filters * (len(_WIDTHS) + 1))

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.bottleneck(x)
        branches = [convolve(narrow) for convolve in self.convolutions] + [self.pooled(x)]
        return torch.relu(self.normalise(torch.cat(branches, dim=1)))


class _Ensemble(nn.Module):
    """Gives logits whose softmax is the mean of the members' probabilities."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([member(x).log_softmax(dim=1) for member in self.members]).logsumexp(0)
