"""`table-best`: four unlike models, weighted by how they did on rows that they had not seen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from shamba_models.graphs.builder import Value
from shamba_models.tabular.base import Loans, Rule, TableClassifier, base_rate
from shamba_models.tabular.boosting import choose_ratios, fit_boosted
from shamba_models.tabular.design import Ratios
from shamba_models.tabular.fields import Coded, Field, Floats
from shamba_models.tabular.forests import fit_forest
from shamba_models.tabular.linear import log_loss
from shamba_models.tabular.smooth import fit_smooth

# Weights start here, and move as far as the evidence outweighs the pull: on a small table, fitted
# weights did worse than fixed ones.
_USUAL_WEIGHTS = {"smooth": 0.4, "boosted": 0.3, "forest": 0.3, "extra_trees": 0.0}
_PULL = 40.0
_NEGLIGIBLE = 0.03


@dataclass(frozen=True)
class Blend:
    ratios: Ratios
    members: dict[str, Rule]
    weights: dict[str, float]
    intercept: float

    def __call__(self, x: Coded) -> Floats:
        wide = self.ratios(x)
        votes = [self.members[name](wide) * weight for name, weight in self.weights.items()]
        return np.asarray(np.sum(votes, axis=0) + self.intercept)

    def add_to(self, x: Value) -> Value:
        wide = self.ratios.add_to(x)
        votes = [self.members[name].add_to(wide) * weight for name, weight in self.weights.items()]
        return x.graph.op("Sum", *votes) + self.intercept


@dataclass(kw_only=True, repr=False, eq=False)
class TableBest(TableClassifier):
    """A blend of a smooth model, boosted trees and two forests, on the fields and their ratios."""

    def _learn(self, loans: Loans) -> Rule:
        folds = loans.folds(self.seed)
        if not folds:
            return fit_smooth(loans, self.seed)[0]

        ratios = choose_ratios(loans)
        added = [Field(name="ratio", kind="number")] * len(ratios.first)
        wide = replace(loans, x=ratios(loans.x), fields=loans.fields + added)
        fits: dict[str, tuple[Rule, Floats]] = {
            "smooth": fit_smooth(wide, self.seed),
            "boosted": fit_boosted(wide, folds, self.seed),
            "forest": fit_forest(wide, self.seed, trees=250),
            "extra_trees": fit_forest(wide, self.seed, trees=100, extra=True),
        }
        left_out = np.column_stack([fits[name][1] for name in _USUAL_WEIGHTS])
        intercept, weights = _fit_weights(left_out, loans)
        used = {name: float(w) for name, w in zip(_USUAL_WEIGHTS, weights, strict=True) if w}
        if not used:
            return base_rate(loans)
        return Blend(ratios, {name: fits[name][0] for name in used}, used, intercept)


def _fit_weights(left_out: Floats, loans: Loans) -> tuple[float, Floats]:
    """Fit an intercept and weights of zero or more, which also calibrates the blend."""
    usual = np.array(list(_USUAL_WEIGHTS.values()))
    if loans.customers.max() + 1 < len(loans.y):
        # Leaving out a row leaves in its customer's other rows, which flatters the forests.
        return 0.0, usual
    design = np.column_stack([np.ones(len(left_out)), left_out])

    def cost(solution: Floats) -> tuple[float, Floats]:
        log_odds, moved = design @ solution, np.r_[0, solution[1:] - usual]
        slope = design.T @ (loans.weights * (expit(log_odds) - loans.y)) + _PULL * moved
        return log_loss(log_odds, loans.y, loans.weights) + _PULL * moved @ moved / 2, slope

    def solve(allowed: list[bool]) -> Floats:
        bounds = [(None, None), *((0, None if free else 0) for free in allowed)]
        return np.asarray(minimize(cost, np.r_[0, usual], jac=True, bounds=bounds).x)

    # A member that hardly counts is not worth its size in the graph.
    solution = solve(list(solve([True] * len(usual))[1:] > _NEGLIGIBLE))
    return float(solution[0]), solution[1:]
