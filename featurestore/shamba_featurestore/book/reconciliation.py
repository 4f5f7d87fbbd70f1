"""Account for every cent received, in a form to lay beside the bank's."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.money import total
from shamba_featurestore.book.payments import PAYMENTS, STATUSES
from shamba_featurestore.store import Store


def reconcile(
    store: Store, start: date | None = None, end: date | None = None, *, daily: bool = False
) -> list[dict[str, str | int | Decimal]]:
    """Total the payments from `start` up to `end` by month, or by day, with a last row for all.

    In each row, `received` is the sum of the four statuses. A reversal counts on its own day.
    """
    in_period = (pc.field("day") >= (start or date.min)) & (pc.field("day") < (end or date.max))
    payments = PAYMENTS.read(store).select(["day", "status", "amount"]).filter(in_period)
    days = payments.group_by(["day", "status"]).aggregate([("amount", "sum"), ("amount", "count")])
    periods = pc.utf8_slice_codeunits(days["day"].cast(pa.string()), 0, 10 if daily else 7)
    names = sorted(pc.unique(periods).to_pylist())
    return [
        *(_row(name, days.filter(pc.equal(periods, name))) for name in names),
        _row("all", days),
    ]


def _row(period: str, days: pa.Table) -> dict[str, str | int | Decimal]:
    return {
        "period": period,
        "payments": sum(days["amount_count"].to_pylist()),
        "received": total(days["amount_sum"]),
        **{s: total(days.filter(pc.field("status") == s)["amount_sum"]) for s in STATUSES},
    }
