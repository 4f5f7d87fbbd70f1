"""What training asks of a day model, whatever is inside it."""

from typing import NamedTuple, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from shamba_models.bundle.probes import Arrays
from shamba_models.evaluation.metrics import Floats
from shamba_models.graphs.builder import Graph, Value
from shamba_models.serving.manifest import Inputs

Rows = NDArray[np.int64]


class Lesson(NamedTuple):
    """Days to learn from, as rows of the learner's days."""

    rows: Rows
    labels: Floats
    weights: Floats
    customers: Rows
    unlabelled: Rows
    """Days for pre-training. None belongs to a held-out customer."""


class Nodes(NamedTuple):
    logit: Value
    """(batch, 1)"""
    contributions: Value | None = None
    """(batch, topics), where the model can tell them as it scores."""


class Fitted(Protocol):
    def logits(self, rows: Rows) -> Floats:
        """Score rows of the learner's days."""

    def predict(self, arrays: Arrays) -> Floats:
        """Give logits for any inputs with the library that trained it, to check the graph by."""

    def add_to(self, tensor: Value, features: Value) -> Nodes:
        """Add the model, preprocessing included, to a graph."""

    def describe(self) -> dict[str, str]:
        """Give what fitting settled on, in words for the card."""


class Learner(Protocol):
    """Bound to one set of days, so that folds share whatever needs no labels."""

    def fit(self, lesson: Lesson) -> Fitted: ...


def export(fitted: Fitted, inputs: Inputs, topics: int) -> onnx.ModelProto:
    """Frame a fitted model as a day model's graph."""
    graph = Graph()
    nodes = fitted.add_to(
        graph.input("tensor", [None, *inputs.shape]),
        graph.input("features", [None, len(inputs.features)]),
    )
    both = graph.op("Sigmoid", nodes.logit * [-1.0, 1.0])
    graph.output("probabilities", both, [None, 2])
    if nodes.contributions is not None:
        graph.output("contributions", nodes.contributions, [None, topics])
    return graph.model()
