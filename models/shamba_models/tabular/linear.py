"""Logistic regression, with the penalty that predicts left-out rows best."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

from shamba_models.graphs.builder import FLOAT, Value
from shamba_models.tabular.base import Loans, Rule, TableClassifier
from shamba_models.tabular.design import Basis, Indicators, Ramps, number_columns
from shamba_models.tabular.fields import Coded, Floats

_PENALTIES = (300, 100, 40, 16, 6, 2.5, 1, 0.4, 0.15, 0.05, 0.01)
_FREE = 1e-4  # the intercept's penalty, just enough to keep the solve stable


@dataclass(frozen=True)
class Ridge:
    coefficients: Floats
    intercept: float
    left_out: Floats
    """Each row's log odds, had the fit not seen it."""


@dataclass(frozen=True)
class Linear:
    basis: Basis
    coefficients: Floats
    intercept: float

    def __call__(self, x: Coded) -> Floats:
        return np.asarray(self.basis(x) @ self.coefficients + self.intercept)

    def add_to(self, x: Value) -> Value:
        return (self.basis.add_to(x) @ self.coefficients[:, None]).cast(FLOAT) + self.intercept


@dataclass(kw_only=True, repr=False, eq=False)
class Logistic(TableClassifier):
    """Straight lines in standardised numbers, and an indicator for each level and each gap."""

    def _learn(self, loans: Loans) -> Rule:
        ramps = Ramps.learn(loans.x, number_columns(loans.fields), [0.005, 0.995])
        basis = Basis(ramps, Indicators.learn(loans.x, loans.fields))
        features = basis(loans.x)
        # Half a standard deviation puts a number on a par with an indicator (Gelman).
        scale = np.ones(features.shape[1])
        scale[: len(ramps.columns)] = 0.5 / features[:, : len(ramps.columns)].std(axis=0)
        ridge = fit_ridge(features * scale, loans.y, loans.weights)
        return Linear(basis, ridge.coefficients * scale, ridge.intercept)


def fit_ridge(features: Floats, y: Floats, weights: Floats) -> Ridge:
    """Loosen the penalty until the leave-one-out loss turns up.

    One Newton step from the full fit gives each left-out prediction (Rad and Maleki), so this
    costs a few fits in all, where a cross-validated search would cost dozens.
    """
    centre = features.mean(axis=0)
    design = np.column_stack([np.ones(len(y)), features - centre])
    solution = np.zeros(design.shape[1])
    solution[0] = logit(np.average(y, weights=weights))

    fits: list[tuple[float, Ridge]] = []
    for penalty in _PENALTIES:
        penalties = np.r_[_FREE, np.full(features.shape[1], penalty)]
        solution, factor = _newton(design, y, weights, penalties, solution)
        log_odds = design @ solution
        p = expit(log_odds)
        whitened = linalg.solve_triangular(factor, design.T, lower=True, check_finite=False)
        leverage = weights * np.einsum("ij,ij->j", whitened, whitened)
        left_out = log_odds - leverage * (y - p) / np.maximum(1 - leverage * p * (1 - p), 0.05)
        loss = log_loss(left_out, y, weights)
        if fits and loss > fits[-1][0]:
            break
        intercept = float(solution[0] - centre @ solution[1:])
        fits.append((loss, Ridge(solution[1:], intercept, left_out)))
    return fits[-1][1]


def log_loss(log_odds: Floats, y: Floats, weights: Floats) -> float:
    """The weighted sum of the rows' negative log likelihoods."""
    return float(weights @ (np.logaddexp(0, log_odds) - y * log_odds))


def _newton(
    design: Floats, y: Floats, weights: Floats, penalties: Floats, start: Floats
) -> tuple[Floats, Floats]:
    """Give the penalised optimum, and the Cholesky factor of the curvature near it."""

    def cost(solution: Floats) -> float:
        return log_loss(design @ solution, y, weights) + float(penalties @ solution**2) / 2

    solution = start
    for _ in range(30):
        p = expit(design @ solution)
        scaled = design * np.sqrt(weights * p * (1 - p))[:, None]
        factor = linalg.cholesky(scaled.T @ scaled + np.diag(penalties), lower=True)
        slope = design.T @ (weights * (y - p)) - penalties * solution
        step = linalg.cho_solve((factor, True), slope)
        solution = min((solution + step * size for size in (1, 0.5, 0.1)), key=cost)
        if slope @ step < 0.5:  # twice the gain in log likelihood: nothing is left to win
            break
    return solution, factor
