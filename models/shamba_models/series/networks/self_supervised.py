"""Learn an encoder without labels, then read its embedding with a small head."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from shamba_models.series.cases import Cases, Floats, Indices
from shamba_models.series.networks.classifier import NetworkClassifier
from shamba_models.series.networks.loop import optimise

_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
_FOLDS = 3
_MOST_FOR_HEAD = 20_000


class Pretext(nn.Module, ABC):
    """A task that needs no labels, and whatever layers it takes besides the encoder."""

    encoder: nn.Module
    """From (batch, channels, time) to (batch, embedding)."""

    @abstractmethod
    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        """Give the loss. `observed` is 1 where `x` was measured and 0 where it was filled in."""


@dataclass(kw_only=True, repr=False, eq=False)
class SelfSupervisedClassifier(NetworkClassifier):
    """Pre-trains on the labelled and `unlabelled` series, then fits logistic regression.

    With `fine_tune`, encoder and head then train on together.
    """

    pretraining_steps: int = 1000
    fine_tune: bool = False
    max_steps: int = 300

    @abstractmethod
    def _pretext(self, channels: int, length: int) -> Pretext: ...

    def _train(self, cases: Cases, rng: np.random.Generator, device: torch.device) -> nn.Module:
        pretext = self._pretext(*cases.x.shape[1:]).to(device)
        self._pretrain(pretext, np.concatenate([cases.x, cases.unlabelled]), rng)
        # The head must not see the groups that will say when fine-tuning should stop.
        training, held_out = self._hold_out(cases, rng) if self.fine_tune else (cases, None)
        sample = training.at_most(_MOST_FOR_HEAD, rng)
        head = _logistic_head(self._run(pretext.encoder, sample.x).numpy(), sample, rng)
        network = _Tunable(pretext.encoder, head).to(device)
        if self.fine_tune:
            gently = self.learning_rate / 10
            self._supervise(network, (training, held_out), gently, rng, "fine-tuning")
        return network

    def _pretrain(self, pretext: Pretext, x: Floats, rng: np.random.Generator) -> None:
        def loss_of(rows: Indices) -> Tensor:
            scaled = self._scaled(x[rows], pretext)
            return pretext.forward(scaled, torch.from_numpy(~np.isnan(x[rows])).to(scaled))

        self.losses_["pre-training"] = optimise(
            pretext,
            loss_of,
            self._batches(len(x), self.pretraining_steps, rng),
            self.learning_rate,
            held_out_loss=None,
            report=partial(self._report, "pre-training"),
        )


def observed_error(guess: Tensor, x: Tensor, observed: Tensor) -> Tensor:
    """The mean squared error over what was measured."""
    return ((guess - x) ** 2 * observed).sum() / observed.sum().clamp(min=1)


class _Tunable(nn.Sequential):
    """Trains with batch statistics frozen: the head was fitted to embeddings made with them."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.eval()
        return self


class _Head(nn.Module):
    def __init__(self, scaler: StandardScaler, regression: LogisticRegression) -> None:
        super().__init__()
        weights, bias = regression.coef_, regression.intercept_
        if len(weights) == 1:  # for two classes, scikit-learn keeps only the second's logit
            weights, bias = np.vstack([0 * weights, weights]), np.append(0, bias)
        self.mean = nn.Buffer(torch.tensor(scaler.mean_).float())
        self.spread = nn.Buffer(torch.tensor(scaler.scale_).float())
        self.weights = nn.Parameter(torch.tensor(weights.T).float())
        self.bias = nn.Parameter(torch.tensor(bias).float())

    def forward(self, embedding: Tensor) -> Tensor:
        return (embedding - self.mean) / self.spread @ self.weights + self.bias


def _logistic_head(embedding: Floats, cases: Cases, rng: np.random.Generator) -> nn.Module:
    scaler = StandardScaler().fit(embedding)
    # Standardising a unit that is all but dead would amplify its rounding error.
    scaler.scale_ = np.maximum(scaler.scale_, 1e-2)
    features = scaler.transform(embedding).astype(np.float64)

    def fit(penalty: float, rows: Indices) -> LogisticRegression:
        regression = LogisticRegression(alpha=penalty, max_iter=1000, tol=1e-3)
        return regression.fit(features[rows], cases.y[rows], cases.weight[rows])

    fold = cases.folds(_FOLDS, rng)
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_FOLDS)]
    splits = [
        (train, test)
        for train, test in splits
        if len(test) and len(np.unique(cases.y[train])) == len(cases.classes)
    ]

    def held_out_loss(penalty: float) -> float:
        return sum(
            log_loss(
                cases.y[test],
                fit(penalty, train).predict_proba(features[test]),
                sample_weight=cases.weight[test],
                labels=np.arange(len(cases.classes)),
            )
            for train, test in splits
        )

    # With no usable split every loss is 0, and the weakest penalty wins the tie.
    penalty = min(_PENALTIES, key=held_out_loss)
    return _Head(scaler, fit(penalty, np.arange(len(cases))))
