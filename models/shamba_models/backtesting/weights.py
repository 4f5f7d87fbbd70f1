"""Weights that let explored loans stand for declined applicants in retraining."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shamba_featurestore.errors import ShambaError


def training_weights(propensity: ArrayLike) -> NDArray[np.float64]:
    """Give each loan the inverse of its approval probability, tamed and scaled to a mean of 1.

    Weights stop at the mean times the root of the number of loans (Ionides's truncation), so that
    no single loan steers a model, and the cap lifts as loans accumulate.
    """
    chances = np.asarray(propensity, dtype=np.float64)
    if not ((chances > 0) & (chances <= 1)).all():
        raise ShambaError(
            "Propensity: every loan needs one above 0 and at most 1. Leave out applicants who "
            "got no loan, and loans made against the policy."
        )
    weights = 1 / chances
    weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    return np.asarray(weights / weights.mean())
