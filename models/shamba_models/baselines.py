"""Series estimators that learn little or nothing, to show what the others are worth."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import softmax

from shamba_models.graphs.builder import Value
from shamba_models.graphs.quantiles import QuantileFeatures, spread
from shamba_models.series.base import Probabilities, ServedClassifier
from shamba_models.series.cases import Cases, Floats

_FARTHEST = 4.0  # standard deviations


@dataclass(frozen=True)
class Logistic:
    """Logistic regression on standardised columns, in which a missing value is a typical one."""

    mean: Floats
    scale: Floats
    weights: Floats
    """(columns, classes). Of two classes, the first has none, so the second's are log-odds."""
    bias: Floats

    @classmethod
    def fit(
        cls, columns: Floats, labels: NDArray[np.generic], weights: NDArray[np.floating]
    ) -> Self:
        scaler = StandardScaler().fit(np.where(np.isnan(columns).all(axis=0), 0, columns))
        mean, scale = scaler.mean_.astype(np.float32), scaler.scale_.astype(np.float32)
        model = LogisticRegression(alpha=10, max_iter=1000)
        model.fit(_standard(columns, mean, scale), labels, sample_weight=weights)
        first = len(model.classes_) - len(model.intercept_)
        padded = np.pad(model.coef_.T, [(0, 0), (first, 0)]), np.pad(model.intercept_, (first, 0))
        return cls(mean, scale, *(part.astype(np.float32) for part in padded))

    def logits(self, columns: Floats) -> NDArray[np.float64]:
        standard = _standard(columns, self.mean, self.scale)
        return np.asarray(standard @ self.weights + self.bias, float)

    def add_scaling(self, columns: Value) -> Value:
        standard = ((columns - self.mean) / self.scale).fill_nan(0.0)
        return columns.graph.op("Clip", standard, -_FARTHEST, _FARTHEST)


class SummaryLogistic(ServedClassifier):
    """Logistic regression on each channel's quartiles and extremes, blind to their timing."""

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        _, channels, length = cases.x.shape
        plan = [spread("level", length, count=1, width=length, quantiles=5)]
        self.summary_ = QuantileFeatures(channels, length, plan)
        self.head_ = Logistic.fit(self.summary_.transform(cases.x), cases.y, cases.weight)

    def _predict(self, x: Floats) -> Probabilities:
        return np.asarray(softmax(self.head_.logits(self.summary_.transform(x))))

    def _add_to(self, tensor: Value) -> Value:
        standard = self.head_.add_scaling(self.summary_.add_to(tensor))
        return tensor.graph.op("Softmax", standard @ self.head_.weights + self.head_.bias)


class AlwaysGood(ServedClassifier):
    """Always answers the first class, which is 0 where 1 means default."""

    _ANSWER: ClassVar[int] = 0

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        self.answer_ = np.eye(len(cases.classes), dtype=np.float32)[self._ANSWER]

    def _predict(self, x: Floats) -> Probabilities:
        return np.tile(self.answer_, (len(x), 1)).astype(float)

    def _add_to(self, tensor: Value) -> Value:
        one_a_case = tensor.reshape(0, -1).slice(0, 1, axis=1)
        answers: Value = one_a_case.fill_nan(0.0) * 0.0 + self.answer_
        return answers


class AlwaysBad(AlwaysGood):
    """Always answers the last class."""

    _ANSWER = -1


def _standard(columns: Floats, mean: Floats, scale: Floats) -> Floats:
    return np.nan_to_num((columns - mean) / scale).clip(-_FARTHEST, _FARTHEST)
