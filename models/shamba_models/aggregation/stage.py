"""The customer stage: a logistic model of pooled days, payment history and survey answers.

It is fitted on held-out day scores, so it is the calibration too. Being linear, it says exactly
how much each part moved a customer's log-odds.
"""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_models.bundle.manifest import Record
from shamba_models.evaluation.metrics import Floats

Source = Literal["payments", "survey"]
Facts = dict[Source, pa.Table]
"""What the book says of some cases: for each source, one row a case."""

SUREST = 0.9999
_Z_95 = 1.96


class Term(Record):
    """One input, scaled so that 0 is the typical customer."""

    source: Source
    kind: Literal["number", "category", "missing"]
    fields: tuple[str, ...]
    """One field, except that a `missing` term counts the gaps in any number of them."""
    category: str | None = None
    low: float = 0
    high: float = 1
    """Numbers beyond the range seen in training count as its ends."""
    centre: float = 0
    scale: float = 1

    def raw(self, facts: Facts) -> Floats:
        """Read the term unscaled, with NaN where its field has no value."""
        table = facts[self.source]
        columns = [
            table[field] if field in table.column_names else pa.nulls(len(table), pa.float64())
            for field in self.fields
        ]
        if self.kind == "missing":
            gaps = [_floats(pc.is_null(column, nan_is_null=True)) for column in columns]
            return np.asarray(np.sum(gaps, axis=0))
        if self.kind == "category":
            return _floats(pc.equal(as_categories(columns[0]), self.category))
        return as_numbers(columns[0])

    def values(self, facts: Facts) -> Floats:
        scaled = (self.raw(facts).clip(self.low, self.high) - self.centre) / self.scale
        return np.asarray(np.nan_to_num(scaled))

    @property
    def topic(self) -> str:
        """The subject of the reason that it is part of."""
        if self.source == "payments":
            return "Payment history"
        if self.kind == "missing":
            return "How much of the survey was answered"
        return f"The survey answer for {self.fields[0].replace('_', ' ')}"


class Stage(Record):
    """Log-odds of default = intercept + slope x evidence + the weighted terms."""

    intercept: float
    slope: float
    terms: tuple[Term, ...] = ()
    weights: tuple[float, ...] = ()
    covariance: tuple[tuple[float, ...], ...]
    """Of the intercept, the slope and the weights, in that order."""

    def logits(self, evidence: Floats, facts: Facts) -> Floats:
        coefficients = np.array([self.intercept, self.slope, *self.weights])
        return np.asarray(design(evidence, self.terms, facts) @ coefficients)

    def margins(self, evidence: Floats, variance: Floats, facts: Facts) -> Floats:
        """Give half the width of each 95% interval, in log-odds.

        It counts the customer's few days and the stage's few customers, not a wrong model.
        """
        rows = design(evidence, self.terms, facts)
        of_weights = ((rows @ np.array(self.covariance)) * rows).sum(axis=1)
        return np.asarray(_Z_95 * np.sqrt(of_weights + self.slope**2 * variance))

    def effects(self, facts: Facts) -> dict[str, Floats]:
        """Give what each topic of the book adds to each case's log-odds."""
        effects: dict[str, Floats] = {}
        for term, weight in zip(self.terms, self.weights, strict=True):
            effects[term.topic] = effects.get(term.topic, 0) + weight * term.values(facts)
        return effects


def design(evidence: Floats, terms: tuple[Term, ...], facts: Facts) -> Floats:
    """Give the stage's inputs, one row a case."""
    return np.column_stack([np.ones_like(evidence), evidence, *(t.values(facts) for t in terms)])


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def logit(probabilities: Floats) -> Floats:
    """Give log-odds, kept finite: no one day is ever certain."""
    bounded = np.clip(np.asarray(probabilities, float), 1 - SUREST, SUREST)
    return np.asarray(np.log(bounded / (1 - bounded)))


def as_categories(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Make "Maize" and "maize " one answer."""
    return pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))


def as_numbers(column: pa.ChunkedArray) -> Floats:
    """Read a column as numbers, with NaN for anything else."""
    if pa.types.is_string(column.type):
        # One later answer of "about 2" turns a survey's column into text.
        import pandas as pd

        return np.asarray(pd.to_numeric(column.to_pandas(), errors="coerce"), float)
    return _floats(column)


def _floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
