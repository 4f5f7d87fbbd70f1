"""Encodings of coded fields. Each is learnt from training rows, and can be added to a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shamba_models.graphs.builder import DOUBLE, FLOAT, Value
from shamba_models.tabular.fields import LARGEST, OTHER, Coded, Field, Floats

Columns = NDArray[np.int64]
Range = tuple[int, float, float]
"""A column, and values of it from one number up to, but without, another."""

LOWEST = -2 * LARGEST
"""No value is below this but a missing one, which `Indicators` read as minus infinity."""
MISSING = (-np.inf, LOWEST)
_MOST_LEVELS_IN_ALL = 600


def number_columns(fields: Sequence[Field]) -> list[int]:
    return [column for column, field in enumerate(fields) if field.kind != "category"]


@dataclass(frozen=True)
class Indicators:
    """Ones and zeros that say whether a column is in a range: a level, a bin, or missing."""

    columns: Columns
    lows: Coded
    highs: Coded

    @classmethod
    def of(cls, ranges: Sequence[Range]) -> Self:
        columns, lows, highs = np.array(ranges).reshape(-1, 3).T
        return cls(columns.astype(np.int64), lows.astype(np.float32), highs.astype(np.float32))

    @classmethod
    def learn(cls, x: Coded, fields: Sequence[Field]) -> Self:
        """Indicate each field that was ever missing, and the commonest levels of categories."""
        ranges = [
            (column, *MISSING) for column in range(len(fields)) if np.isnan(x[:, column]).any()
        ]
        levels = [
            (count, (column, level, level + 1))
            for column, field in enumerate(fields)
            if field.kind == "category"
            for level in range(OTHER, len(field.levels))
            if (count := np.count_nonzero(x[:, column] == level))
        ]
        ranges += [level for _, level in sorted(levels, reverse=True)[:_MOST_LEVELS_IN_ALL]]
        return cls.of(sorted(ranges))

    def __call__(self, x: Coded) -> Coded:
        values = x[:, self.columns]
        values = np.where(np.isnan(values), -np.inf, values)
        return ((values >= self.lows) & (values < self.highs)).astype(np.float32)

    def add_to(self, x: Value) -> Value:
        graph, values = x.graph, x.take(self.columns, axis=1).fill_nan(-np.inf)
        above = graph.op("GreaterOrEqual", values, self.lows)
        return graph.op("And", above, graph.op("Less", values, self.highs)).cast(FLOAT)


@dataclass(frozen=True)
class Ramps:
    """Lines that climb from 0 to 1 between two quantiles of a number, and are flat outside.

    Their weighted sums bend where the data are dense, and no outlier can swing them.
    """

    columns: Columns
    starts: Floats
    widths: Floats
    medians: Coded
    """What stands in for a missing value. An indicator tells it from a real one."""

    @classmethod
    def learn(cls, x: Coded, columns: Sequence[int], quantiles: Sequence[float]) -> Self:
        ramps = []
        for column in columns:
            values = x[:, column].astype(np.float64)
            values = values[~np.isnan(values)]
            if len(values):
                knots = np.unique(np.quantile(values, quantiles))
                if len(knots) < 2:  # nearly constant, like a rare flag
                    knots = np.unique([values.min(), values.max()])
                median = np.median(values)
                ramps += [(column, a, b - a, median) for a, b in pairwise(knots)]
        found, starts, widths, medians = np.array(ramps).reshape(-1, 4).T
        return cls(found.astype(np.int64), starts, widths, medians.astype(np.float32))

    def __call__(self, x: Coded) -> Floats:
        values = x[:, self.columns]
        values = np.where(np.isnan(values), self.medians, values)
        return np.clip((values - self.starts) / self.widths, 0, 1)

    def add_to(self, x: Value) -> Value:
        values = x.take(self.columns, axis=1).fill_nan(self.medians).cast(DOUBLE)
        return x.graph.op(
            "Clip", (values - self.starts) / self.widths, np.float64(0), np.float64(1)
        )


@dataclass(frozen=True)
class Basis:
    """Ramps, then indicators: what the linear models are linear in."""

    ramps: Ramps
    indicators: Indicators

    def __call__(self, x: Coded) -> Floats:
        return np.hstack([self.ramps(x), self.indicators(x)])

    def add_to(self, x: Value) -> Value:
        return x.graph.concat(
            [self.ramps.add_to(x), self.indicators.add_to(x).cast(DOUBLE)], axis=1
        )


@dataclass(frozen=True)
class Ratios:
    """The fields, then the size of some numbers against others: amount to term, debt to income."""

    first: Columns
    second: Columns

    def __call__(self, x: Coded) -> Coded:
        first, second = x[:, self.first], x[:, self.second]
        # This is in the same order as first / second, and stays finite where second is zero.
        with np.errstate(invalid="ignore"):
            return np.hstack([x, first / (np.abs(first) + np.abs(second))])

    def add_to(self, x: Value) -> Value:
        first, second = x.take(self.first, axis=1), x.take(self.second, axis=1)
        size = x.graph.op("Abs", first) + x.graph.op("Abs", second)
        return x.graph.concat([x, first / size], axis=1)


@dataclass(frozen=True)
class TreeInputs:
    """The fields, then their categories again in a form on which one split can do more."""

    indicators: Indicators
    mixing: Coded
    """(indicators, outputs)"""

    @classmethod
    def one_hot(cls, x: Coded, fields: Sequence[Field]) -> Self:
        indicators = Indicators.learn(x, fields)
        is_level = indicators.lows > LOWEST
        return cls(indicators, np.eye(len(is_level), dtype=np.float32)[:, is_level])

    @classmethod
    def by_default_rate(cls, x: Coded, fields: Sequence[Field], y: Floats, weights: Floats) -> Self:
        """Order the levels of each category by risk. With many levels that would fit noise."""
        indicators = Indicators.learn(x, fields)
        flags = indicators(x)
        excess = (weights * (y - np.average(y, weights=weights))) @ flags / (weights @ flags + 20)
        outputs = [np.empty((len(excess), 0))]
        for column, field in enumerate(fields):
            own = indicators.columns == column
            if 2 < len(field.levels) <= 12:
                outputs.append((excess * own)[:, None])
            elif field.kind == "category":
                outputs.append(np.eye(len(excess))[:, own])
        return cls(indicators, np.hstack(outputs).astype(np.float32))

    def __call__(self, x: Coded) -> Coded:
        return np.hstack([x, self.indicators(x) @ self.mixing])

    def add_to(self, x: Value) -> Value:
        if not self.mixing.size:
            return x
        return x.graph.concat([x, self.indicators.add_to(x) @ self.mixing], axis=1)
