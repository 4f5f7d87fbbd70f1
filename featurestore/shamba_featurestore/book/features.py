"""A customer's payment history as numbers: the baseline that telemetry has to beat."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import CutOff
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.locks import unpaid_spells
from shamba_featurestore.book.standing import due_so_far, ratio, written_off_on
from shamba_featurestore.book.timeline import Timeline, replay
from shamba_featurestore.ordering import Index, integers
from shamba_featurestore.store import Store

PAYMENT_FEATURES = {
    "days_past_due": "Age of the oldest instalment that is not paid in full",
    "days_unpaid": "Consecutive days unpaid",
    "worst_days_past_due": "The most days past due so far",
    "worst_days_unpaid": "The longest run of unpaid days so far",
    "unpaid_spells": "Runs of unpaid days so far",
    "share_of_days_unpaid": "Unpaid days over all days since the start",
    "paid_against_plan": "Paid over what has fallen due",
    "paid_against_financed": "Paid over the amount financed",
    "pace_30d": "Paid in the last 30 days over what open loans ask in that time",
    "pace_90d": "The same over 90 days",
    "payments_90d": "Payments in the last 90 days",
    "days_since_payment": "Days since the last payment, or since the start",
    "loan_age_days": "Days since the first loan began",
    "outstanding": "Still to pay",
    "reschedulings": "Times a loan was rescheduled",
    "written_off": "1 if a loan was written off",
}
DAYS_A_MONTH = 365.25 / 12

# How a customer's loans combine. Everything else adds up.
_COMBINE = dict.fromkeys(
    ("days_past_due", "days_unpaid", "worst_days_past_due", "worst_days_unpaid", "loan_age_days"),
    np.fmax,
) | {"written_off": np.fmax, "days_since_payment": np.fmin}
_RATIOS = {
    "share_of_days_unpaid": ("unpaid_days", "loan_days"),
    "paid_against_plan": ("paid", "due"),
    "paid_against_financed": ("paid", "financed"),
    "pace_30d": ("paid_30d", "asked_30d"),
    "pace_90d": ("paid_90d", "asked_90d"),
}


def payment_features(store: Store, requests: pa.Table, *, cut_off: CutOff = None) -> pa.Table:
    """Give `customer`, `as_of` and `PAYMENT_FEATURES` for each request, in the same order.

    `as_of` is a local date or a moment. The figures are those at the end of the day before it,
    as they were known at it. They are null for a customer with no loan then, or a null `as_of`.
    """
    customers = requests["customer"].cast(pa.string())
    ledger = Ledger.read(store, pc.unique(customers), cut_off=cut_off)
    until, known = _limits(store, requests["as_of"])
    request, loans = ledger.loans_of(customers)

    totals: dict[str, np.ndarray] = {}
    has_loan = np.zeros(len(requests), bool)
    for batch in ledger.batches(loans):
        line = replay(ledger, loans[batch], until[request[batch]], known[request[batch]])
        asked_by = request[batch][line.account[line.first]]
        # A correction can move a loan from one customer to another.
        owner = ledger.plans["customer"].take(line.plan[line.first])
        theirs = np.asarray(pc.equal(owner, customers.take(asked_by)), bool)
        has_loan[asked_by[theirs]] = True
        for name, values in _of_each_loan(ledger, line).items():
            if name not in totals:
                totals[name] = np.full(len(requests), np.nan if name in _COMBINE else 0.0)
            _COMBINE.get(name, np.add).at(
                totals[name], asked_by[theirs], values[theirs].astype(float)
            )

    columns = {name: requests[name] for name in ("customer", "as_of")}
    for name in PAYMENT_FEATURES:
        if name in _RATIOS:
            columns[name] = ratio(*(totals[part] for part in _RATIOS[name]))
        else:
            columns[name] = pa.array(totals[name], mask=~has_loan)
    return pa.table(columns)


def _limits(store: Store, as_of: pa.ChunkedArray) -> tuple[Index, Index]:
    """Give each request's first day left out, and its last microsecond of knowledge."""
    if pa.types.is_timestamp(as_of.type):
        if as_of.type.tz is None:
            as_of = pc.assume_timezone(as_of, store.settings.timezone)
        moments = as_of.cast(pa.timestamp("us", "UTC"), safe=False).fill_null(0)
        return integers(store.calendar.days_of(moments)), integers(moments) - 1
    days = integers(as_of.cast(pa.date32()).cast(pa.int32()).fill_null(0))
    return days, store.calendar.bounds_micros(days)[0] - 1


def _of_each_loan(ledger: Ledger, line: Timeline) -> dict[str, np.ndarray]:
    first, last, terms = line.first, line.last, ledger.terms
    as_of, plan = line.until[last], line.plan[last]
    paid, financed, age = line.paid[last], line.financed[last], as_of - line.day[first]
    days_ago = np.repeat(as_of, last - first + 1) - line.day
    credited = np.where(line.is_plan, 0, np.diff(line.paid, prepend=0))
    period = terms.every_days[plan] + DAYS_A_MONTH * terms.every_months[plan]
    daily_rate = (paid < financed) * terms.instalment[plan] / period
    rows, begins = unpaid_spells(line)
    spell_begins = np.bincount(rows[begins], minlength=len(line.day))

    figures = {
        "unpaid_spells": line.each(np.add, spell_begins),
        "unpaid_days": line.each(np.add, line.unpaid_days),
        "loan_days": age,
        "loan_age_days": age,
        "paid": paid,
        "due": due_so_far(ledger, line),
        "financed": financed,
        "outstanding": np.maximum(financed - paid, 0) / 100,
        "payments_90d": line.each(np.add, np.where(days_ago <= 90, ~line.is_plan, 0)),
        "days_since_payment": as_of - 1 - np.maximum(line.last_paid[last], line.day[first]),
        "reschedulings": line.each(np.add, line.is_plan.astype(int)) - 1,
        "written_off": written_off_on(ledger, line) < as_of,
    }
    for measure in ("days_past_due", "days_unpaid"):
        late = line.at_end(measure)
        figures |= {measure: late[last], f"worst_{measure}": line.each(np.maximum, late)}
    for days in (30, 90):
        recent = line.each(np.add, credited * (days_ago <= days))
        figures[f"paid_{days}d"] = recent * (paid < financed)
        figures[f"asked_{days}d"] = daily_rate * np.minimum(age, days)
    return figures
