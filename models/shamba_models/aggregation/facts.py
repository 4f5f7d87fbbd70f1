"""What the loan book says of customers, fetched the same way for training and for serving."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.book.customers import read_survey
from shamba_featurestore.book.facts import among, dates
from shamba_featurestore.book.features import PAYMENT_FEATURES, payment_features
from shamba_featurestore.book.locks import lock_periods, locked_on
from shamba_featurestore.book.payments import MATCHED, REVERSED, last_payment_day, payments_where
from shamba_featurestore.calendar import day_number
from shamba_featurestore.ordering import integers
from shamba_featurestore.store import Store
from shamba_models.aggregation.rolling import NO_DAY
from shamba_models.aggregation.stage import Facts, Source

DayNumbers = NDArray[np.int64]

_DAY_BITS = 32
_END_OF_TIME = 1 << 30


def fetch_facts(
    store: Store, sources: Collection[Source], customers: pa.ChunkedArray, last_day: DayNumbers
) -> Facts:
    """Give each customer's facts as they are known now."""
    facts: Facts = {}
    if "payments" in sources:
        never = np.full(len(customers), _END_OF_TIME)
        facts["payments"] = payments_as_last_seen(store, customers, last_day, before=never)
    if "survey" in sources:
        answers = read_survey(store, customers=customers)
        facts["survey"] = answers.take(pc.index_in(customers, answers["customer"]))
    return facts


def payments_as_last_seen(
    store: Store, customers: pa.ChunkedArray, last_day: DayNumbers, *, before: DayNumbers
) -> pa.Table:
    """Give payment features as of the later of the last usable day and the last payment.

    So the mere passing of time, in an outage for instance, moves nobody's probability.
    """
    seen = np.minimum(last_day, book_reach(store))
    latest = np.maximum(seen, _last_payments(store, customers, before))
    return payments_as_of(store, customers, (latest + 1).clip(min=0))


def payments_as_of(store: Store, customers: pa.ChunkedArray, as_of: DayNumbers) -> pa.Table:
    """Give the payment features of each customer on the morning of a day."""
    requests = pa.table({"customer": customers, "as_of": dates(as_of)})
    return payment_features(store, requests).select(list(PAYMENT_FEATURES))


def book_reach(store: Store) -> int:
    """Give the last day with a payment. After it, unpaid may only mean not yet imported."""
    last = last_payment_day(store)
    return NO_DAY if last is None else day_number(last)


def locked_by_book(
    store: Store, customers: pa.ChunkedArray, days: pa.ChunkedArray
) -> NDArray[np.bool_]:
    """Say on which days a pay-as-you-go loan had no credit, as far as the book reaches."""
    within = integers(days) <= book_reach(store)
    if not within.any():
        return within
    return within & locked_on(lock_periods(store, pc.unique(customers)), customers, days)


def _last_payments(store: Store, customers: pa.ChunkedArray, before: DayNumbers) -> DayNumbers:
    """Give the last day, before a case's own, on which its customer's payments changed."""
    ids = pc.unique(customers)
    payments = payments_where(store, among("customer", ids))
    payments = payments.filter(pc.field("status").isin([MATCHED, REVERSED]))
    known = store.calendar.days_of(payments["known_at"])
    days = integers(pc.max_element_wise(payments["day"], known))
    payer, asker = (integers(pc.index_in(c, ids)) for c in (payments["customer"], customers))
    # One sorted key of customer and day lets a single search answer every case.
    keys = np.sort(np.r_[-1, (payer << _DAY_BITS) + days])
    found = keys[np.searchsorted(keys, (asker << _DAY_BITS) + before) - 1]
    return np.asarray(np.where(found >> _DAY_BITS == asker, found - (asker << _DAY_BITS), NO_DAY))
