"""Splits that never put one customer on both sides."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import StratifiedKFold

from shamba_featurestore.errors import ShambaError

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


def customer_folds(
    labels: ArrayLike, customers: ArrayLike | None = None, *, folds: int = 5, seed: int = 0
) -> list[Fold]:
    """Give (training rows, held-out rows) for each fold, with defaulters spread evenly.

    `customers` names each row's customer; without it, each row is a customer of its own.
    """
    y = np.asarray(labels)
    ids = np.arange(len(y)) if customers is None else np.asarray(customers)
    _, customer_of_row = np.unique(ids, return_inverse=True)
    defaulted = np.bincount(customer_of_row, weights=y) > 0
    bad, good = int(defaulted.sum()), int((~defaulted).sum())
    if min(bad, good) < folds:
        raise ShambaError(
            f"Labels: {bad} customers defaulted and {good} did not, but {folds} folds need at "
            f"least {folds} of each. Add labels, or use fewer folds."
        )
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(defaulted, defaulted)
    held_out = [np.isin(customer_of_row, test) for _, test in splits]
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]
