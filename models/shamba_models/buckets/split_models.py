"""Does a model for each bucket beat one model for all?"""

from dataclasses import dataclass

import numpy as np

from shamba_models.buckets.choice import cluster
from shamba_models.buckets.grouping import as_points
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.folds import customer_folds
from shamba_models.evaluation.metrics import auc
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.scaling import Scaler
from shamba_models.tabular.validation import estimate_on, fit

_FEWEST_OF_EACH = 10


@dataclass(frozen=True)
class SplitComparison:
    """AUCs over all held-out loans together. One within each bucket would not be comparable."""

    model: str
    one_for_all: Estimate
    one_a_bucket: Estimate
    gain: Estimate

    @property
    def verdict(self) -> str:
        if self.gain.low > 0:
            return "A model for each bucket does better than one for all."
        if self.gain.high < 0:
            return "One model for all does better than a model for each bucket."
        return "A model for each bucket does no clearly better than one for all."


def compare_split_models(
    table: LoanTable, k: int, name: str = "logistic", *, seed: int = 0
) -> SplitComparison:
    """Give both the same folds, with the buckets found anew from each fold's training rows.

    A bucket with too few defaults or repayments to learn from uses the model for all.
    """
    table = table.labelled()
    whole, split = np.empty((2, len(table.labels)))
    for train, test in customer_folds(table.labels, table.customers, seed=seed):
        scaler = Scaler.learn(table.inputs.iloc[train])
        points = as_points(scaler, table.inputs)
        bucket_of = cluster(points[train], k, seed).predict(points)
        for_all = fit(name, table.take(train), seed)
        whole[test] = split[test] = for_all.predict_proba(table.inputs.iloc[test])[:, 1]

        for bucket in range(k):
            own, rows = (
                table.take(train[bucket_of[train] == bucket]),
                test[bucket_of[test] == bucket],
            )
            if min(own.labels.sum(), (1 - own.labels).sum()) >= _FEWEST_OF_EACH:
                split[rows] = fit(name, own, seed).predict_proba(table.inputs.iloc[rows])[:, 1]
    return SplitComparison(
        model=name,
        one_for_all=estimate_on(table, auc, whole),
        one_a_bucket=estimate_on(table, auc, split),
        gain=estimate_on(table, auc, split, less=whole),
    )
