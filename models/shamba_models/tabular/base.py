"""What every table estimator shares: scikit-learn's conventions, checks and the ONNX frame."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import onnx
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shamba_models.evaluation.folds import Fold, customer_folds
from shamba_models.graphs.builder import Graph, Value
from shamba_models.tabular.fields import (
    Coded,
    Field,
    Floats,
    TableError,
    as_frame,
    code,
    learn_fields,
    unreadable,
)

_MOST_CLASSES = 50
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Loans:
    """Training rows. `y` is 0 or 1, and `weights` have a mean of 1."""

    x: Coded
    fields: list[Field]
    y: Floats
    weights: Floats
    customers: NDArray[np.intp]

    @property
    def default_rate(self) -> float:
        return float(np.average(self.y, weights=self.weights))

    def folds(self, seed: int) -> list[Fold]:
        """Split by customer in five, in fewer if defaulters are few, or not at all."""
        defaulted = np.bincount(self.customers, self.y) > 0
        count = min(5, int(defaulted.sum()), int((~defaulted).sum()))
        return customer_folds(self.y, self.customers, folds=count, seed=seed) if count > 1 else []


class Rule(Protocol):
    """Something learnt: log odds from coded fields, in NumPy and as graph nodes."""

    def __call__(self, x: Coded) -> Floats:
        """Give (rows,)."""

    def add_to(self, x: Value) -> Value:
        """Give float32 (batch, 1)."""


@dataclass(frozen=True)
class Constant:
    log_odds: float

    def __call__(self, x: Coded) -> Floats:
        return np.full(len(x), self.log_odds)

    def add_to(self, x: Value) -> Value:
        rows = x.graph.op("Shape", x, end=1)
        return x.graph.op("Expand", [self.log_odds], rows).reshape(-1, 1)


@dataclass(kw_only=True, repr=False, eq=False)
class TableClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Classifies the rows of a table as it comes: numbers, text, dates and gaps.

    It learns from every column that it is given. `LoanTable` leaves out protected fields and leaks.
    """

    seed: int = 0

    def fit(
        self,
        x: pd.DataFrame | ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled rows. `groups` names each row's customer, where some have several."""
        frame = as_frame(x)
        labels = _one_a_row(y, len(frame), "labels")
        weights = _weights(sample_weight, len(frame))
        ids = np.arange(len(frame)) if groups is None else _one_a_row(groups, len(frame), "groups")
        counted = weights > 0
        frame, weights = frame[counted], weights[counted] / weights[counted].mean()
        classes, class_of_row = np.unique(labels[counted], return_inverse=True)
        if not 2 <= len(classes) <= _MOST_CLASSES:
            raise TableError(
                f"The labels have {len(classes)} distinct values. Give two classes, such as 1 for "
                f"a default and 0 for a repaid loan, or up to {_MOST_CLASSES}."
            )

        fields = learn_fields(frame)
        coded, customers = code(frame, fields), pd.factorize(ids[counted])[0]
        # Two classes need one rule; more need one each, against the rest.
        self.rules_ = [
            self._learn_or_guess(
                Loans(coded, fields, (class_of_row == k) * 1.0, weights, customers)
            )
            for k in ([1] if len(classes) == 2 else range(len(classes)))
        ]
        self.fields_, self.classes_ = fields, classes
        self.feature_names_in_, self.n_features_in_ = frame.columns.to_numpy(object), frame.shape[1]
        return self

    def predict_proba(self, x: pd.DataFrame | ArrayLike) -> Floats:
        """Give (rows, classes), in the order of `classes_`."""
        return self.predict_coded(self.code(x))

    def predict(self, x: pd.DataFrame | ArrayLike) -> NDArray[np.generic]:
        likeliest: NDArray[np.intp] = self.predict_proba(x).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def code(self, x: pd.DataFrame | ArrayLike) -> Coded:
        """Give the input that `predict_coded` and the exported graph take."""
        check_is_fitted(self, "classes_")
        frame = as_frame(x)
        if not hasattr(x, "columns") and frame.shape[1] == self.n_features_in_:
            frame = frame.set_axis(self.feature_names_in_, axis="columns")
        coded = code(frame, self.fields_)
        for field in self.fields_:
            if words := unreadable(field, frame[field.name]):
                message = f'{field.name}: "{words[0]}" is not a {field.kind}, so counts as missing.'
                warnings.warn(message, stacklevel=3)
        return coded

    def predict_coded(self, coded: Coded) -> Floats:
        chances = np.empty((len(coded), len(self.rules_)))
        for start in range(0, len(coded), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            chances[rows] = np.column_stack([expit(rule(coded[rows])) for rule in self.rules_])
        if len(self.rules_) == 1:
            return np.hstack([1 - chances, chances])
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def to_onnx(self) -> onnx.ModelProto:
        """From `fields`, as `code` gives them, to `probabilities` (batch, classes)."""
        check_is_fitted(self, "classes_")
        graph = Graph(type(self).__name__)
        coded = graph.input("fields", [None, len(self.fields_)])
        chances = graph.op("Sigmoid", graph.concat([r.add_to(coded) for r in self.rules_], axis=1))
        if len(self.rules_) == 1:
            probabilities = graph.concat([graph.op("Sub", 1.0, chances), chances], axis=1)
        else:
            probabilities = chances / graph.op("ReduceSum", chances, [1])
        graph.output("probabilities", probabilities, [None, len(self.classes_)])
        return graph.model()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @abstractmethod
    def _learn(self, loans: Loans) -> Rule: ...

    def _learn_or_guess(self, loans: Loans) -> Rule:
        return self._learn(loans) if loans.fields else base_rate(loans)


@dataclass(kw_only=True, repr=False, eq=False)
class AlwaysRepays(TableClassifier):
    """The baseline: every applicant gets the default rate, so none is ranked above another."""

    def _learn(self, loans: Loans) -> Rule:
        return base_rate(loans)


def base_rate(loans: Loans) -> Constant:
    return Constant(float(np.log(loans.default_rate / (1 - loans.default_rate))))


def _one_a_row(values: ArrayLike, rows: int, what: str) -> NDArray[np.generic]:
    array = np.asarray(values).ravel()
    if len(array) != rows:
        raise TableError(f"There are {len(array):,} {what} for {rows:,} rows. Give one for each.")
    if (absent := np.flatnonzero(pd.isna(array))).size:
        raise TableError(f"The {what} are empty at row {absent[0] + 1}. Leave such rows out.")
    return array


def _weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    given = np.ones(rows) if sample_weight is None else sample_weight
    weights = _one_a_row(given, rows, "weights").astype(np.float64)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise TableError("There is nothing to learn from. Give rows, with weights of 0 or more.")
    return weights
