"""TimeNet (Malhotra and others, 2017): a recurrent autoencoder's embedding, read by a head."""

from dataclasses import dataclass

from torch import Tensor, nn

from shamba_models.series.networks.self_supervised import (
    Pretext,
    SelfSupervisedClassifier,
    observed_error,
)

_MOST_FRAMES = 24


@dataclass(kw_only=True, repr=False, eq=False)
class TimeNet(SelfSupervisedClassifier):
    """GRUs squeeze a series into their last states, from which others must replay it backwards.

    The paper's network takes one step at a time. This one takes at most 24 frames of several
    steps each, which keeps weeks of slots within a GRU's memory and a CPU's patience.
    """

    layers: int = 3
    units: int = 60
    learning_rate: float = 5e-3

    def _pretext(self, channels: int, length: int) -> Pretext:
        return _Autoencoder(_Encoder(channels, length, self.layers, self.units))


class _Encoder(nn.Module):
    def __init__(self, channels: int, length: int, layers: int, units: int) -> None:
        super().__init__()
        self.frame_steps = -(-length // _MOST_FRAMES)
        self.count = -(-length // self.frame_steps)
        self.padding = self.count * self.frame_steps - length
        self.gru = nn.GRU(channels * self.frame_steps, units, layers)

    def frames(self, x: Tensor) -> Tensor:
        """(frames, batch, values)"""
        steps = nn.functional.pad(x, (self.padding, 0)).transpose(1, 2)
        return steps.reshape(-1, self.count, self.gru.input_size).transpose(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        last: Tensor = self.gru(self.frames(x))[1]
        return last.transpose(0, 1).flatten(1)


class _Autoencoder(Pretext):
    encoder: _Encoder

    def __init__(self, encoder: _Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = nn.GRU(1, encoder.gru.hidden_size, encoder.gru.num_layers)
        self.read_out = nn.Linear(encoder.gru.hidden_size, encoder.gru.input_size)

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        frames = self.encoder.frames(x)
        _, last = self.encoder.gru(frames)
        # The decoder is given no input, so all that it knows has passed through the embedding.
        states, _ = self.decoder(x.new_zeros(len(frames), len(x), 1), last)
        return observed_error(self.read_out(states).flip(0), frames, self.encoder.frames(observed))
