"""Erase a customer through the service."""

from shamba_featurestore.erasure.erase import Receipt, erase
from shamba_scoring import audit
from shamba_scoring.errors import ForbiddenError
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.loans import Loans
from shamba_scoring.roles import Actor, Right


def erase_customer(live: Live, actor: Actor, customer: str) -> Receipt:
    """Remove a person's data. Erasing a debt with them takes an admin."""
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
