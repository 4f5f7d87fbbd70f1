"""Everything fitted after the day models: which of them to keep, aggregation and the stage."""

from dataclasses import dataclass

import numpy as np

from shamba_models.aggregation.fitting import choose_members, fit_aggregation, fit_stage
from shamba_models.aggregation.rolling import Aggregation, Timeline
from shamba_models.aggregation.stage import SUREST, Facts, Stage, logit, sigmoid
from shamba_models.evaluation.metrics import Floats
from shamba_models.training.cohort import Mask, facts_of


@dataclass(frozen=True)
class Calibration:
    """Takes logits as (members, days)."""

    members: list[int]
    aggregation: Aggregation
    stage: Stage

    def evidence(self, timeline: Timeline, logits: Floats) -> Floats:
        return self.aggregation.evidence(timeline, logits[self.members].mean(axis=0))

    def probabilities(self, timeline: Timeline, logits: Floats, facts: Facts) -> Floats:
        return sigmoid(self.stage.logits(self.evidence(timeline, logits), facts))


def calibrate(
    timeline: Timeline,
    logits: Floats,
    facts: Facts,
    labels: Floats,
    training: Mask,
    verdict: bool | None = None,
) -> Calibration:
    """Fit on the `training` cases' held-out logits. A `verdict` is given to all, regardless."""
    rows = training[timeline.case]
    timeline, logits = timeline.take(rows), logits[:, rows]
    members = choose_members(timeline, logits, labels)
    blended = logits[members].mean(axis=0)
    aggregation = fit_aggregation(timeline, blended, labels)
    if verdict is None:
        evidence = aggregation.evidence(timeline, blended)[training]
        stage = fit_stage(evidence, facts_of(facts, training), labels[training])
    else:
        certain = float(logit(np.array(SUREST if verdict else 1 - SUREST)))
        stage = Stage(intercept=certain, slope=0, covariance=((0, 0), (0, 0)))
    return Calibration(members, aggregation, stage)
