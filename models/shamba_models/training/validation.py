"""Run the whole of training inside each fold, and keep what it said of the held-out customers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shamba_models.aggregation.rolling import Timeline
from shamba_models.aggregation.stage import Facts
from shamba_models.day_models.learner import Learner
from shamba_models.evaluation.metrics import Floats
from shamba_models.training.calibration import Calibration, calibrate
from shamba_models.training.cohort import Mask
from shamba_models.training.crossing import Crossing


@dataclass(frozen=True)
class FoldResult:
    held_out: Mask
    calibration: Calibration
    probabilities: Floats
    """Of every case. Thresholds are chosen on those that are not held out."""


@dataclass(frozen=True)
class Validation:
    """Each case as judged by the fold that held it out."""

    folds: list[FoldResult]
    logits: Floats
    """(members, days)"""

    @property
    def probabilities(self) -> Floats:
        return self.gather([fold.probabilities for fold in self.folds])

    def evidence(self, timeline: Timeline, rows: Mask | slice = slice(None)) -> Floats:
        """Give the held-out pooled logit of some of the days, with no help from the book."""
        return self.gather(
            [
                fold.calibration.evidence(timeline, self.logits[:, rows])
                + fold.calibration.aggregation.typical_logit
                for fold in self.folds
            ]
        )

    def gather(self, by_fold: Sequence[Floats]) -> Floats:
        """Take each case's value from the fold that held it out."""
        return np.select([fold.held_out for fold in self.folds], by_fold)


def validate(
    crossing: Crossing, learners: Sequence[Learner], facts: Facts, verdict: bool | None = None
) -> Validation:
    """Cross-validate day models, the choice among them, aggregation and stage, all together."""
    nested = np.stack([crossing.nested_logits(learner) for learner in learners], axis=1)
    return validate_logits(crossing, nested, facts, verdict)


def validate_logits(
    crossing: Crossing, nested: Floats, facts: Facts, verdict: bool | None = None
) -> Validation:
    """Cross-validate all that follows the day models, given (folds, members, days) of logits."""
    timeline, fold_of_case = crossing.cohort.timeline, crossing.fold_of_case()
    results = []
    for number, logits in enumerate(nested):
        held_out = fold_of_case == number
        calibration = calibrate(timeline, logits, facts, crossing.labels, ~held_out, verdict)
        probabilities = calibration.probabilities(timeline, logits, facts)
        results.append(FoldResult(held_out, calibration, probabilities))
    own_fold = fold_of_case[timeline.case]
    return Validation(results, nested[own_fold, :, np.arange(len(own_fold))].T)
