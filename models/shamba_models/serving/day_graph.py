"""Run a day model's graph, and find what moved each day's logit."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shamba_models.aggregation.stage import logit
from shamba_models.bundle.probes import Arrays
from shamba_models.graphs.runtime import Session
from shamba_models.serving.manifest import Inputs, Topic


class DayScores(NamedTuple):
    logit: NDArray[np.float32]
    contributions: NDArray[np.float32]
    """(days, topics): how far each topic moved the logit, beyond what it does on a typical day."""


class DayGraph:
    def __init__(self, graph: bytes, inputs: Inputs, topics: Sequence[Topic]) -> None:
        self._session = Session(graph)
        self._inputs, self._topics = inputs, topics

    @property
    def explains_itself(self) -> bool:
        return "contributions" in self._session.outputs

    def logits(self, arrays: Arrays) -> NDArray[np.float32]:
        return _logits(self._session.run(arrays))

    def score(self, chunks: Iterable[Arrays]) -> DayScores:
        nothing = DayScores(np.empty(0, np.float32), np.empty((0, len(self._topics)), np.float32))
        parts = [nothing, *map(self._score, chunks)]
        typical = np.array([topic.typical for topic in self._topics], np.float32)
        return DayScores(
            np.concatenate([part.logit for part in parts]),
            np.concatenate([part.contributions for part in parts]) - typical,
        )

    def _score(self, arrays: Arrays) -> DayScores:
        outputs = self._session.run(arrays)
        logits = _logits(outputs)
        if self.explains_itself:
            return DayScores(logits, outputs["contributions"])
        # Any other graph is asked again with each topic's inputs missing.
        moved = np.empty((len(logits), len(self._topics)), np.float32)
        for index, topic in enumerate(self._topics):
            moved[:, index] = logits - self.logits(self._without(topic, arrays))
        return DayScores(logits, moved)

    def _without(self, topic: Topic, arrays: Arrays) -> Arrays:
        tensor, features = arrays["tensor"].copy(), arrays["features"].copy()
        hour = np.arange(tensor.shape[2]) * self._inputs.slot_minutes / 60 % 24
        hidden = (topic.hours[0] <= hour) & (hour < topic.hours[1])
        for channel in topic.channels:
            tensor[:, channel, hidden] = np.nan
        features[:, list(topic.features)] = np.nan
        return {"tensor": tensor, "features": features}


def _logits(outputs: Arrays) -> NDArray[np.float32]:
    return logit(np.asarray(outputs["probabilities"][:, 1], float)).astype(np.float32)
