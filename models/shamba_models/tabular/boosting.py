"""LightGBM: one booster for each fold, all stopped when the folds together stop improving."""

import itertools
from dataclasses import dataclass
from typing import cast

import lightgbm
import numpy as np

from shamba_models.evaluation.folds import Fold
from shamba_models.graphs.builder import Value
from shamba_models.graphs.trees import add_trees, from_lightgbm
from shamba_models.tabular.base import Loans
from shamba_models.tabular.design import Ratios, TreeInputs
from shamba_models.tabular.fields import Coded, Floats

# One thread gives the same trees on any machine, and does not stall when cores are shared.
_COMMON = {"objective": "binary", "num_threads": 1, "verbose": -1, "force_col_wise": True}
_NUMBERS_IN_RATIOS = 6


@dataclass(frozen=True)
class Boosted:
    inputs: TreeInputs
    boosters: list[lightgbm.Booster]

    def __call__(self, x: Coded) -> Floats:
        features = self.inputs(x)
        return np.asarray(np.mean([_raw(booster, features) for booster in self.boosters], axis=0))

    def add_to(self, x: Value) -> Value:
        trees = [tree for booster in self.boosters for tree in from_lightgbm(booster)]
        return add_trees(self.inputs.add_to(x), trees) / float(len(self.boosters))


def fit_boosted(loans: Loans, folds: list[Fold], seed: int) -> tuple[Boosted, Floats]:
    """Give the model, and each row's log odds by the booster that did not see it."""
    inputs = TreeInputs.one_hot(loans.x, loans.fields)
    features = inputs(loans.x)
    rows, columns = features.shape
    settings = {
        **_COMMON,
        "learning_rate": 0.04,
        "num_leaves": int(np.clip(rows**0.5 / 6, 12, 48)),
        "min_data_in_leaf": int(np.clip(rows / 30, 2, 15)),
        "lambda_l2": 10,
        "feature_fraction": float(np.clip(6 / columns, 0.3, 1)),
        "bagging_fraction": 0.7,
        "bagging_freq": 1,
        "feature_pre_filter": False,
        "seed": seed,
    }
    result = lightgbm.cv(
        settings,
        lightgbm.Dataset(features, loans.y, weight=loans.weights),
        num_boost_round=800,
        folds=folds,
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
        return_cvbooster=True,
    )
    # Written out and read back, a booster ends at its best round and drops its training data.
    boosters = [
        lightgbm.Booster(model_str=booster.model_to_string())
        for booster in cast(lightgbm.CVBooster, result["cvbooster"]).boosters
    ]
    left_out = np.empty(rows)
    for booster, (_, held_out) in zip(boosters, folds, strict=True):
        left_out[held_out] = _raw(booster, features[held_out])
    return Boosted(inputs, boosters), left_out


def choose_ratios(loans: Loans) -> Ratios:
    """Pair the amounts that matter most. Trees and curves can only approximate a ratio."""
    amounts = [
        column
        for column, (field, values) in enumerate(zip(loans.fields, loans.x.T, strict=True))
        if field.kind == "number"
        and len(np.unique(values)) >= 10
        and np.count_nonzero(values > 0) > np.count_nonzero(values <= 0)
    ]
    if len(amounts) > _NUMBERS_IN_RATIOS:
        data = lightgbm.Dataset(loans.x[:, amounts], loans.y, weight=loans.weights)
        scout = lightgbm.train({**_COMMON, "num_leaves": 8, "feature_fraction": 0.6}, data, 40)
        strongest = np.argsort(-scout.feature_importance("gain"), kind="stable")
        amounts = [amounts[position] for position in strongest[:_NUMBERS_IN_RATIOS]]
    pairs = np.array(list(itertools.combinations(amounts, 2)), np.int64).reshape(-1, 2)
    return Ratios(pairs[:, 0], pairs[:, 1])


def _raw(booster: lightgbm.Booster, features: Coded) -> Floats:
    return np.asarray(booster.predict(features, raw_score=True, num_threads=1))
