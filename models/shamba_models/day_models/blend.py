"""The mean logit of several day models, which may read spans of different lengths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shamba_models.bundle.probes import Arrays
from shamba_models.day_models.learner import Fitted, Learner, Lesson, Nodes, Rows
from shamba_models.evaluation.metrics import Floats
from shamba_models.graphs.builder import Value


@dataclass(frozen=True)
class BlendLearner:
    members: Sequence[Learner]
    steps: Sequence[int]

    def fit(self, lesson: Lesson) -> Blend:
        return Blend([member.fit(lesson) for member in self.members], self.steps)


@dataclass(frozen=True)
class Blend:
    members: Sequence[Fitted]
    steps: Sequence[int]
    """How many of the tensor's last steps each member reads."""

    def logits(self, rows: Rows) -> Floats:
        return np.asarray(np.mean([member.logits(rows) for member in self.members], axis=0))

    def predict(self, arrays: Arrays) -> Floats:
        logits = [
            member.predict({**arrays, "tensor": arrays["tensor"][:, :, -steps:].copy()})
            for member, steps in zip(self.members, self.steps, strict=True)
        ]
        return np.asarray(np.mean(logits, axis=0))

    def add_to(self, tensor: Value, features: Value) -> Nodes:
        if len(self.members) == 1:
            return self.members[0].add_to(tensor, features)
        graph, longest = tensor.graph, max(self.steps)
        nodes = [
            member.add_to(tensor.slice(longest - steps, longest, axis=2), features)
            for member, steps in zip(self.members, self.steps, strict=True)
        ]
        told = [node.contributions for node in nodes if node.contributions is not None]
        return Nodes(
            graph.op("Mean", *(node.logit for node in nodes)),
            graph.op("Mean", *told) if len(told) == len(nodes) else None,
        )

    def describe(self) -> dict[str, str]:
        if len(self.members) == 1:
            return self.members[0].describe()
        return {
            f"{fact} (part {number})": value
            for number, member in enumerate(self.members, start=1)
            for fact, value in member.describe().items()
        }
