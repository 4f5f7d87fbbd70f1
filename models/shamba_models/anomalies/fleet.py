"""A home's days and good customers, as `unusual_days` takes them."""

from datetime import date, timedelta

import pyarrow as pa

from shamba_featurestore.book.assignments import owners, read_assignments
from shamba_featurestore.days import Days, read_days, require_days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.selection import select
from shamba_featurestore.store import Store

# Each takes about 15 kB while it is scored.
MOST_DAYS = 300_000


def owned_days(store: Store, since: date, until: date) -> Days:
    """Give the days from `since` up to `until`, each with the customer who had its device."""
    last = until - timedelta(days=1)
    keys = require_days(store).read(["device", "day"], select(first_day=since, last_day=last))
    if (count := len(keys.group_by(["device", "day"]).aggregate([]))) > MOST_DAYS:
        raise ShambaError(
            f"Unusual days: the period has {count:,} device-days, and the limit is {MOST_DAYS:,}. "
            "Shorten it with --since."
        )
    days = read_days(store, first_day=since, last_day=last)
    customers = owners(read_assignments(store), days.table["device"], days.table["day"])
    return days.with_column("customer", customers)


def good_customers(labels: pa.Table) -> list[str] | None:
    """Give those with a label and no default. Without labels, nobody is known to be good: None."""
    if not len(labels):
        return None
    worst = labels.select(["customer", "label"]).to_pandas().groupby("customer")["label"].max()
    return list(worst.index[worst == 0])
