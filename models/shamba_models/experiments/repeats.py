"""A model's AUC over many choices of folds, and over many shuffles of the labels."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from shamba_featurestore.store import Store
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.evaluation import metrics
from shamba_models.evaluation.estimates import Estimate
from shamba_models.experiments.setup import open_bench
from shamba_models.training.crossing import shuffled_labels

_FOLDS = 5


def repeated_auc(
    store: Store, model: str = DEFAULT, fold_seeds: Iterable[int] = range(10)
) -> Estimate:
    """Give the mean held-out AUC by customer. All of training is repeated inside every fold."""
    chosen = Model.named(model)
    bench = open_bench(store, [chosen], folds=_FOLDS)
    scores = [
        bench.validate(chosen, replace(bench.crossing(), seed=seed)).probabilities
        for seed in fold_seeds
    ]
    cohort = bench.cohort
    return metrics.estimate(metrics.auc, cohort.labels, scores, customers=cohort.customers)


def shuffled_auc(store: Store, model: str = DEFAULT, shuffles: int = 20) -> float:
    """Give the same, with the labels dealt out afresh each time. It should be near 0.5."""
    chosen = Model.named(model)
    bench = open_bench(store, [chosen], folds=_FOLDS)
    aucs = []
    for seed in range(shuffles):
        labels = shuffled_labels(bench.cohort, seed)
        validation = bench.validate(chosen, replace(bench.crossing(), labels=labels, seed=seed))
        aucs.append(metrics.measure(metrics.auc, labels, validation.probabilities))
    return float(np.mean(aucs))
