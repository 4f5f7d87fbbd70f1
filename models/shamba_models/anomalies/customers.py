"""Rank the rows of a loan table by how unlike good customers they are."""

import math

import numpy as np
import pandas as pd

from shamba_models.anomalies.autoencoder import Autoencoder, splits, threshold
from shamba_models.tabular.fields import Coded, Field, Floats, code
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.scaling import Scaler

_MOST_FIELDS = 3
_NOTABLE_SHARE = 0.1


def unusual_customers(table: LoanTable, *, flag_rate: float = 0.05, seed: int = 0) -> pd.DataFrame:
    """Give every row, most unusual first, indexed by its place in the table.

    `score` is the reconstruction error over the threshold that `flag_rate` of good customers
    exceed, so `unusual` means a score above 1. `fields` and `stands_out` say where the error lies.
    Without any outcomes, everyone counts as good.
    """
    known = ~np.isnan(table.labels)
    good = table.labels == 0 if known.any() else ~known
    parts = []
    for split in splits(table.customers, good, seed):
        scaler = Scaler.learn(table.inputs.iloc[split.train])
        x = scaler(table.inputs)
        model = Autoencoder(x[split.train], x[split.validation], seed)
        to_fields = np.eye(len(scaler.fields))[scaler.field_of_column]
        errors = np.nan_to_num(x - model.rebuild(x)) ** 2 @ to_fields
        limit = threshold(errors[split.validation].sum(axis=1), flag_rate)
        coded = code(table.inputs, scaler.fields)
        part = _explain(
            scaler.fields, coded[split.held_out], coded[split.train], errors[split.held_out]
        )
        parts.append(
            part.set_axis(split.held_out).assign(score=errors[split.held_out].sum(axis=1) / limit)
        )

    ranked = pd.concat(parts).sort_index()
    ranked = ranked.assign(
        customer=table.customers, defaulted=table.labels, unusual=ranked["score"] > 1
    )
    columns = ["customer", "score", "unusual", "defaulted", "fields", "stands_out"]
    return ranked[columns].sort_values("score", ascending=False, kind="stable")


def _explain(fields: list[Field], rows: Coded, good: Coded, errors: Floats) -> pd.DataFrame:
    norms = [_Norm(field, values) for field, values in zip(fields, good.T, strict=True)]
    largest = np.argsort(-errors, axis=1)[:, :_MOST_FIELDS]
    notable = []
    for columns, error, row in zip(largest, errors, rows, strict=True):
        large = [column for column in columns if error[column] >= _NOTABLE_SHARE * error.sum()]
        # A category is never rebuilt exactly, so an everyday answer is named only for want of more.
        rare = [column for column in large if not norms[column].is_common(row[column])]
        notable.append(rare or large or [columns[0]])
    return pd.DataFrame(
        {
            "fields": [[fields[column].name for column in columns] for columns in notable],
            "stands_out": [
                "; ".join(norms[column].against(row[column]) for column in columns)
                for columns, row in zip(notable, rows, strict=True)
            ],
        }
    )


class _Norm:
    """What good customers answer in one field."""

    def __init__(self, field: Field, values: Coded) -> None:
        self._field = field
        self._shares = pd.Series(values).value_counts(normalize=True, dropna=False)
        self._low, self._high = np.nanquantile(values, [0.1, 0.9], method="nearest")

    def is_common(self, value: float) -> bool:
        if self._is_counted(value):
            return bool(self._shares.get(value, 0) > min(0.2, self._shares.max() / 2))
        return bool(self._low <= value <= self._high)

    def against(self, value: float) -> str:
        show = self._field.show
        if self.is_common(value):
            remark = "common, but not with the other answers"
        elif self._is_counted(value):
            remark = f"{self._shares.get(value, 0):.0%} of good customers"
        else:
            remark = f"usually {show(self._low)} to {show(self._high)}"
        return f"{self._field.name.replace('_', ' ')}: {show(value)} ({remark})"

    def _is_counted(self, value: float) -> bool:
        return self._field.kind == "category" or math.isnan(value)
