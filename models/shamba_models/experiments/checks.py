"""Guards against a model that looks good for the wrong reason."""

from dataclasses import replace

import numpy as np

from shamba_models.aggregation.fitting import PLAIN
from shamba_models.bundle import Check
from shamba_models.day_models.learner import Learner
from shamba_models.day_models.topics import is_activity
from shamba_models.evaluation import metrics
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.groups import MIN_DEFAULTS
from shamba_models.evaluation.metrics import Floats
from shamba_models.training.cohort import Cohort, Mask
from shamba_models.training.crossing import Crossing, shuffled_labels
from shamba_models.training.validation import Validation

CHECK_FOLDS = 3
_CHECK_DAYS = 6000
# Standard errors of a chance AUC. Folds share training customers, which widens it by about a
# third, so this fails a sound model about once in a thousand runs.
_BEYOND_CHANCE = 4.0
_LOCK_LIKE_DAYS = 5
_TOLERATED_DROP = 0.05


def shuffle_check(crossing: Crossing, learner: Learner, shuffles: int) -> Check:
    """Train on labels shuffled by customer. Skill that survives that has leaked in."""
    aucs = []
    for draw in range(shuffles):
        labels = shuffled_labels(crossing.cohort, crossing.seed + draw)
        chance = replace(crossing, labels=labels, folds=CHECK_FOLDS, most_days=_CHECK_DAYS)
        aucs.append(metrics.measure(metrics.auc, labels, _days_alone(chance, learner)))
    defaulted = np.bincount(crossing.cohort.customers, crossing.labels) > 0
    bad, good = defaulted.sum(), (~defaulted).sum()
    limit = 0.5 + _BEYOND_CHANCE * np.sqrt((bad + good + 1) / (12 * bad * good * shuffles))
    found = float(np.mean(aucs))
    detail = (
        f"With labels shuffled by customer, AUC was {found:.2f}; chance gives 0.5, and up to "
        f"{min(limit, 1):.2f} with this few customers and shuffles ({shuffles})."
    )
    return Check(name="shuffled labels", passed=bool(found <= limit), detail=detail)


def lock_out_check(cohort: Cohort, validation: Validation) -> Check:
    """Ask whether the model's skill rests on days when the pump may have been switched off."""
    facts = []
    if cohort.locked_share.any():
        restated = metrics.measure(metrics.auc, cohort.labels, cohort.locked_share)
        facts.append(f"Locked days were left out; counting them would give AUC {restated:.2f}.")
    suspect = _long_idle_spells(cohort) & ~cohort.lock_known
    if not suspect.any():
        facts.append("No day that was used looks like an unrecorded lock-out.")
        return Check(name="lock-out", passed=True, detail=" ".join(facts))

    timeline = cohort.timeline
    drop = metrics.gain(
        metrics.auc,
        cohort.labels,
        validation.evidence(timeline),
        validation.evidence(timeline.take(~suspect), ~suspect),
        customers=cohort.customers,
    )
    passed = drop.low <= 0 or drop.value <= _TOLERATED_DROP
    facts.append(
        f"{suspect.sum():,} days lie in idle spells of {_LOCK_LIKE_DAYS} days or more with no "
        f"lock state on record. They add {drop} to the AUC."
    )
    if not passed:
        facts.append(
            "The model may only be seeing pumps switched off for non-payment: report the "
            "`locked` channel or import loans and payments, and train again."
        )
    return Check(name="lock-out", passed=passed, detail=" ".join(facts))


def earlier_cases(cohort: Cohort) -> Mask | None:
    """Split labels at their middle date, if enough defaults lie on each side."""
    if cohort.as_of is None:
        return None
    dates = np.unique(cohort.as_of)
    earlier = cohort.as_of < dates[len(dates) // 2]
    enough = all(
        (cohort.labels[side] == outcome).sum() >= MIN_DEFAULTS
        for side in (earlier, ~earlier)
        for outcome in (0, 1)
    )
    return earlier if enough else None


def later_period_auc(crossing: Crossing, learner: Learner, earlier: Mask) -> Estimate:
    """Learn from earlier labels alone, and judge on other customers' later ones."""
    evidence = _days_alone(replace(crossing, folds=CHECK_FOLDS), learner, earlier)
    customers = crossing.cohort.customers[~earlier]
    return metrics.estimate(
        metrics.auc, crossing.labels[~earlier], evidence[~earlier], customers=customers
    )


def _days_alone(crossing: Crossing, learner: Learner, taught: Mask | None = None) -> Floats:
    logits = crossing.held_out_logits(learner, taught)
    return PLAIN.evidence(crossing.cohort.timeline, logits - logits.mean())


def _long_idle_spells(cohort: Cohort) -> Mask:
    """Find runs of a device's days on which nothing flowed, ran or was consumed."""
    settings, count = cohort.settings, len(cohort.timeline.case)
    active = [
        index for index, channel in enumerate(settings.channels.values()) if is_activity(channel)
    ]
    if not active:
        return np.zeros(count, bool)
    idle = np.fmax.reduce(cohort.days.tensor[:count, active[0]], axis=1) <= 0
    devices = cohort.days.table["device"].combine_chunks().dictionary_encode().indices.to_numpy()
    breaks = np.diff([idle, cohort.timeline.case, devices[:count]], axis=1).any(axis=0)
    spell = np.r_[0, breaks.cumsum()]
    return np.asarray(idle & (np.bincount(spell)[spell] >= _LOCK_LIKE_DAYS))
