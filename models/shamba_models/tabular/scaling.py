"""Rows as points in space, for clustering and for the autoencoder."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shamba_models.tabular.design import Columns, Indicators, number_columns
from shamba_models.tabular.fields import Coded, Field, Floats, TableError, code, learn_fields


@dataclass(frozen=True)
class Scaler:
    """Standardises numbers. Indicators stay 0 and 1: scaled, a rare level would swamp all."""

    fields: list[Field]
    numbers: Columns
    means: Floats
    deviations: Floats
    indicators: Indicators

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> Self:
        fields = learn_fields(frame)
        if not fields:
            raise TableError("The rows do not differ in any field. Give more rows, or more fields.")
        coded = code(frame, fields)
        # A field with two values is an indicator, even where it is written as 0 and 1.
        numbers = np.array(number_columns(fields), np.int64)
        values = coded[:, numbers].astype(np.float64)
        is_flag = np.array(
            [len(pd.Series(column).dropna().unique()) <= 2 for column in values.T], bool
        )
        spans = np.nanmax(values, axis=0) - np.nanmin(values, axis=0)
        deviations = np.where(is_flag, spans, np.nanstd(values, axis=0))
        means = np.where(is_flag, np.nanmin(values, axis=0), np.nanmean(values, axis=0))
        return cls(
            fields,
            numbers,
            means,
            np.where(deviations > 0, deviations, 1),
            Indicators.learn(coded, fields),
        )

    @property
    def field_of_column(self) -> Columns:
        return np.concatenate([self.numbers, self.indicators.columns])

    def __call__(self, frame: pd.DataFrame) -> Coded:
        """Give (rows, columns), with NaN for a missing number. Its gap has an indicator too."""
        coded = code(frame, self.fields)
        standard = (coded[:, self.numbers] - self.means) / self.deviations
        return np.hstack([standard.clip(-1e6, 1e6), self.indicators(coded)]).astype(np.float32)
