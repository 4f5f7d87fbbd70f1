"""Make labels from the book, by a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import known_by, later, with_values
from shamba_featurestore.book.labels import LABELS, use_rule
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.payments import BOOK_LOCK, last_payment_day
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.book.standing import written_off_on
from shamba_featurestore.book.timeline import Timeline, replay_all
from shamba_featurestore.calendar import TIMESTAMP, day_number
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store


@dataclass(frozen=True)
class Cohort:
    """The customers with an open loan on one date, and what became of them."""

    as_of: date
    good: int
    defaults: int
    unknown: int
    """Current, but their horizon has not ended."""
    not_current: int


def make_labels(
    store: Store,
    dates: Sequence[date] = (),
    rule: LabelRule | None = None,
    *,
    through: date | None = None,
) -> list[Cohort]:
    """Label the customers who were current on each date, store that, and put it in use.

    By default the dates are the first days of the quarters. The book is taken to be complete for
    the days before `through`, by default that of its last payment. A horizon that ends later is
    unknown even for those who have defaulted already: counting only them would bias the rate.
    """
    rule = rule or store.settings.section("labels", LabelRule)
    store.require_home()
    with store.lock(BOOK_LOCK):
        ledger, last_paid = Ledger.read(store), last_payment_day(store)
        if not len(ledger.loans) or last_paid is None:
            raise ShambaError("The book lacks loans or payments. Add them with `shamba import`.")
        through = min(through or last_paid, store.today())
        cohorts = []
        for as_of in sorted(set(dates)) or _quarters(ledger, through):
            end = as_of + timedelta(days=rule.horizon_days)
            customers = outcomes(ledger, rule, as_of, known_by(store, end))
            current = customers.filter(customers["is_current"])
            known = current if end <= through else current.slice(0, 0)
            if end <= through:
                _store(store, rule, as_of, known)
            defaults = int(np.sum(known["defaulted"]))
            left_out = len(current) - len(known), len(customers) - len(current)
            cohorts.append(Cohort(as_of, len(known) - defaults, defaults, *left_out))
        if any(cohort.good or cohort.defaults for cohort in cohorts):
            use_rule(store, rule.name)
    return cohorts


def outcomes(ledger: Ledger, rule: LabelRule, as_of: date, known: int) -> pa.Table:
    """Give `customer`, `is_current`, `defaulted` and `known_at` for all with an open loan.

    `known` is the horizon's last microsecond. An outcome is known just after it, or later if it
    rests on something that came late.
    """
    start, parts = day_number(as_of), []
    end = start + rule.horizon_days
    for line in replay_all(ledger, np.arange(len(ledger.loans)), end, known, hindsight=True):
        learnt = np.maximum(ledger.last_learnt(line.loan, line.until[line.last]), known + 1)
        parts.append(_of_each_loan(ledger, line, rule, start).append_column("known", [learnt]))
    customers = (
        pa.concat_tables(parts)
        .filter(pc.field("is_open"))
        .group_by("customer")
        .aggregate([("is_current", "all"), ("defaulted", "any"), ("known", "max")])
        .rename_columns(["customer", "is_current", "defaulted", "known_at"])
    )
    return with_values(customers, known_at=customers["known_at"].cast(TIMESTAMP))


def _of_each_loan(ledger: Ledger, line: Timeline, rule: LabelRule, start: int) -> pa.Table:
    is_paygo = ledger.terms.is_paygo[line.plan]
    measures = rule.paygo_measure, rule.instalment_measure
    zero_day = np.where(is_paygo, *map(line.zero_day, measures))
    worst = np.where(is_paygo, *map(line.at_end, measures))
    at_start = (line.day < start) & (start <= line.until)
    is_late = at_start & (start - 1 - zero_day > rule.current_days)
    crossed = (line.until > start) & (worst >= rule.threshold_days)

    written_off = written_off_on(ledger, line)
    owes_at_end = line.paid[line.last] < line.financed[line.last]
    lost = owes_at_end & (written_off < start + rule.horizon_days)
    return pa.table(
        {
            "customer": ledger.plans["customer"].take(line.plan[line.first]),
            "is_open": line.each(np.logical_or, at_start & (line.paid < line.financed)),
            "is_current": ~line.each(np.logical_or, is_late) & (written_off >= start),
            "defaulted": line.each(np.logical_or, crossed) | lost,
        }
    )


def _store(store: Store, rule: LabelRule, as_of: date, customers: pa.Table) -> None:
    """Append the labels that are new or changed, and withdraw those that no longer apply."""
    this_cohort = (pc.field("rule") == rule.name) & (pc.field("as_of") == as_of)
    before = LABELS.read(store, where=this_cohort).select(["customer", "label"])
    after = with_values(customers, label=customers["defaulted"].cast(pa.int8()))
    before = before.rename_columns(["customer", "was"]).append_column(
        "stored", [np.ones(len(before), bool)]
    )
    rows = after.join(before, "customer", join_type="full outer")
    rows = rows.filter(pc.not_equal(rows["label"].fill_null(-1), rows["was"].fill_null(-1)))
    revised_at = later(rows["known_at"], store.now())
    rows = with_values(
        rows,
        known_at=pc.if_else(rows["stored"].is_valid(), revised_at, rows["known_at"]),
        rule=rule.name,
        as_of=as_of,
        horizon_days=rule.horizon_days,
        assumed=False,
    )
    LABELS.append(store, rows)


def _quarters(ledger: Ledger, through: date) -> list[date]:
    first: date = pc.min(ledger.plans["start"]).as_py()
    years = range(first.year, through.year + 1)
    starts = (date(year, month, 1) for year in years for month in (1, 4, 7, 10))
    return [day for day in starts if first < day <= through]
