"""A points scorecard that an officer can add up on paper. OptBinning chooses its bins."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from optbinning import OptimalBinning

from shamba_models.graphs.builder import Value
from shamba_models.tabular.base import Loans, Rule, TableClassifier, base_rate
from shamba_models.tabular.design import LOWEST, MISSING, Indicators
from shamba_models.tabular.fields import Coded, Field, Floats
from shamba_models.tabular.linear import fit_ridge

BASE_POINTS, BASE_ODDS, POINTS_TO_DOUBLE = 600, 50, 20
"""600 points mean 50 good payers to each default, and every 20 more double those odds."""
_POINTS_A_LOG_ODD = POINTS_TO_DOUBLE / np.log(2)


@dataclass(frozen=True)
class Bin:
    column: int
    label: str
    ranges: list[tuple[float, float]]


@dataclass(frozen=True)
class Points:
    """Whole points for each indicator, so that the paper sum and the model agree exactly."""

    indicators: Indicators
    points: Coded
    start: float
    card: pd.DataFrame

    def __call__(self, x: Coded) -> Floats:
        total = (self.indicators(x) @ self.points).astype(np.float64) + self.start
        return np.asarray((BASE_POINTS - total) / _POINTS_A_LOG_ODD - np.log(BASE_ODDS))

    def add_to(self, x: Value) -> Value:
        total = self.indicators.add_to(x) @ self.points[:, None] + (self.start - BASE_POINTS)
        return total / float(-_POINTS_A_LOG_ODD) - float(np.log(BASE_ODDS))


@dataclass(kw_only=True, repr=False, eq=False)
class Scorecard(TableClassifier):
    """Logistic regression on each bin's weight of evidence, rounded to points."""

    @property
    def card_(self) -> pd.DataFrame:
        """Field, answer, share, default rate and points. An answer not listed gets no points."""
        rule = self.rules_[0]
        return rule.card if isinstance(rule, Points) else pd.DataFrame()

    def _learn(self, loans: Loans) -> Rule:
        bins = [found for column in range(len(loans.fields)) for found in _bins(loans, column)]
        indicators = Indicators.of([(b.column, *span) for b in bins for span in b.ranges])
        bin_of_range = np.repeat(np.arange(len(bins)), [len(b.ranges) for b in bins])
        members = indicators(loans.x) @ np.eye(len(bins))[bin_of_range]
        size, defaults = loans.weights @ members, (loans.weights * loans.y) @ members

        # Five loans at the usual rate keep a small bin's evidence modest and finite.
        rate = (defaults + 5 * loans.default_rate) / (size + 5)
        evidence = np.log(rate / (1 - rate)) - base_rate(loans).log_odds
        to_fields = np.eye(len(loans.fields))[[b.column for b in bins]] * evidence[:, None]
        ridge = fit_ridge(members @ to_fields, loans.y, loans.weights)

        points = np.round(-_POINTS_A_LOG_ODD * to_fields @ ridge.coefficients)
        start = round(BASE_POINTS - _POINTS_A_LOG_ODD * (ridge.intercept + np.log(BASE_ODDS)))
        card = pd.DataFrame(
            {
                "field": ["everyone", *(loans.fields[b.column].name for b in bins)],
                "answer": ["starts with", *(b.label for b in bins)],
                "share": [1, *(size / len(loans.y))],
                "default rate": [loans.default_rate, *(defaults / np.maximum(size, 1e-12))],
                "points": np.r_[start, points].astype(int),
            }
        )
        return Points(indicators, points[bin_of_range].astype(np.float32), float(start), card)


def _bins(loans: Loans, column: int) -> list[Bin]:
    field, values = loans.fields[column], loans.x[:, column].astype(np.float64)
    given = ~np.isnan(values)
    missing = [] if given.all() else [Bin(column, "not given", [MISSING])]
    if len(np.unique(loans.y[given])) < 2:
        return [Bin(column, "given", [(LOWEST, np.inf)]), *missing]

    binning = OptimalBinning(
        dtype="categorical" if field.kind == "category" else "numerical", max_n_bins=6
    ).fit(values[given], loans.y[given], sample_weight=loans.weights[given])
    if field.kind == "category":
        return [_level_bin(column, field, list(levels)) for levels in binning.splits] + missing

    # An edge is the first value seen in its bin, which reads better than a midpoint.
    seen = np.unique(values[given])
    edges = [LOWEST, *seen[np.searchsorted(seen, binning.splits)], np.inf]
    return [
        Bin(column, _range_label(field, low, high), [(low, high)]) for low, high in pairwise(edges)
    ] + missing


def _level_bin(column: int, field: Field, levels: list[float]) -> Bin:
    return Bin(column, "; ".join(map(field.show, levels)), [(level, level + 1) for level in levels])


def _range_label(field: Field, low: float, high: float) -> str:
    def show(edge: float) -> str:
        return field.show(edge) if field.kind == "date" else f"{edge:,.7g}"

    parts = [f"from {show(low)}"] if low > LOWEST else []
    return ", ".join(parts + ([f"below {show(high)}"] if high < np.inf else [])) or "any"
