"""How each loan stood on a day: arrears, balance and lock."""

from collections.abc import Collection
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.assignments import EARLIEST
from shamba_featurestore.book.facts import CutOff, dates, known_by
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.money import amounts
from shamba_featurestore.book.timeline import Timeline, replay_all
from shamba_featurestore.calendar import day_number
from shamba_featurestore.ordering import Index
from shamba_featurestore.store import Store

STATES = ("open", "paid_off", "written_off")


def loan_standing(
    store: Store,
    as_of: date,
    customers: Collection[str] | None = None,
    *,
    hindsight: bool = False,
    cut_off: CutOff = None,
) -> pa.Table:
    """Give one row for each loan, as it stood at the end of the day before `as_of`.

    Only what was known by then counts, unless `hindsight` is set.
    """
    ledger = Ledger.read(store, customers, cut_off=cut_off)
    standing = standing_in(ledger, as_of, known_by(store, None if hindsight else as_of))
    if customers is None:
        return standing
    return standing.filter(pc.field("customer").isin(pa.array(customers, pa.string())))


def standing_in(ledger: Ledger, as_of: date, known: int) -> pa.Table:
    """As `loan_standing`, over a ledger that is already loaded."""
    lines = replay_all(ledger, np.arange(len(ledger.loans)), day_number(as_of), known)
    return pa.concat_tables(_standing(ledger, line) for line in lines).combine_chunks()


def due_so_far(ledger: Ledger, line: Timeline) -> Index:
    """Give the cents that each account's plan has asked for. A rescheduling clears arrears."""
    last = line.last
    instalments = line.schedules.take(last).count_before(line.until[last])
    asked = instalments * ledger.terms.instalment[line.plan[last]]
    return np.minimum(line.paid_before_plan[last] + asked, line.financed[last])


def written_off_on(ledger: Ledger, line: Timeline) -> Index:
    return line.each(np.minimum, ledger.terms.written_off[line.plan])


def ratio(part: np.ndarray, whole: np.ndarray) -> pa.Array:
    """Divide, with null where there is nothing to divide by."""
    return pa.array(part / np.where(whole > 0, whole, 1), mask=~(whole > 0))


def _standing(ledger: Ledger, line: Timeline) -> pa.Table:
    last = line.last
    opening = ledger.plans.select(["loan", "customer", "kind", "start"]).take(line.plan[line.first])
    paid, financed, due = line.paid[last], line.financed[last], due_so_far(ledger, line)
    days_unpaid = line.at_end("days_unpaid")[last]
    is_paygo = ledger.terms.is_paygo[line.plan[last]]
    written_off = written_off_on(ledger, line) < line.until[last]
    state = np.select([paid >= financed, written_off], [1, 2], 0)
    return pa.table(
        {
            **dict(zip(opening.column_names, opening.columns, strict=True)),
            "state": pa.array(STATES).take(state),
            "financed": amounts(financed),
            "instalment": amounts(ledger.terms.instalment[line.plan[last]]),
            "paid": amounts(paid),
            "due": amounts(due),
            "arrears": amounts(np.maximum(due - paid, 0)),
            "outstanding": amounts(np.maximum(financed - paid, 0)),
            "days_past_due": line.at_end("days_past_due")[last],
            "days_unpaid": days_unpaid,
            "paid_against_plan": ratio(paid, due),
            "paid_against_financed": ratio(paid, financed),
            "locked": is_paygo & (days_unpaid > 0),
            "locked_days": line.each(np.add, line.unpaid_days) * is_paygo,
            "last_paid": dates(line.last_paid[last], null=EARLIEST),
            "rescheduled": line.plan[last] != line.plan[line.first],
        }
    )
