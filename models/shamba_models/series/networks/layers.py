"""Pieces that several networks use. Series are (batch, channels, time) throughout."""

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, width: int, stride: int = 1) -> nn.Sequential:
    """A normalised convolution of odd width, which gives ceil(time / stride) steps."""
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, width, stride, padding=width // 2, bias=False),
        nn.BatchNorm1d(outputs),
    )


class Residual(nn.Module):
    """Adds a shortcut around `body`, which changes channels and stride as given."""

    def __init__(self, body: nn.Module, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.body = body
        self.shortcut = convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


class MeanOverTime(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(dim=2)
