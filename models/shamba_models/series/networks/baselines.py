"""MLP, FCN and ResNet, the baselines of Wang, Yan and Oates (2017), and a strided ResNet."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from shamba_models.series.networks.classifier import SupervisedNetwork
from shamba_models.series.networks.layers import MeanOverTime, Residual, convolution

# The paper's first kernel is 8 wide. An odd one pads evenly.
_WIDTHS = (7, 5, 3)
_FEWEST_BLOCKS = 3
_STRIDES = (4, 3, 2, 1)
_NEAR_ENOUGH = 1.15


@dataclass(kw_only=True, repr=False, eq=False)
class MLP(SupervisedNetwork):
    """Three dense layers with dropout."""

    units: int = 500
    max_steps: int = 2000
    learning_rate: float = 1e-3

    def _network(self, channels: int, length: int, classes: int) -> nn.Module:
        network, inputs = nn.Sequential(nn.Flatten()), channels * length
        for dropout in (0.1, 0.2, 0.2):
            network.extend([nn.Dropout(dropout), nn.Linear(inputs, self.units), nn.ReLU()])
            inputs = self.units
        return network.extend([nn.Dropout(0.3), nn.Linear(inputs, classes)])


@dataclass(kw_only=True, repr=False, eq=False)
class FCN(SupervisedNetwork):
    """Three convolutions, averaged over time."""

    filters: int = 128

    def _network(self, channels: int, length: int, classes: int) -> nn.Module:
        sizes = [channels, self.filters, 2 * self.filters, self.filters]
        network = nn.Sequential()
        for (inputs, outputs), width in zip(itertools.pairwise(sizes), _WIDTHS, strict=True):
            network.extend([convolution(inputs, outputs, width), nn.ReLU()])
        return network.extend([MeanOverTime(), nn.Linear(self.filters, classes)])


@dataclass(kw_only=True, repr=False, eq=False)
class ResNet(SupervisedNetwork):
    """Three residual blocks of three convolutions. It sees 37 steps at a time."""

    filters: int = 64

    def _strides(self, length: int) -> Sequence[int]:
        return [1] * _FEWEST_BLOCKS

    def _network(self, channels: int, length: int, classes: int) -> nn.Module:
        network, inputs = nn.Sequential(), channels
        for index, stride in enumerate(self._strides(length)):
            outputs = self.filters * (2 if index else 1)
            body = nn.Sequential(convolution(inputs, outputs, _WIDTHS[0], stride))
            for width in _WIDTHS[1:]:
                body.extend([nn.ReLU(), convolution(outputs, outputs, width)])
            network.append(Residual(body, inputs, outputs, stride))
            inputs = outputs
        return network.extend([MeanOverTime(), nn.Linear(inputs, classes)])


@dataclass(kw_only=True, repr=False, eq=False)
class StridedResNet(ResNet):
    """A ResNet whose strides let it see `receptive_field_hours`, or the whole series if shorter.

    Strides are whole numbers, so the field comes out a little wider than asked.
    `receptive_field_hours_` and `strides_` say what was built.
    """

    filters: int = 32
    max_steps: int = 1500
    receptive_field_hours: float = 168.0
    slot_minutes: float = 15.0

    def describe(self) -> dict[str, str]:
        hours = self.shape_[1] * self.slot_minutes / 60
        field = f"{self.receptive_field_hours_:g} hours, in a series of {hours:g}"
        return super().describe() | {"Receptive field": field}

    def _strides(self, length: int) -> Sequence[int]:
        wanted = math.ceil(self.receptive_field_hours * 60 / self.slot_minutes)
        self.strides_ = _strides_to_see(min(wanted, length))
        self.receptive_field_hours_ = _receptive_field(self.strides_) * self.slot_minutes / 60
        return self.strides_


def _receptive_field(strides: Sequence[int]) -> int:
    """How many input steps reach one output of the last block."""
    field, jump = 1, 1
    for stride in strides:
        field += (_WIDTHS[0] - 1) * jump
        jump *= stride
        field += sum(width - 1 for width in _WIDTHS[1:]) * jump
    return field


def _strides_to_see(steps: int) -> tuple[int, ...]:
    """The fewest blocks that can see `steps`, with strides that overshoot little."""
    blocks = _FEWEST_BLOCKS
    while _receptive_field([max(_STRIDES)] * blocks) < steps:
        blocks += 1
    # Of those near enough, the first has its large strides early, where they save the most work.
    wide = (c for c in itertools.product(_STRIDES, repeat=blocks) if _receptive_field(c) >= steps)
    return min(wide, key=lambda choice: max(_receptive_field(choice), _NEAR_ENOUGH * steps))
