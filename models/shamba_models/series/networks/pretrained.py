"""A convolutional encoder that learns from unlabelled series what a fleet's days look like."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shamba_models.series.networks.layers import convolution
from shamba_models.series.networks.self_supervised import (
    Pretext,
    SelfSupervisedClassifier,
    observed_error,
)

_STRIDES = (1, 2, 2, 2)
_PERIODS = 4
_HIDDEN_SHARE, _HIDDEN_STEPS = 0.15, 4
_TEMPERATURE = 0.2


@dataclass(kw_only=True, repr=False, eq=False)
class Pretrained(SelfSupervisedClassifier):
    """Pre-trains on two tasks at once.

    Filling in hidden stretches teaches local shape. Telling which two excerpts came from one
    series teaches what lasts through it, such as a pump's rhythm.
    """

    filters: int = 48

    def _pretext(self, channels: int, length: int) -> Pretext:
        return _FillAndMatch(channels, length, self.filters)


class _Encoder(nn.Module):
    """Every layer's mean and peak, and the last layer's mean in each quarter of the series."""

    def __init__(self, channels: int, length: int, filters: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for stride in _STRIDES:
            self.layers.append(nn.Sequential(convolution(channels, filters, 5, stride), nn.ReLU()))
            channels, length = filters, -(-length // stride)
        # Pooling as a matrix, since ONNX has no adaptive pooling.
        self.periods = nn.Buffer(nn.functional.adaptive_avg_pool1d(torch.eye(length), _PERIODS))

    def maps(self, x: Tensor) -> list[Tensor]:
        maps = []
        for layer in self.layers:
            x = layer(x)
            maps.append(x)
        return maps

    def forward(self, x: Tensor) -> Tensor:
        maps = self.maps(x)
        return torch.cat([_pool(maps), (maps[-1] @ self.periods).flatten(1)], dim=1)


def _pool(maps: list[Tensor]) -> Tensor:
    return torch.cat([pooled for m in maps for pooled in (m.mean(dim=2), m.amax(dim=2))], dim=1)


class _FillAndMatch(Pretext):
    encoder: _Encoder

    def __init__(self, channels: int, length: int, filters: int) -> None:
        super().__init__()
        self.encoder = _Encoder(channels, length, filters)
        self.jump = math.prod(_STRIDES)
        self.fill = nn.ConvTranspose1d(filters, channels, self.jump, stride=self.jump)
        self.project = nn.Sequential(
            nn.Linear(2 * filters * len(_STRIDES), 128), nn.ReLU(), nn.Linear(128, 64)
        )

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        excerpts, observed = _two_excerpts(x, observed)
        count, _, steps = excerpts.shape
        stretches = torch.rand(count, 1, -(-steps // _HIDDEN_STEPS), device=x.device)
        hidden = (stretches < _HIDDEN_SHARE).repeat_interleave(_HIDDEN_STEPS, dim=2)[:, :, :steps]

        maps = self.encoder.maps(excerpts * ~hidden)
        filling = observed_error(self.fill(maps[-1])[:, :, :steps], excerpts, observed * hidden)
        return filling + _matching_loss(self.project(_pool(maps)))


def _two_excerpts(x: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """Cut two random half-length windows from each series: all the first, then all the second."""
    count, channels, length = x.shape
    steps = -(-length // 2)
    starts = torch.randint(length - steps + 1, (2 * count, 1, 1), device=x.device)
    window = (starts + torch.arange(steps, device=x.device)).expand(-1, channels, -1)
    return x.repeat(2, 1, 1).gather(2, window), observed.repeat(2, 1, 1).gather(2, window)


def _matching_loss(projections: Tensor) -> Tensor:
    """Each excerpt must pick out its twin from the other half of the batch (InfoNCE)."""
    first, second = nn.functional.normalize(projections, dim=1).chunk(2)
    likeness = first @ second.T / _TEMPERATURE
    twins = torch.arange(len(first), device=first.device)
    return nn.functional.cross_entropy(torch.cat([likeness, likeness.T]), twins.repeat(2))
