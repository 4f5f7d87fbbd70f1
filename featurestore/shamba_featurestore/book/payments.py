"""Payments, and the review of those that could not be matched to a loan."""

from collections.abc import Collection
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import AsOf, Facts, among, later, with_values
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.money import MONEY, ZERO
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store

MATCHED, HELD, REVERSED, DISMISSED = STATUSES = ("matched", "held", "reversed", "dismissed")
"""Only a matched payment counts towards a loan. A reversal and its payment are both reversed."""

BOOK_LOCK = "book"
"""Held from reading the book to adding to it."""

PAYMENTS = Facts.define(
    "payment_history",
    ("receipt",),
    sort_by=("revises", "customer"),
    receipt=pa.string(),
    loan=pa.string(),
    customer=pa.string(),
    paid_at=TIMESTAMP,
    day=pa.date32(),
    amount=MONEY,
    reference=pa.string(),
    reference_kind=pa.string(),  # the column that it came from: loan, account or customer
    reverses=pa.string(),
    status=pa.string(),
    reason=pa.string(),
    revises=pa.bool_(),
)

_OLDEST_FIRST = [("paid_at", "ascending"), ("receipt", "ascending")]

REVISIONS = pc.field("revises") == pa.scalar(True)
"""A revision can move a payment to another customer. Revisions are few and are stored together,
so reading them all with one customer's rows is far quicker than a search for their receipts."""


def read_payments(
    store: Store, customers: Collection[str] | None = None, as_of: AsOf = None
) -> pa.Table:
    """Give payments of every status, oldest first."""
    return payments_where(store, among("customer", customers), as_of).sort_by(_OLDEST_FIRST)


def read_held(store: Store) -> pa.Table:
    """Give the payments that wait for review, oldest first."""
    return payments_where(store, pc.field("status") == HELD).sort_by(_OLDEST_FIRST)


def payments_where(store: Store, where: pc.Expression | None, as_of: AsOf = None) -> pa.Table:
    """Give the payments whose version in force meets a condition, in no set order."""
    rows = PAYMENTS.read(store, as_of, where=None if where is None else where | REVISIONS)
    return rows if where is None else rows.filter(where)


def last_payment_day(store: Store) -> date | None:
    """Say how far the book reaches. Past this day, no payment may only mean no statement."""
    last: date | None = pc.max(store.table(PAYMENTS.spec).read(["day"])["day"]).as_py()
    return last


def resolve(store: Store, receipts: Collection[str], loan: str) -> pa.Table:
    """Credit payments to a loan, and give them as they now stand.

    They keep their dates, but figures as they were known before now do not change.
    """
    with store.lock(BOOK_LOCK):
        plans = PLANS.read(store, where=pc.field("loan") == loan)
        if not len(plans):
            raise ShambaError(f'There is no loan "{loan}". Check its id, or import it first.')
        payments = _under_review(store, receipts)
        if refunds := payments.filter(pc.field("amount") < ZERO)["receipt"].to_pylist():
            raise ShambaError(
                f"{refunds[0]} is money paid back, which no loan can be credited with. "
                "Correct the payment that it concerns, then dismiss it."
            )
        customer = plans["customer"][0].as_py()
        return _revise(store, payments, loan=loan, customer=customer, status=MATCHED, reason=None)


def dismiss(store: Store, receipts: Collection[str], reason: str) -> pa.Table:
    """Record that payments belong to no loan, and give them as they now stand."""
    with store.lock(BOOK_LOCK):
        payments = _under_review(store, receipts)
        return _revise(store, payments, loan=None, status=DISMISSED, reason=reason)


def _under_review(store: Store, receipts: Collection[str]) -> pa.Table:
    payments = PAYMENTS.read(store, where=among("receipt", receipts))
    if unknown := set(receipts) - set(payments["receipt"].to_pylist()):
        raise ShambaError(f'There is no payment "{min(unknown)}". See `shamba book held`.')
    if undone := payments.filter(pc.field("status") == REVERSED)["receipt"].to_pylist():
        raise ShambaError(f"{undone[0]} was reversed, so there is nothing to decide. Leave it out.")
    return payments


def _revise(store: Store, payments: pa.Table, **changes: str | None) -> pa.Table:
    known_at = later(payments["known_at"], store.now())
    revised = with_values(payments, **changes, known_at=known_at, assumed=False, revises=True)
    PAYMENTS.append(store, revised)
    return revised
