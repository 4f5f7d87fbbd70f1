"""Strided convolutions shorten the series, and a GRU reads the result."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shamba_models.series.networks.classifier import SupervisedNetwork
from shamba_models.series.networks.layers import convolution

_FEWEST_CONVOLUTIONS = 2
_MOST_RECURRENT_STEPS = 24


@dataclass(kw_only=True, repr=False, eq=False)
class ConvRNN(SupervisedNetwork):
    """Halves the series until at most 24 steps are left, so days and weeks train alike."""

    filters: int = 32
    units: int = 48
    max_steps: int = 2000
    learning_rate: float = 3e-3

    def _network(self, channels: int, length: int, classes: int) -> nn.Module:
        network, inputs, depth = nn.Sequential(), channels, 0
        while depth < _FEWEST_CONVOLUTIONS or length > _MOST_RECURRENT_STEPS:
            network.extend([convolution(inputs, self.filters, 5, stride=2), nn.ReLU()])
            inputs, length, depth = self.filters, -(-length // 2), depth + 1
        reader = _Reader(inputs, self.units)
        return network.extend([reader, nn.Dropout(0.2), nn.Linear(2 * self.units, classes)])


class _Reader(nn.Module):
    """A GRU's last state, beside its mean state, which gives early steps a short path out."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, units)

    def forward(self, x: Tensor) -> Tensor:
        states, last = self.gru(x.permute(2, 0, 1))
        return torch.cat([last[0], states.mean(dim=0)], dim=1)
