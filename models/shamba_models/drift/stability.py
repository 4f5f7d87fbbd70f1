"""The population stability index (PSI) of each column of two tables."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import chi2

from shamba_featurestore.errors import ShambaError
from shamba_models.tabular.fields import (
    Coded,
    Field,
    Floats,
    as_frame,
    code_column,
    learn_field,
    plain_text,
)
from shamba_models.tabular.roles import is_identifier

Status = Literal["alert", "watch", "stable"]

WATCH, ALERT = 0.1, 0.25
"""The trade's usual limits on the index."""
_BY_LUCK = 0.001
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Shift:
    """How one column moved. The last of its bins is for missing values."""

    column: str
    psi: float
    status: Status
    bins: list[str]
    reference: Floats
    current: Floats

    @property
    def summary(self) -> str:
        """Name the bin that grew the most, or the missing share where that moved as much."""
        change = self.current - self.reference
        missing_moved = abs(change[-1]) >= 0.5 * change.max() > 0
        most = -1 if missing_moved else int(np.argmax(change))
        return f"{self.bins[most]}: from {self.reference[most]:.0%} to {self.current[most]:.0%}"


def measure_drift(reference: pd.DataFrame, current: pd.DataFrame) -> list[Shift]:
    """Compare each column of `reference`, largest shift first. One that is gone is all missing."""
    before, after = as_frame(reference), as_frame(current)
    if not len(before) or not len(after):
        raise ShambaError("Drift: one of the two tables has no rows. Give rows for both periods.")
    if before.columns.intersection(after.columns).empty:
        raise ShambaError("Drift: the two tables share no column. Give them the same headers.")
    after = after.reindex(columns=before.columns)
    shifts = [_shift(name, before[name], after[name]) for name in before.columns]
    return sorted(shifts, key=lambda shift: -shift.psi)


def _shift(name: str, before: pd.Series, after: pd.Series) -> Shift:
    field = learn_field(name, before if before.notna().any() else after)
    edges: Floats
    if field.kind == "date" or is_identifier(name, before):
        # Later rows have later dates and other ids, so only gaps in these mean anything.
        bins, edges = ["any value"], np.empty(0)
    elif field.kind == "category":
        levels = plain_text(before).value_counts().index[:_MOST_LEVELS]
        field = Field(name=name, kind="category", levels=tuple(levels))
        bins, edges = ["any other", *field.levels], np.arange(len(field.levels), dtype=float) - 0.5
    else:
        bins, edges = _number_bins(field, code_column(field, before))

    counts = np.array([_count(code_column(field, column), edges) for column in (before, after)])
    used = counts[:, counts.any(axis=0)]
    # Half a row in each bin keeps the index finite where one period has none.
    old, new = (used + 0.5) / (used + 0.5).sum(axis=1, keepdims=True)
    psi = float((new - old) @ np.log(new / old)) if used.shape[1] > 1 else 0.0
    # In small samples the index is large by luck alone, and is then chi-squared (Yurdakul).
    luck = chi2.isf(_BY_LUCK, max(used.shape[1] - 1, 1)) * (1 / len(before) + 1 / len(after))
    status: Status = "stable" if psi < max(WATCH, luck) else "watch" if psi < ALERT else "alert"
    return Shift(
        name, psi, status, [*bins, "missing"], counts[0] / len(before), counts[1] / len(after)
    )


def _number_bins(field: Field, values: Coded) -> tuple[list[str], Floats]:
    """Cut at the reference's deciles. A value that fills a decile, like no flow, is a bin alone."""
    given = values[~np.isnan(values)]
    if not len(given):
        return ["any value"], np.empty(0)
    deciles = np.quantile(given, np.arange(1, 10) / 10, method="lower")
    cuts, repeats = np.unique(deciles, return_counts=True)
    alone = cuts[repeats > 1]
    edges = np.union1d(cuts, np.nextafter(alone, np.float32(-np.inf)))

    def name(low: float, high: float) -> str:
        if high in alone:
            return field.show(high)
        if low == -np.inf:
            return f"{'up to' if high in cuts else 'below'} {field.show(high)}"
        return (
            f"above {field.show(low)}"
            if high == np.inf
            else f"{field.show(low)} to {field.show(high)}"
        )

    return [name(*span) for span in pairwise([-np.inf, *edges, np.inf])], edges.astype(np.float64)


def _count(values: Coded, edges: Floats) -> Floats:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2).astype(np.float64)
