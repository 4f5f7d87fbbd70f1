"""The day models that any other has to beat: none at all, and logistic regression."""

from dataclasses import dataclass

import numpy as np

from shamba_models.baselines import Logistic
from shamba_models.bundle.probes import Arrays
from shamba_models.day_models.learner import Lesson, Nodes, Rows
from shamba_models.day_models.topics import Topics
from shamba_models.evaluation.metrics import Floats
from shamba_models.graphs.builder import Value
from shamba_models.serving.arrays import DayArrays


@dataclass(frozen=True)
class Indifferent:
    """Thinks every day alike, which leaves the customer stage to speak alone."""

    topics: Topics

    def fit(self, lesson: Lesson) -> Indifferent:
        return self

    def logits(self, rows: Rows) -> Floats:
        return np.zeros(len(rows))

    def predict(self, arrays: Arrays) -> Floats:
        return np.zeros(len(arrays["features"]))

    def add_to(self, tensor: Value, features: Value) -> Nodes:
        zeros = features.slice(0, 1, axis=1).fill_nan(0.0) * 0.0
        return Nodes(zeros, zeros * np.ones(len(self.topics.all), np.float32))

    def describe(self) -> dict[str, str]:
        return {}


@dataclass(frozen=True)
class LogisticLearner:
    days: DayArrays
    topics: Topics

    def fit(self, lesson: Lesson) -> FittedLogistic:
        features = self.days.features[lesson.rows]
        return FittedLogistic(self, Logistic.fit(features, lesson.labels, lesson.weights))


@dataclass(frozen=True)
class FittedLogistic:
    learner: LogisticLearner
    head: Logistic

    def logits(self, rows: Rows) -> Floats:
        return self.predict({"features": self.learner.days.features[rows]})

    def predict(self, arrays: Arrays) -> Floats:
        return self.head.logits(np.asarray(arrays["features"], np.float32))[:, 1]

    def add_to(self, tensor: Value, features: Value) -> Nodes:
        topics, weights = self.learner.topics, self.head.weights[:, 1:]
        standard = self.head.add_scaling(features)
        by_topic = np.eye(len(topics.all), dtype=np.float32)[topics.of_features] * weights
        return Nodes(standard @ weights + self.head.bias[1:], standard @ by_topic)

    def describe(self) -> dict[str, str]:
        return {"Columns": str(len(self.head.weights))}
