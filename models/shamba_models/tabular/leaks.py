"""Find columns that give away the outcome, because they were filled in after it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from shamba_models.evaluation.folds import Fold, customer_folds
from shamba_models.evaluation.metrics import auc, measure
from shamba_models.tabular.fields import Coded, Field, Floats, code, learn_fields

# Whole credit models seldom pass 0.85, so one field that does has most likely seen the future.
SUSPECT_AUC = 0.9
CERTAIN_AUC = 0.98
_FEWEST_OF_EACH = 10
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Leak:
    column: str
    auc: float
    """Of this column alone, on rows held out."""
    reason: str


def find_leaks(inputs: pd.DataFrame, labels: Floats, seed: int = 0) -> list[Leak]:
    """Name each column that alone all but decides the outcome, or that restates such a column."""
    rows = np.random.default_rng(seed).permutation(len(labels))[:_MOST_ROWS]
    inputs, y = inputs.iloc[rows], labels[rows]
    if min(y.sum(), (1 - y).sum()) < _FEWEST_OF_EACH:
        return []
    fields = learn_fields(inputs)
    coded, folds = code(inputs, fields), customer_folds(y, folds=4, seed=seed)

    leaks, strengths = {}, {}
    for column, field in enumerate(fields):
        predicted = _predict_alone(field, coded[:, column], y, folds)
        strengths[column] = strength = measure(auc, y, predicted)
        if reason := _verdict(strength, y[predicted > 0.95], y):
            leaks[column] = Leak(field.name, strength, reason)

    for leak in list(leaks):
        parts = _parts_of(leak, coded, fields, without=set(leaks))
        for column in parts:
            others = " and ".join(fields[part].name for part in parts if part != column)
            reason = f"restates {fields[leak].name}" + (f", with {others}" if others else "")
            leaks[column] = Leak(fields[column].name, strengths[column], reason)
    return sorted(leaks.values(), key=lambda leak: -leak.auc)


def _predict_alone(field: Field, values: Coded, y: Floats, folds: list[Fold]) -> Floats:
    predicted = np.empty(len(y))
    for train, test in folds:
        feature = pd.Series(values)
        if field.kind == "category":
            levels = feature.fillna(-2)
            feature = levels.map(pd.Series(y[train]).groupby(levels.to_numpy()[train]).mean())
        x = feature.to_numpy()[:, None]
        tree = DecisionTreeRegressor(max_leaf_nodes=32, min_samples_leaf=5, random_state=0)
        predicted[test] = tree.fit(x[train], y[train]).predict(x[test])
    return predicted


def _verdict(strength: float, doomed: Floats, y: Floats) -> str | None:
    if strength >= CERTAIN_AUC:
        return "gives away the outcome"
    # A recovery fee, say: only some defaulters have one, but nobody else does.
    if len(doomed) >= max(20, 0.1 * y.sum()) and doomed.mean() >= 0.99 and y.mean() < 0.6:
        return f"gives away {doomed.sum() / y.sum():.0%} of the defaults"
    # Few defaults make a high AUC easy to reach by luck.
    if strength >= SUSPECT_AUC and min(y.sum(), (1 - y).sum()) >= 2 * _FEWEST_OF_EACH:
        return "appears to give away the outcome"
    return None


def _parts_of(leak: int, coded: Coded, fields: list[Field], without: set[int]) -> list[int]:
    """Find other columns that add up to a leak exactly, as start and end dates give a term."""
    complete = np.isnan(coded).mean(axis=0) < 0.05
    numbers = [c for c, field in enumerate(fields) if field.kind != "category" and complete[c]]
    candidates = [column for column in numbers if column not in without]
    if leak not in numbers or not candidates:
        return []
    table = coded[:, [leak, *candidates]].astype(np.float64)
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < 5 * len(candidates) or not table[:, 0].std():
        return []
    table = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-12)
    fit = LinearRegression().fit(table[:, 1:], table[:, 0])
    if fit.score(table[:, 1:], table[:, 0]) < 0.9999:
        return []
    return [c for c, weight in zip(candidates, fit.coef_, strict=True) if abs(weight) > 0.01]
