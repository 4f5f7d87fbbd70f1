"""One row a customer: who they are, what they owe, their score and their pump's condition."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.book.facts import with_values
from shamba_featurestore.book.money import amounts, cents
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.ordering import Index, integers
from shamba_featurestore.scores import Status, with_status
from shamba_scoring.documented import documented
from shamba_scoring.policy import Band
from shamba_scoring.portfolio.conditions import Condition
from shamba_scoring.portfolio.rows import aligned
from shamba_scoring.scores import Scale

PERSONAL = ("name", "phone")


@documented
@dataclass(frozen=True)
class Account:
    """A customer in a list."""

    customer: str
    name: str | None
    """Null, like `phone`, for a key that may not see it."""
    phone: str | None
    region: str | None
    status: Status
    probability: float | None
    band: Band | None
    outstanding: Decimal
    """Over open loans, like `arrears`."""
    arrears: Decimal
    days_past_due: int
    in_default: bool
    """True if an open loan already meets the definition in `[labels]`."""
    money_at_risk: Decimal | None
    """`outstanding` times the probability: the base rate without a score, and 1 in default."""
    condition: Condition


def scored(customers: pa.ChunkedArray, scores: pa.Table, scale: Scale, today: date) -> pa.Table:
    """Give each customer's status, probability and band, and the `chance` to reckon with."""
    rows = aligned(with_status(scores, today, scale.settings), customers)
    probability = rows["probability"]
    base_rate = scale.models[scale.live].base_rate if scale.live else None
    return pa.table(
        {
            "status": rows["status"].fill_null("not_enough_data" if scale.live else "no_model"),
            "probability": probability,
            "band": scale.policy.bands(probability),
            "chance": probability.fill_null(pa.scalar(base_rate, pa.float64())),
        }
    )


def exposures(people: pa.Table, risks: pa.Table, standing: pa.Table, rule: LabelRule) -> pa.Table:
    """Give each loan's sums in cents, with its `owner`: a row of `people` and of `risks`."""
    loans = with_values(standing, owner=pc.index_in(standing["customer"], people["customer"]))
    loans = loans.filter(pc.field("owner").is_valid())
    is_open = np.asarray(pc.equal(loans["state"], "open"), bool)
    is_paygo = pc.equal(loans["kind"], "paygo")
    late = pc.if_else(is_paygo, loans[rule.paygo_measure], loans[rule.instalment_measure])
    in_default = is_open & (integers(late) >= rule.threshold_days)
    outstanding, due = cents(loans["outstanding"]) * is_open, cents(loans["due"])
    chance = np.where(in_default, 1, risks["chance"].take(loans["owner"]).to_numpy())
    return pa.table(
        {
            "owner": loans["owner"],
            "region": people["region"].take(loans["owner"]),
            "cohort": _months(loans["start"]),
            "is_open": is_open,
            "in_default": in_default,
            "days_past_due": integers(loans["days_past_due"]) * is_open,
            "outstanding": outstanding,
            "arrears": cents(loans["arrears"]) * is_open,
            "due": due,
            # Capped, so that one customer's paying ahead does not hide another's arrears.
            "collected": np.minimum(cents(loans["paid"]), due),
            "at_risk": np.rint(outstanding * np.nan_to_num(chance)).astype(np.int64),
        }
    )


def accounts(people: pa.Table, risks: pa.Table, loans: pa.Table, devices: pa.Table) -> pa.Table:
    """Give the columns of `Account`, and `has_loan`, by money at risk."""
    owner = integers(loans["owner"])

    def each(combine: np.ufunc, column: str) -> Index:
        values = np.zeros(len(people), np.int64)
        combine.at(values, owner, loans[column].to_numpy().astype(np.int64))
        return values

    at_risk, arrears = each(np.add, "at_risk"), each(np.add, "arrears")
    unknown: NDArray[np.bool_] = np.asarray(risks["chance"].is_null(), bool) & (at_risk == 0)
    table = with_values(
        people,
        **{name: risks[name] for name in ("status", "probability", "band")},
        outstanding=amounts(each(np.add, "outstanding")),
        arrears=amounts(arrears),
        days_past_due=each(np.maximum, "days_past_due"),
        in_default=each(np.maximum, "in_default") > 0,
        has_loan=each(np.maximum, "is_open") > 0,
        money_at_risk=pc.if_else(unknown, None, amounts(at_risk)),
        condition=aligned(devices.select(["customer", "condition"]), people["customer"])[
            "condition"
        ].fill_null("no_data"),
    )
    probability = risks["probability"].fill_null(0).to_numpy()
    return table.take(np.lexsort([-probability, -arrears, -at_risk])).combine_chunks()


def without_contacts(table: pa.Table) -> pa.Table:
    """Blank what identifies a person."""
    return with_values(table, **dict.fromkeys(PERSONAL))


def _months(days: pa.ChunkedArray) -> pa.Array:
    distinct = days.combine_chunks().dictionary_encode()
    return pc.strftime(distinct.dictionary, "%Y-%m").take(distinct.indices)
