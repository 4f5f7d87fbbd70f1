"""Erase a customer through the service."""

import pyarrow as pa

from shamba_featurestore import Store
from shamba_featurestore.erasure.erase import Receipt, erase
from shamba_featurestore.erasure.tombstones import read_tombstones
from shamba_scoring import audit
from shamba_scoring.decisions.records import read_decisions
from shamba_scoring.errors import ForbiddenError
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.loans import Loans
from shamba_scoring.roles import Actor, Right


def erase_customer(live: Live, actor: Actor, customer: str) -> Receipt:
    """Remove a person's data. Erasing a debt with them takes an admin. Safe to repeat."""
    if not _known_outside_the_book(live.store, customer):
        live.scores.require(customer)
    loans = Loans.read(live.store, [customer]).of(customer)
    if any(loan.state == "open" for loan in loans) and not actor.may(Right.OVERSEE):
        raise ForbiddenError(
            "This customer has an open loan, and erasing would remove the record of the debt. "
            "Ask an admin."
        )
    receipt = erase(live.store, customer)
    audit.record(live.store, actor, "erase", f"receipt {receipt.id}")
    live.scores.refresh()
    return receipt


def _known_outside_the_book(store: Store, customer: str) -> bool:
    """True of a declined applicant, and of someone whose erasure may have been cut short."""
    begun = read_tombstones(store).has("customer", pa.array([customer])).any()
    return bool(begun or read_decisions(store, customer=customer, limit=0)[1])
