"""XGBoost, with its number of rounds chosen by cross-validation."""

import json
from dataclasses import dataclass

import numpy as np
import xgboost

from shamba_models.graphs.builder import Value
from shamba_models.graphs.trees import Tree, add_trees
from shamba_models.tabular.base import Loans, Rule, TableClassifier, base_rate
from shamba_models.tabular.design import TreeInputs
from shamba_models.tabular.fields import Coded, Floats


@dataclass(frozen=True)
class XGBoosted:
    inputs: TreeInputs
    booster: xgboost.Booster
    start: float

    def __call__(self, x: Coded) -> Floats:
        return np.asarray(
            self.booster.inplace_predict(self.inputs(x), predict_type="margin"), float
        )

    def add_to(self, x: Value) -> Value:
        return add_trees(self.inputs.add_to(x), _read_trees(self.booster)) + self.start


@dataclass(kw_only=True, repr=False, eq=False)
class XGBoost(TableClassifier):
    """Shallow boosted trees. Splits learn a side for missing values."""

    depth: int = 4
    learning_rate: float = 0.04

    def _learn(self, loans: Loans) -> Rule:
        inputs = TreeInputs.one_hot(loans.x, loans.fields)
        data = xgboost.DMatrix(inputs(loans.x), loans.y, weight=loans.weights, nthread=1)
        settings = {
            "objective": "binary:logistic",
            "base_score": loans.default_rate,
            "max_depth": self.depth,
            "eta": self.learning_rate,
            "subsample": 0.7,
            "colsample_bytree": 0.5,
            "lambda": 10,
            "seed": self.seed,
            "nthread": 1,
        }
        rounds = 100
        if folds := loans.folds(self.seed):
            rounds = len(xgboost.cv(settings, data, 800, folds=folds, early_stopping_rounds=30))
        return XGBoosted(inputs, xgboost.train(settings, data, rounds), base_rate(loans).log_odds)


def _read_trees(booster: xgboost.Booster) -> list[Tree]:
    trees = []
    for tree in json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"][
        "trees"
    ]:
        # This holds the output at a leaf, and elsewhere the first value that goes right.
        conditions = np.array(tree["split_conditions"], np.float32)
        trees.append(
            Tree(
                feature=np.array(tree["split_indices"]),
                threshold=np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64),
                left=np.array(tree["left_children"]),
                right=np.array(tree["right_children"]),
                missing_left=np.array(tree["default_left"], bool),
                value=conditions[:, None].astype(np.float64),
            )
        )
    return trees
