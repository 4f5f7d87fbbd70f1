"""How a model does on loans that it has not seen: across folds, and in a later period."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shamba_featurestore.errors import ShambaError
from shamba_models.catalogue import MODELS, create
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.folds import customer_folds
from shamba_models.evaluation.metrics import METRICS, Metric, auc, resample
from shamba_models.tabular.base import TableClassifier
from shamba_models.tabular.fields import Floats
from shamba_models.tabular.loan_table import LoanTable

TABLE_MODELS = [name for name, entry in MODELS.items() if entry.kind == "table"]
LATER_SHARE = 0.25
_FEWEST_OF_EACH = 5
_ROWS_FOR_IMPORTANCE = 600


@dataclass(frozen=True)
class CrossValidation:
    probabilities: Floats
    """Each loan's, from the fold that left its customer out."""
    fold_aucs: Floats
    importance: pd.Series
    """The AUC lost when each field is shuffled among held-out loans, greatest first."""


@dataclass(frozen=True)
class LaterPeriod:
    """A model trained on the earlier loans, and tested on the latest."""

    first_day: float
    loans: int
    earlier_default_rate: float
    default_rate: float
    predicted_default_rate: float
    auc: Estimate


def fit(name: str, table: LoanTable, seed: int = 0) -> TableClassifier:
    """Fit a model by name to labelled loans."""
    if name not in TABLE_MODELS:
        raise ShambaError(f'"{name}" is not a table model. Use {", ".join(TABLE_MODELS)}.')
    model: TableClassifier = create(name, seed=seed)
    return model.fit(table.inputs, table.labels, table.weights, table.customers)


def cross_validate(
    name: str, table: LoanTable, *, folds: int = 5, seed: int = 0, importance: bool = False
) -> CrossValidation:
    """Fit afresh in each fold, cleaning and encoding included."""
    probabilities, aucs, losses = np.empty(len(table.labels)), [], []
    for train, test in customer_folds(table.labels, table.customers, folds=folds, seed=seed):
        model, held_out = fit(name, table.take(train), seed), table.take(test)
        probabilities[test] = model.predict_proba(held_out.inputs)[:, 1]
        aucs.append(_auc(held_out, probabilities[test]))
        if importance:
            losses.append(_auc_lost(model, held_out, seed))
    mean_loss = pd.DataFrame(losses, dtype=float).fillna(0).mean()
    return CrossValidation(probabilities, np.array(aucs), mean_loss.sort_values(ascending=False))


def later_period(name: str, table: LoanTable, seed: int = 0) -> LaterPeriod | None:
    """Test on the latest quarter of the loans. None without dates, or with too few defaults."""
    if table.days is None:
        return None
    first_day = float(np.nanquantile(table.days, 1 - LATER_SHARE, method="higher"))
    is_later = table.days >= first_day
    is_earlier = (table.days < first_day) & ~pd.Index(table.customers).isin(
        table.customers[is_later]
    )
    earlier, later = table.take(is_earlier), table.take(is_later)
    if min(min(t.labels.sum(), (1 - t.labels).sum()) for t in (earlier, later)) < _FEWEST_OF_EACH:
        return None
    probabilities = fit(name, earlier, seed).predict_proba(later.inputs)[:, 1]
    return LaterPeriod(
        first_day=first_day,
        loans=len(later.labels),
        earlier_default_rate=float(np.average(earlier.labels, weights=earlier.weights)),
        default_rate=float(np.average(later.labels, weights=later.weights)),
        predicted_default_rate=float(np.average(probabilities, weights=later.weights)),
        auc=estimate_on(later, auc, probabilities),
    )


def estimate_on(
    table: LoanTable, metric: Metric, probabilities: Floats, less: Floats | None = None
) -> Estimate:
    """Estimate a metric on weighted loans, resampling whole customers. `less` gives a baseline."""
    customer_of_loan, customers = pd.factorize(table.customers)
    weights = table.weights

    def statistic(drawn: Floats) -> Floats:
        counted = drawn[:, customer_of_loan] * weights
        value = metric(table.labels, probabilities, counted)
        return value if less is None else value - metric(table.labels, less, counted)

    return resample(statistic, len(customers))


def estimate_all(table: LoanTable, probabilities: Floats) -> dict[str, Estimate]:
    return {name: estimate_on(table, metric, probabilities) for name, metric in METRICS.items()}


def _auc(table: LoanTable, probabilities: Floats) -> float:
    return float(auc(table.labels, probabilities, table.weights[None])[0])


def _auc_lost(model: TableClassifier, held_out: LoanTable, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    # AUC does not depend on the default rate, so the sample may take both outcomes alike.
    by_outcome = (random.permutation(np.flatnonzero(held_out.labels == y)) for y in (0, 1))
    sample = held_out.take(np.concatenate([r[: _ROWS_FOR_IMPORTANCE // 2] for r in by_outcome]))
    coded = model.code(sample.inputs)
    whole, lost = _auc(sample, model.predict_coded(coded)[:, 1]), {}
    for column, field in enumerate(model.fields_):
        shuffled = coded.copy()
        shuffled[:, column] = random.permutation(coded[:, column])
        lost[field.name] = whole - _auc(sample, model.predict_coded(shuffled)[:, 1])
    return lost
