"""Any series estimator of the catalogue, as a day model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shamba_models.aggregation.stage import SUREST, logit
from shamba_models.bundle.probes import Arrays
from shamba_models.catalogue import create
from shamba_models.day_models.learner import Lesson, Nodes, Rows
from shamba_models.evaluation.metrics import Floats
from shamba_models.graphs.builder import Value
from shamba_models.graphs.gaps import fill_from_other_days
from shamba_models.graphs.transform import Transform
from shamba_models.series.base import Progress, SeriesClassifier, ServedClassifier
from shamba_models.serving.arrays import DayArrays

# The estimators hold their training series in memory, several times over.
_MOST_VALUES = 40_000_000
_QUICK = {"max_steps": 150, "pretraining_steps": 150, "trees": 40, "kernels": 512}


@dataclass(frozen=True)
class SeriesLearner:
    days: DayArrays
    name: str
    options: Mapping[str, object]
    seed: int
    quick: bool = False
    progress: Progress | None = None

    def estimator(self) -> SeriesClassifier:
        estimator: SeriesClassifier = create(self.name, self.seed, **self.options)
        wishes = {"progress": self.progress, "slot_minutes": self.days.inputs.slot_minutes}
        wishes |= _QUICK if self.quick else {}
        unset = estimator.get_params().keys() - self.options.keys()
        estimator.set_params(**{name: wishes[name] for name in unset & wishes.keys()})
        return estimator

    def fit(self, lesson: Lesson) -> FittedSeries:
        kept = self._thin(lesson.rows)
        unlabelled = lesson.unlabelled[self._thin(lesson.unlabelled)]
        estimator = self.estimator().fit(
            self.filled(self.days.tensor(lesson.rows[kept])),
            lesson.labels[kept].astype(int),
            sample_weight=lesson.weights[kept],
            groups=lesson.customers[kept],
            unlabelled=self.filled(self.days.tensor(unlabelled)) if len(unlabelled) else None,
        )
        return FittedSeries(self, estimator)

    def fill(self, tensor: Value) -> Value:
        """Add the nodes that stand in for a sequence's missing days."""
        inputs = self.days.inputs
        if inputs.span_days == 1:
            return tensor
        return fill_from_other_days(tensor, inputs.span_days, inputs.slots)

    @cached_property
    def filled(self) -> Transform:
        """The same, for arrays."""
        return Transform(self.fill, self.days.inputs.shape)

    def _thin(self, rows: Rows) -> Rows:
        """Choose evenly among rows. Sequences a day apart are nearly the same lesson."""
        inputs = self.days.inputs
        values = len(rows) * int(np.prod(inputs.shape))
        step = max(inputs.span_days // 3, -(-values // _MOST_VALUES), 1)
        return np.arange(0, len(rows), step)


@dataclass(frozen=True)
class FittedSeries:
    learner: SeriesLearner
    estimator: SeriesClassifier

    def logits(self, rows: Rows) -> Floats:
        return np.concatenate([self.predict(part) for part in self.learner.days.chunks(rows)])

    def predict(self, arrays: Arrays) -> Floats:
        series = self.learner.filled(np.asarray(arrays["tensor"], np.float32))
        return logit(self.estimator.predict_proba(series)[:, 1])

    def add_to(self, tensor: Value, features: Value) -> Nodes:
        assert isinstance(self.estimator, ServedClassifier)
        graph, series = tensor.graph, self.learner.fill(tensor)
        both = graph.embed(self.estimator.to_onnx(), {"tensor": series})["probabilities"]
        logs = graph.op("Log", graph.op("Clip", both, 1 - SUREST, SUREST))
        return Nodes(logs.slice(1, 2, axis=1) - logs.slice(0, 1, axis=1))

    def describe(self) -> dict[str, str]:
        return self.estimator.describe()
