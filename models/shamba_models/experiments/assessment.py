"""Every figure by which a day model is judged, from its held-out probabilities."""

from dataclasses import dataclass, field

import numpy as np

from shamba_models.bundle import Check
from shamba_models.evaluation import groups, metrics
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.metrics import Floats
from shamba_models.experiments.runs import Result
from shamba_models.experiments.warning_time import Lookback
from shamba_models.training.cohort import Cohort
from shamba_models.training.settings import TrainingSettings
from shamba_models.training.validation import Validation


@dataclass(frozen=True)
class Assessment:
    """`metrics` lacks a figure that the data cannot give; `evaluation.names` explains each."""

    name: str
    probabilities: Floats
    metrics: dict[str, Estimate]
    checks: list[Check] = field(default_factory=list)

    def result(self, registered_as: str | None = None) -> Result:
        return Result(
            name=self.name, registered_as=registered_as, metrics=self.metrics, checks=self.checks
        )


def measure_all(
    cohort: Cohort,
    validation: Validation,
    payments_alone: Validation | None,
    lookback: Lookback | None,
    settings: TrainingSettings,
) -> dict[str, Estimate]:
    """Give the figures of ranking, calibration, gain, the two groups and warning time."""
    labels, customers, scores = cohort.labels, cohort.customers, validation.probabilities
    found = metrics.evaluate(labels, scores, customers=customers)
    if validation.logits.any():
        evidence = validation.evidence(cohort.timeline)
        found["days_alone_auc"] = metrics.estimate(
            metrics.auc, labels, evidence, customers=customers
        )
    if payments_alone is not None and payments_alone is not validation:
        found["gain_over_payments"] = metrics.gain(
            metrics.auc, labels, scores, payments_alone.probabilities, customers=customers
        )
    if len(np.unique(customers[labels == 1])) < groups.MIN_DEFAULTS:
        return found

    safe_up_to, risky_above = _thresholds(cohort, validation, settings)
    for name, members, outcome in [
        ("good_payers", scores <= safe_up_to, 0),
        ("riskiest", scores > risky_above, 1),
    ]:
        group = groups.describe_group(members, labels == outcome, customers)
        found[f"{name}_share"] = group.share
        if group.precision is not None:
            found[f"{name}_precision"] = group.precision
    bad = labels == 1
    found["defaults_caught"] = groups.proportion((scores > risky_above)[bad], customers[bad])
    if lookback and (warning := lookback.warning_days(validation, risky_above)):
        found["warning_days"] = warning
    return found


def _thresholds(
    cohort: Cohort, validation: Validation, settings: TrainingSettings
) -> tuple[Floats, Floats]:
    """Give each case the two thresholds that were chosen on the folds that it is not in."""
    safe, risky = np.empty(len(cohort)), np.empty(len(cohort))
    for fold in validation.folds:
        labels, scores = cohort.labels[~fold.held_out], fold.probabilities[~fold.held_out]
        target = settings.good_payer_precision
        safe[fold.held_out] = groups.good_payer_threshold(labels, scores, target)
        risky[fold.held_out] = groups.riskiest_threshold(scores, settings.riskiest_share)
    return safe, risky
