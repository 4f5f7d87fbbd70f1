"""The estimator around a torch network: scaling, supervised training and export."""

import io
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from shamba_models.graphs.builder import OPSET, Value
from shamba_models.series.base import Probabilities, ServedClassifier
from shamba_models.series.cases import Cases, Floats, Indices
from shamba_models.series.networks.loop import optimise, seeded
from shamba_models.series.scaling import Scaler

type Split = tuple[Cases, Cases | None]
"""The cases to train on, and any that are held out to stop early."""

_HELD_OUT_ONE_IN = 5
_FEWEST_TO_HOLD_OUT_FROM = 500
_MOST_HELD_OUT = 2000
_STEPS_AT_ONCE = 16_000


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkClassifier(ServedClassifier):
    """Trains for `epochs` or `max_steps`, whichever is less, and on a GPU if there is one.

    With `early_stopping`, a fifth of the groups is held out. By default that is done from 500
    cases up: with fewer, the held-out loss is too noisy to be worth the cases.
    `losses_` has each stage's training loss, step by step, and `steps_` counts them.
    """

    epochs: int = 150
    max_steps: int = 600
    batch_size: int | None = None
    learning_rate: float = 2e-3
    early_stopping: bool | None = None

    def describe(self) -> dict[str, str]:
        steps = (f"{len(losses):,} in {stage}" for stage, losses in self.losses_.items())
        return {"Steps": ", ".join(steps)}

    @abstractmethod
    def _train(self, cases: Cases, rng: np.random.Generator, device: torch.device) -> nn.Module:
        """Give a network from scaled (batch, channels, time) to (batch, classes) logits."""

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        self.scaler_ = Scaler(cases.x, squash=True)
        self.losses_: dict[str, list[float]] = {}
        with seeded(rng) as device:
            self.network_ = self._train(cases, rng, device).cpu().eval()
        self.steps_ = sum(map(len, self.losses_.values()))

    def _supervise(
        self,
        network: nn.Module,
        split: Split,
        learning_rate: float,
        rng: np.random.Generator,
        stage: str,
    ) -> None:
        training, held_out = split

        def loss_of(rows: Indices) -> Tensor:
            batch = training.select(rows)
            return _cross_entropy(network(self._scaled(batch.x, network)), batch)

        self.losses_[stage] = optimise(
            network,
            loss_of,
            self._batches(len(training), self.max_steps, rng),
            learning_rate,
            held_out_loss=partial(self._held_out_loss, network, held_out) if held_out else None,
            report=partial(self._report, stage),
        )

    def _batches(self, count: int, max_steps: int, rng: np.random.Generator) -> list[Indices]:
        size = self.batch_size or int(np.clip(count // 32, 16, 64))
        # Even batches: a last one of a single case would break batch normalisation.
        per_epoch = max(count // max(size, 2), 1)
        epochs = min(self.epochs, -(-max_steps // per_epoch))
        shuffled = (np.array_split(rng.permutation(count), per_epoch) for _ in range(epochs))
        return [batch for epoch in shuffled for batch in epoch][:max_steps]

    def _hold_out(self, cases: Cases, rng: np.random.Generator) -> Split:
        wanted = self.early_stopping
        if wanted is None:
            wanted = len(cases) >= _FEWEST_TO_HOLD_OUT_FROM
        if not wanted or cases.groups_in_rarest_class() < _HELD_OUT_ONE_IN:
            return cases, None
        held = cases.folds(_HELD_OUT_ONE_IN, rng) == 0
        return cases.select(~held), cases.select(held).at_most(_MOST_HELD_OUT, rng)

    def _held_out_loss(self, network: nn.Module, cases: Cases) -> float:
        return float(_cross_entropy(self._run(network, cases.x), cases))

    def _scaled(self, x: Floats, network: nn.Module) -> Tensor:
        return torch.from_numpy(self.scaler_.transform(x)).to(next(network.parameters()).device)

    @torch.no_grad()
    def _run(self, network: nn.Module, x: Floats) -> Tensor:
        step = max(_STEPS_AT_ONCE // x.shape[2], 1)
        parts = (self._scaled(x[start : start + step], network) for start in range(0, len(x), step))
        return torch.cat([network(part) for part in parts]).cpu()

    def _predict(self, x: Floats) -> Probabilities:
        return self._run(self.network_, x).double().softmax(dim=1).numpy()

    def _add_to(self, tensor: Value) -> Value:
        exported = _export(self.network_, torch.zeros(1, self.scaler_.channels, self.shape_[1]))
        logits = tensor.graph.embed(exported, {"scaled": self.scaler_.add_to(tensor)})["logits"]
        return tensor.graph.op("Softmax", logits)


class SupervisedNetwork(NetworkClassifier):
    """A network that learns from the labels alone."""

    @abstractmethod
    def _network(self, channels: int, length: int, classes: int) -> nn.Module: ...

    def _train(
        self, cases: Cases, rng: np.random.Generator, device: torch.device, stage: str = "training"
    ) -> nn.Module:
        _, channels, length = cases.x.shape
        network = self._network(channels, length, len(cases.classes)).to(device)
        self._supervise(network, self._hold_out(cases, rng), self.learning_rate, rng, stage)
        return network


def _cross_entropy(logits: Tensor, cases: Cases) -> Tensor:
    labels = torch.from_numpy(cases.y).to(logits.device)
    losses = nn.functional.cross_entropy(logits, labels, reduction="none")
    return (losses * torch.from_numpy(cases.weight).to(logits)).mean()


def _export(network: nn.Module, example: Tensor) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # Tracing is deprecated and says so, but it keeps a GRU one node and takes a moment where
        # the newer exporter takes many seconds.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["scaled"],
            output_names=["logits"],
            dynamic_axes={"scaled": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())
