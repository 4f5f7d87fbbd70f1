"""Random forests and extremely randomised trees."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from shamba_models.graphs.builder import Value
from shamba_models.graphs.trees import add_trees, from_forest
from shamba_models.tabular.base import Loans, Rule, TableClassifier
from shamba_models.tabular.design import TreeInputs
from shamba_models.tabular.fields import Coded, Floats

# A unanimous vote is not certainty, and its log odds must stay finite.
_DOUBT = 0.004
_MOST_ROWS_A_TREE = 6000


@dataclass(frozen=True)
class Forest:
    inputs: TreeInputs
    trees: RandomForestClassifier | ExtraTreesClassifier

    def __call__(self, x: Coded) -> Floats:
        return _log_odds(self.trees.predict_proba(self.inputs(x)))

    def add_to(self, x: Value) -> Value:
        votes = add_trees(self.inputs.add_to(x), from_forest(self.trees)) * (1 - 2 * _DOUBT)
        logs = x.graph.op("Log", votes + _DOUBT)
        return logs.slice(1, 2, axis=1) - logs.slice(0, 1, axis=1)


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForest(TableClassifier):
    """Breiman's forest. Splits send missing values to whichever side fits."""

    trees: int = 300

    def _learn(self, loans: Loans) -> Rule:
        return fit_forest(loans, self.seed, trees=self.trees)[0]


def fit_forest(
    loans: Loans, seed: int, *, trees: int, extra: bool = False
) -> tuple[Forest, Floats]:
    """Give the model, and each row's log odds by the trees that did not see it."""
    inputs = TreeInputs.by_default_rate(loans.x, loans.fields, loans.y, loans.weights)
    features = inputs(loans.x)
    rows, columns = features.shape
    if extra:
        # Grown to single rows, these find applicants who are nearly the same as a known one.
        forest = ExtraTreesClassifier(max_features=0.33, max_samples=min(rows, _MOST_ROWS_A_TREE))
    else:
        forest = RandomForestClassifier(
            min_samples_leaf=int(np.clip(rows / 400, 3, 12)) if rows > 100 else 1,
            max_features=max(round(0.7 * columns**0.5), 1),
            max_samples=min(round(0.7 * rows), _MOST_ROWS_A_TREE),
        )
    forest.set_params(
        n_estimators=trees, criterion="entropy", bootstrap=True, oob_score=True, random_state=seed
    )
    forest.fit(features, loans.y, sample_weight=loans.weights)
    return Forest(inputs, forest), _log_odds(forest.oob_decision_function_)


def _log_odds(votes: Floats) -> Floats:
    return np.asarray(logit(_DOUBT + (1 - 2 * _DOUBT) * votes[:, 1]))
