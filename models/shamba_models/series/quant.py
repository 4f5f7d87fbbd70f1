"""Extra trees on interval quantiles, in the manner of QUANT (Dempster, Schmidt and Webb, 2024)."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from shamba_models.graphs.builder import Value
from shamba_models.graphs.quantiles import QuantileFeatures, dyadic_plan
from shamba_models.graphs.trees import add_trees, from_forest
from shamba_models.series.base import Probabilities, ServedClassifier
from shamba_models.series.cases import Cases, Floats

_DEPTH = 6
_STEPS_PER_QUANTILE = 4
_SHARE_OF_FEATURES_A_SPLIT = 0.1
_TREES_A_REPORT = 25

# Large inputs get fewer features and coarser trees, so that memory and time stay bounded.
_MOST_TABLE_CELLS = 100_000_000
_MOST_WORK_A_TREE = 15_000_000
_CASES_PER_LEAF_CASE = 5000


@dataclass(kw_only=True, repr=False, eq=False)
class Quant(ServedClassifier):
    """A forest of `trees`, grown on at most `max_cases` series."""

    trees: int = 200
    max_cases: int = 20_000

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        cases = cases.at_most(self.max_cases, rng)
        self.features_ = _features_for(*cases.x.shape)
        # A split reads one feature of many cases.
        table = np.asfortranarray(self.features_.transform(cases.x))
        # Trying a feature at every node costs about this: the entropy takes a log for each class.
        work = len(table) * (20 + len(cases.classes))
        tried = min(table.shape[1] * _SHARE_OF_FEATURES_A_SPLIT, _MOST_WORK_A_TREE / work)
        self.forest_ = ExtraTreesClassifier(
            criterion="entropy",
            max_features=max(int(tried), 1),
            min_samples_leaf=1 + len(table) // _CASES_PER_LEAF_CASE,
            warm_start=True,
            n_jobs=-1,
            random_state=int(rng.integers(2**31)),
        )
        for grown in [*range(_TREES_A_REPORT, self.trees, _TREES_A_REPORT), self.trees]:
            self.forest_.set_params(n_estimators=grown).fit(table, cases.y, cases.weight)
            self._report("growing trees", grown, self.trees)
        # Threads would add up the votes in a different order each time.
        self.forest_.set_params(n_jobs=1)

    def _predict(self, x: Floats) -> Probabilities:
        probabilities: Probabilities = self.forest_.predict_proba(self.features_.transform(x))
        return probabilities

    def _add_to(self, tensor: Value) -> Value:
        total = add_trees(self.features_.add_to(tensor), from_forest(self.forest_))
        # In float32, a unanimous vote can add up to a little over 1.
        return tensor.graph.op("Min", total, 1.0)


def _features_for(cases: int, channels: int, length: int) -> QuantileFeatures:
    """The richest features whose table fits the limit."""
    for thinning in range(_DEPTH):
        plan = dyadic_plan(
            length, depth=_DEPTH - thinning, steps_per_quantile=_STEPS_PER_QUANTILE << thinning
        )
        features = QuantileFeatures(channels, length, plan)
        if cases * len(features.columns) <= _MOST_TABLE_CELLS:
            break
    return features
