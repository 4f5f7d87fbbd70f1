"""What every series estimator shares: scikit-learn's conventions, checks and the ONNX frame."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import inf
from numbers import Integral, Real
from typing import Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from shamba_models.graphs.builder import Graph, Value
from shamba_models.graphs.gaps import with_masks
from shamba_models.series.cases import Cases, Floats, SeriesError, read_cases, read_series

type Progress = Callable[[str, int, int], None]
"""Called with the stage's name, how much of it is done, and its total."""
type Probabilities = NDArray[np.float64]

log = logging.getLogger(__name__)

# Features of this many values at a time stay within a few hundred megabytes.
_VALUES_AT_ONCE = 1_000_000


@dataclass(kw_only=True, repr=False, eq=False)
class SeriesClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Classifies (cases, channels, time), or (cases, time), with NaN for missing.

    Gaps are bridged, so that an outage counts neither for nor against anyone. With `read_masks`,
    where they lie is an input too.
    """

    seed: int = 0
    read_masks: bool = False
    progress: Progress | None = None

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        unlabelled: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled series.

        Whatever is held out to stop early or to calibrate is held out by whole `groups`.
        Only the models that pre-train use `unlabelled`.
        """
        self._check_options()
        cases = read_cases(x, y, sample_weight, groups, unlabelled)
        seen = replace(cases, x=self._seen(cases.x), unlabelled=self._seen(cases.unlabelled))
        self._fit(seen, np.random.default_rng(self.seed))
        self.classes_ = cases.classes
        self.shape_ = cases.x.shape[1:]
        return self

    def predict_proba(self, x: ArrayLike) -> Probabilities:
        """Give (cases, classes), in the order of `classes_`."""
        check_is_fitted(self, "classes_")
        series = read_series(x, like=self.shape_)
        if len(series) == 0:
            return np.empty((0, len(self.classes_)))
        step = max(_VALUES_AT_ONCE // max(series[0].size, 500), 1)
        parts = (series[start : start + step] for start in range(0, len(series), step))
        return np.concatenate([self._predict(self._seen(part)) for part in parts])

    def predict(self, x: ArrayLike) -> NDArray[np.generic]:
        likeliest: NDArray[np.intp] = self.predict_proba(x).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def describe(self) -> dict[str, str]:
        """Give what fitting settled on, in words for a model's card."""
        return {}

    @abstractmethod
    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        """Take every random choice from `rng`."""

    @abstractmethod
    def _predict(self, x: Floats) -> Probabilities: ...

    def _seen(self, x: Floats) -> Floats:
        return np.concatenate([x, np.isnan(x)], axis=1) if self.read_masks else x

    def _report(self, stage: str, done: int, total: int) -> None:
        log.info("%s, %s: %d of %d", type(self).__name__, stage, done, total)
        if self.progress is not None:
            self.progress(stage, done, total)

    def _check_options(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name == "progress" or (value is None and option.default is None):
                continue
            if option.name == "seed":
                valid, wanted = isinstance(value, Integral) and int(value) >= 0, "0 or more"
            elif option.type in (bool, bool | None):
                valid, wanted = isinstance(value, bool), "true or false"
            elif option.type is float:
                valid, wanted = isinstance(value, Real) and 0 < float(value) < inf, "above zero"
            else:
                valid, wanted = isinstance(value, Integral) and int(value) > 0, "1, 2, 3 or more"
            if not valid:
                raise SeriesError(f"The option {option.name} is {value!r}. Make it {wanted}.")


class ServedClassifier(SeriesClassifier):
    """A classifier that can be exported, preprocessing included."""

    def to_onnx(self) -> onnx.ModelProto:
        """From `tensor` (batch, channels, time) to `probabilities` (batch, classes)."""
        check_is_fitted(self, "classes_")
        graph = Graph(type(self).__name__)
        tensor = graph.input("tensor", [None, *self.shape_])
        probabilities = self._add_to(with_masks(tensor) if self.read_masks else tensor)
        graph.output("probabilities", probabilities, [None, len(self.classes_)])
        return graph.model()

    @abstractmethod
    def _add_to(self, tensor: Value) -> Value:
        """Add the nodes that give the probabilities."""
