"""The cut-off that the cost of each kind of error implies, and what deciding by it does."""

from dataclasses import dataclass

import numpy as np

from shamba_featurestore.errors import ShambaError
from shamba_models.tabular.fields import Floats


@dataclass(frozen=True)
class Costs:
    """In any one unit. The 5 to 1 of the defaults is the German Credit code book's."""

    default: float = 5.0
    """Of approving an applicant who defaults."""
    declined_good: float = 1.0
    """Of declining one who would have repaid."""

    def __post_init__(self) -> None:
        if not (0 < self.default < np.inf and 0 < self.declined_good < np.inf):
            raise ShambaError("Costs: each kind of error must cost something. Give two above 0.")

    @property
    def cut_off(self) -> float:
        """The probability at which approving and declining are expected to cost the same."""
        return self.declined_good / (self.default + self.declined_good)


@dataclass(frozen=True)
class Decisions:
    """What a cut-off does. Precision, recall and F1 are those of declining as a call of default."""

    approval_rate: float
    default_rate: float
    """Among the approved."""
    precision: float
    recall: float
    f1: float
    cost: float
    """For each applicant."""


def judge(labels: Floats, declined: Floats, weights: Floats, costs: Costs) -> Decisions:
    """Sum up the decisions. A figure with no meaning, like precision with no decline, is NaN."""
    share = weights / weights.sum()
    caught, missed = share @ (declined * labels), share @ ((1 - declined) * labels)
    wronged, approved = share @ (declined * (1 - labels)), share @ (1 - declined)
    with np.errstate(invalid="ignore"):
        return Decisions(
            approval_rate=float(approved),
            default_rate=float(missed / approved),
            precision=float(caught / (caught + wronged)),
            recall=float(caught / (caught + missed)),
            f1=float(2 * caught / (2 * caught + missed + wronged)),
            cost=float(costs.default * missed + costs.declined_good * wronged),
        )
