"""Portfolio figures, in all and by cohort and region."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import with_values
from shamba_featurestore.ordering import integers
from shamba_scoring.documented import documented

_AGES = {"Not late": 0, "1 to 30": 30, "31 to 60": 60, "61 to 90": 90, "Over 90": np.inf}
_SUMS = ("is_open", "outstanding", "arrears", "due", "collected", "at_risk", "late_30", "late_90")


@documented
@dataclass(frozen=True)
class Figures:
    """The figures of some loans. A share is null where there is nothing to divide by."""

    group: str | None
    """A region, or a cohort: the month in which its loans began."""
    open_loans: int
    outstanding: Decimal
    arrears: Decimal
    par_30: float | None
    """Portfolio at risk: the share of `outstanding` on loans over 30 days past due."""
    par_90: float | None
    collection_rate: float | None
    """Paid against due since each loan began, counting no loan above what it owed."""
    expected_loss: Decimal | None
    """Money at risk times the policy's `loss_given_default`. Null without a live model."""


@documented
@dataclass(frozen=True)
class Portfolio:
    """The book as it will stand tonight if nothing more is paid."""

    day: date
    paid_through: date | None
    """The last day with a payment. After it, unpaid may only mean not yet imported."""
    currency: str
    simulated: bool
    """True if the data, or the model behind expected loss, is simulated."""
    total: Figures
    ageing: dict[str, Decimal]
    """`outstanding` by days past due."""
    regions: list[Figures]
    cohorts: list[Figures]


class Totals:
    """Sums by region, cohort and age, from which any of the figures follows in no time."""

    def __init__(self, loans: pa.Table, loss_given_default: float | None) -> None:
        late, outstanding = integers(loans["days_past_due"]), integers(loans["outstanding"])
        loans = with_values(
            loans,
            age=np.searchsorted(list(_AGES.values()), late),
            late_30=outstanding * (late > 30),
            late_90=outstanding * (late > 90),
        )
        self._sums = _summed(loans, ["region", "cohort", "age"])
        self._loss_given_default = loss_given_default

    def by(self, key: str | None, where: pc.Expression) -> list[Figures]:
        """Give the figures of each region or cohort, or with no key, of all."""
        sums = _summed(self._sums.filter(where), [key] if key else [])
        rows = (sums.sort_by(key) if key else sums).to_pylist()
        return [self._figures(row.pop(key, None), row) for row in rows]

    def ageing(self, where: pc.Expression) -> dict[str, Decimal]:
        sums = _summed(self._sums.filter(where), ["age"]).to_pydict()
        found = dict(zip(sums["age"], sums["outstanding"], strict=True))
        return {name: _money(found.get(age, 0)) for age, name in enumerate(_AGES)}

    def _figures(self, group: str | None, sums: dict[str, int]) -> Figures:
        def share(part: str, whole: str) -> float | None:
            return sums[part] / sums[whole] if sums[whole] else None

        lost = self._loss_given_default
        return Figures(
            group=group,
            open_loans=sums["is_open"],
            outstanding=_money(sums["outstanding"]),
            arrears=_money(sums["arrears"]),
            par_30=share("late_30", "outstanding"),
            par_90=share("late_90", "outstanding"),
            collection_rate=share("collected", "due"),
            expected_loss=None if lost is None else _money(round(sums["at_risk"] * lost)),
        )


def _summed(rows: pa.Table, keys: list[str]) -> pa.Table:
    even_of_none = pc.ScalarAggregateOptions(min_count=0)
    sums = rows.group_by(keys, use_threads=False).aggregate(
        [(n, "sum", even_of_none) for n in _SUMS]
    )
    return sums.rename_columns({f"{name}_sum": name for name in _SUMS})


def _money(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)
