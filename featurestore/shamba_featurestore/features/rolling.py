"""A customer's day features, averaged over the last week, month and quarter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.ordering import Index
from shamba_featurestore.windows import Feature
from shamba_featurestore.windows.grid import ratio

WINDOWS = (7, 30, 90)

_COUNT = Feature("days", "days", "Usable days of all the customer's devices", None, False)


def rolling_catalogue(day_features: Sequence[Feature]) -> list[Feature]:
    """List the columns of `rolling_features`, in its order."""
    return [
        replace(
            feature,
            name=f"{feature.name}_{days}d",
            meaning=f"{feature.meaning}: {'count' if feature is _COUNT else 'daily mean'} "
            f"over the last {days} days",
        )
        for days in WINDOWS
        for feature in (_COUNT, *(f for f in day_features if f.model_input))
    ]


def rolling_features(
    days: pa.Table,
    day_features: Sequence[Feature],
    *,
    requests: int,
    request: Index,
    row: Index,
    age: Index,
) -> pa.Table:
    """Average days for each of some requests. A mean over no days is null, not zero.

    `request`, `row` and `age` list who sees which row of `days`, and how many days old it then
    is, yesterday being 1. They are sorted by `request`. Many requests may share a row.
    """
    from scipy.sparse import csr_array  # Slow to import, and a service seldom needs it.

    values = np.array([days[f.name].to_numpy() for f in day_features if f.model_input], float)
    values = values.reshape(sum(f.model_input for f in day_features), len(days)).T
    present = np.ascontiguousarray(~np.isnan(values), float)
    values = np.ascontiguousarray(np.nan_to_num(values))
    columns: list[NDArray[np.generic]] = []
    for window in WINDOWS:
        inside = (age >= 1) & (age <= window)
        counts = np.bincount(request[inside], minlength=requests)
        # Sums run in the order listed, so that they come out the same to the last bit.
        layout = np.ones(counts.sum()), row[inside], np.concatenate([[0], np.cumsum(counts)])
        seen = csr_array(layout, shape=(requests, len(days)))
        columns += [counts, *ratio(seen @ values, seen @ present).T]
    names = [feature.name for feature in rolling_catalogue(day_features)]
    return pa.table([pa.array(column, from_pandas=True) for column in columns], names=names)
