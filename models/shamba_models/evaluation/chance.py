"""Tell a model that has learnt something from one that guesses."""

from shamba_models.bundle import Check
from shamba_models.evaluation.estimates import Estimate


def check_beats_chance(auc: Estimate) -> Check:
    verdict = "above" if auc.low > 0.5 else "not clearly above"
    detail = f"The held-out AUC is {auc}, which is {verdict} the 0.5 of guessing."
    return Check(name="better than guessing", passed=auc.low > 0.5, detail=detail)
