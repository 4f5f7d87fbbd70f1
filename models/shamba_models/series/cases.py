"""Training input, checked once and put in the form that every estimator expects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import type_of_target

from shamba_featurestore.errors import ShambaError

type Floats = NDArray[np.float32]
type Indices = NDArray[np.intp]

LARGEST_VALUE = 1e15
"""Beyond it, the squares in a spectrum would overflow float32."""


class SeriesError(ShambaError, ValueError):
    """Input that a series model cannot use. scikit-learn's tools expect a ValueError."""


@dataclass(frozen=True)
class Cases:
    x: Floats
    y: Indices
    """Positions in `classes`."""
    weight: NDArray[np.float64]
    group: Indices
    """Cases of one group, such as a customer's days, are never split. Alone by default."""
    classes: NDArray[np.generic]
    unlabelled: Floats

    def __len__(self) -> int:
        return len(self.y)

    def select(self, rows: Indices | NDArray[np.bool_]) -> Cases:
        return replace(
            self, x=self.x[rows], y=self.y[rows], weight=self.weight[rows], group=self.group[rows]
        )

    def at_most(self, limit: int, rng: np.random.Generator) -> Cases:
        """Thin the commonest classes first, and weight what is left to stand for the rest."""
        if len(self) <= limit:
            return self
        counts = np.bincount(self.y, minlength=len(self.classes))
        quota, kept = limit, []
        for done, label in enumerate(np.argsort(counts, kind="stable")):
            take = min(int(counts[label]), max(quota // (len(counts) - done), 1))
            kept.append(rng.choice(np.flatnonzero(self.y == label), take, replace=False))
            quota -= take
        sample = self.select(np.sort(np.concatenate(kept)))
        before = np.bincount(self.y, self.weight)[sample.y]
        after = np.bincount(sample.y, sample.weight)[sample.y]
        weight = sample.weight * before / after
        return replace(sample, weight=weight / weight.mean())

    def folds(self, count: int, rng: np.random.Generator) -> Indices:
        """Give each case a fold, dealing whole groups out class by class."""
        _, first, group = np.unique(self.group, return_index=True, return_inverse=True)
        dealt = np.lexsort((rng.random(len(first)), self.y[first]))
        return (np.argsort(dealt) % count)[group]

    def groups_in_rarest_class(self) -> int:
        return min(len(np.unique(self.group[self.y == k])) for k in range(len(self.classes)))


def read_series(x: ArrayLike, name: str = "x", like: tuple[int, ...] | None = None) -> Floats:
    """Give float32 (cases, channels, time), with `like`'s channels and time if that is given."""
    try:
        if isinstance(x, np.ma.MaskedArray):
            x = np.ma.filled(x.astype(np.float32), np.nan)
        elif isinstance(x, pd.DataFrame):
            x = x.to_numpy(np.float32, na_value=np.nan)
        with np.errstate(over="ignore"):  # what overflows is refused below
            series = np.ascontiguousarray(x, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise SeriesError(
            f"{name} is not a regular array of numbers. Pad shorter series with NaN."
        ) from error
    if series.ndim == 2:
        series = series[:, None, :]
    if series.ndim != 3 or 0 in series.shape[1:]:
        raise SeriesError(f"{name} has shape {series.shape}. Pass (cases, channels, time).")
    if like is not None and series.shape[1:] != like:
        raise SeriesError(
            f"{name} has {series.shape[1]} channel(s) of {series.shape[2]} steps, but the model "
            f"takes {like[0]} of {like[1]}. Pass series shaped like those it is fitted on."
        )
    if (np.abs(series) > LARGEST_VALUE).any():
        raise SeriesError(
            f"{name} holds a value that is infinite or beyond {LARGEST_VALUE:g}. "
            "Mark missing values with NaN."
        )
    return series


def read_cases(
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    unlabelled: ArrayLike | None = None,
) -> Cases:
    """Check the arguments of `fit`. Cases of weight zero are left out."""
    series = read_series(x)
    count = len(series)
    labels = _one_each("y", y, count)
    weight = _one_each(
        "sample_weight", np.ones(count) if sample_weight is None else sample_weight, count
    ).astype(np.float64)
    group = _one_each("groups", np.arange(count) if groups is None else groups, count)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise SeriesError("sample_weight holds a negative or infinite value. Use 0 or more.")

    kept = weight > 0
    classes, codes = np.unique(labels[kept], return_inverse=True)
    if len(classes) < 2:
        raise SeriesError(f"y holds {len(classes)} class(es). Pass cases of at least two.")
    if classes.dtype.kind == "f" and type_of_target(classes) == "continuous":
        raise SeriesError("y holds fractions, but these models classify. Pass class labels.")
    return Cases(
        x=series if kept.all() else series[kept],
        y=codes,
        weight=weight[kept] / weight[kept].mean(),
        group=np.unique(group[kept], return_inverse=True)[1],
        classes=classes,
        unlabelled=read_series(
            series[:0] if unlabelled is None else unlabelled, "unlabelled", series.shape[1:]
        ),
    )


def _one_each(name: str, values: ArrayLike, count: int) -> NDArray[np.generic]:
    array = np.asarray(values)
    if array.shape not in [(count,), (count, 1)]:
        raise SeriesError(f"{name} has shape {array.shape}. Pass one value a case, {count} in all.")
    if pd.isna(array).any():
        raise SeriesError(f"{name} has missing values. Leave those cases out.")
    if array.dtype == object and pd.api.types.infer_dtype(array).startswith("mixed"):
        raise SeriesError(f"{name} mixes values of different types. Use one type throughout.")
    return array.reshape(count)
