"""A loan table sorted out: what to learn from, what to predict, what to audit and to leave out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shamba_featurestore.errors import ShambaError
from shamba_models.backtesting.weights import training_weights
from shamba_models.tabular.fields import Field, Floats, as_frame, code_column, learn_fields
from shamba_models.tabular.leaks import Leak, find_leaks
from shamba_models.tabular.protected import is_protected
from shamba_models.tabular.roles import (
    CUSTOMER_NAMES,
    OUTCOME_NAMES,
    Roles,
    find_column,
    is_identifier,
    read_outcome,
    usual_column,
)


@dataclass(frozen=True)
class LoanTable:
    """Every array has an entry for each row. `labels` is NaN where the outcome is not known."""

    inputs: pd.DataFrame
    labels: Floats
    customers: NDArray[np.str_]
    """Without a column for them, each row is a customer of its own: "row 1", "row 2"."""
    days: Floats | None
    """When each application was made, in days since 1970."""
    propensity: Floats | None
    protected: pd.DataFrame
    left_out: dict[str, str]
    """Why each column that is not an input is not."""
    leaks: list[Leak]
    simulated: bool
    snapshot_hash: str | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, roles: Roles | None = None) -> Self:
        """Sort out a table. Protected fields, ids, dates and leaks are no inputs unless kept."""
        frame, roles = as_frame(table).reset_index(drop=True), roles or Roles()
        outcome = _column(frame, roles.outcome, OUTCOME_NAMES)
        customer = _column(frame, roles.customer, CUSTOMER_NAMES)
        propensity = _column(frame, roles.propensity, ["propensity"])
        labels = read_outcome(frame[outcome], roles.bad) if outcome else np.full(len(frame), np.nan)
        chosen, keep, declared, unwanted = (
            [find_column(frame, name) for name in names]
            for names in (roles.inputs, roles.keep, roles.protected, roles.leave_out)
        )
        protected = [name for name in frame.columns if name in declared or is_protected(name)]
        kinds = {field.name: field.kind for field in learn_fields(frame)}

        reasons = {
            **{name: "nothing to learn from" for name in frame.columns if name not in kinds},
            **{name: "an id" for name in frame.columns if is_identifier(name, frame[name])},
            **{name: "a date" for name in kinds if kinds[name] == "date"},
            **dict.fromkeys(protected, "protected"),
        }
        left_out = {name: why for name, why in reasons.items() if name not in (*keep, *chosen)}
        left_out |= {n: "not asked for" for n in frame.columns if chosen and n not in chosen}
        left_out |= dict.fromkeys(unwanted, "left out as asked")
        special = {outcome: "the outcome", customer: "the customer", propensity: "the propensity"}
        special["simulated"] = "the mark of simulated data"
        left_out |= {name: why for name, why in special.items() if name and name in frame}

        suspects = [name for name in frame.columns if left_out.get(name, "a date") == "a date"]
        known = ~np.isnan(labels)
        leaks = find_leaks(frame.loc[known, suspects], labels[known])
        left_out |= {x.column: x.reason for x in leaks if x.column not in (*keep, *chosen)}

        dates = [name for name, why in left_out.items() if why == "a date"]
        date = find_column(frame, roles.date) if roles.date else _first_date(frame, dates)
        if date and date not in (*keep, *chosen):
            left_out[date] = "the date of the application"
        if len(left_out) == frame.shape[1]:
            told = "; ".join(f"{name} is {why}" for name, why in left_out.items())
            raise ShambaError(f"The table has nothing to learn from: {told}. See --keep.")
        return cls(
            inputs=frame.drop(columns=list(left_out)),
            labels=labels,
            customers=customers_of(frame, customer),
            days=_days(frame[date]) if date else None,
            propensity=numbers_of(frame[propensity]) if propensity else None,
            protected=frame[[name for name in protected if name in kinds]],
            left_out=left_out,
            leaks=leaks,
            simulated=is_simulated(frame),
        )

    @property
    def weights(self) -> Floats:
        """What each loan stands for. Only for a `labelled` table."""
        if self.propensity is None:
            return np.ones(len(self.labels))
        return training_weights(self.propensity)

    def left_out_by_reason(self) -> dict[str, list[str]]:
        by_reason: dict[str, list[str]] = {}
        for column, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(column)
        return by_reason

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return replace(
            self,
            inputs=self.inputs.iloc[rows],
            labels=self.labels[rows],
            customers=self.customers[rows],
            days=None if self.days is None else self.days[rows],
            propensity=None if self.propensity is None else self.propensity[rows],
            protected=self.protected.iloc[rows],
        )

    def labelled(self) -> Self:
        """Keep the loans whose outcome is known."""
        known = ~np.isnan(self.labels)
        if not known.any():
            raise ShambaError(
                "The table has no outcomes. Name the column that holds them with --outcome, "
                f"or call it one of: {', '.join(OUTCOME_NAMES)}."
            )
        return self.take(known)


def is_simulated(frame: pd.DataFrame) -> bool:
    return bool("simulated" in frame and (numbers_of(frame["simulated"]) == 1).any())


def _column(frame: pd.DataFrame, given: str | None, usual: Sequence[str]) -> str | None:
    return find_column(frame, given) if given else usual_column(frame, usual)


def customers_of(frame: pd.DataFrame, column: str | None) -> NDArray[np.str_]:
    rows = "row " + pd.Series(np.arange(1, len(frame) + 1)).astype("string")
    return np.asarray(frame[column].astype("string").fillna(rows) if column else rows, dtype=str)


def numbers_of(column: pd.Series) -> Floats:
    return code_column(Field(name="", kind="number"), column).astype(np.float64)


def _days(column: pd.Series) -> Floats:
    """Read dates, or numbers that put rows in order of time, such as years."""
    fields = learn_fields(column.to_frame())
    if not fields or fields[0].kind == "category":
        raise ShambaError(f"The column {column.name} does not hold dates. Name another in --date.")
    return code_column(fields[0], column).astype(np.float64)


def _first_date(frame: pd.DataFrame, dates: list[str]) -> str | None:
    """Choose the date that comes first in a loan's life, among those that nearly all loans have."""
    complete = [name for name in dates if frame[name].notna().mean() > 0.9]
    medians = {name: float(np.nanmedian(_days(frame[name]))) for name in complete}
    return min(medians, key=medians.__getitem__, default=None)
