"""The whole book at one moment, ready to answer lists and figures from memory."""

from dataclasses import dataclass
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from shamba_scoring.portfolio import lists
from shamba_scoring.portfolio.accounts import without_contacts
from shamba_scoring.portfolio.figures import Portfolio, Totals
from shamba_scoring.portfolio.loans import Loans
from shamba_scoring.portfolio.rows import rows_of
from shamba_scoring.roles import Actor, Right


@dataclass(frozen=True, eq=False)
class Book:
    """Never changed, so a request sees one state however long it takes."""

    day: date
    erasures: datetime
    currency: str
    simulated: bool
    accounts: pa.Table
    loans: Loans
    totals: Totals
    devices: pa.Table
    gateways: pa.Table
    assignments: pa.Table

    def shows_the_same(self, other: Book) -> bool:
        """Say whether no page or list would differ, but for the times of last contact."""
        return (
            self.loans is other.loans
            and (self.accounts is other.accounts or self.accounts.equals(other.accounts))
            and self.devices["condition"].equals(other.devices["condition"])
            and self.gateways["problem"].equals(other.gateways["problem"])
        )

    def portfolio(self, region: str | None = None, cohort: str | None = None) -> Portfolio:
        where = lists.matching(region=region, cohort=cohort)
        return Portfolio(
            day=self.day,
            paid_through=self.loans.paid_through,
            currency=self.currency,
            simulated=self.simulated,
            total=self.totals.by(None, where)[0],
            ageing=self.totals.ageing(where),
            regions=self.totals.by("region", where),
            cohorts=self.totals.by("cohort", where),
        )

    def account(self, actor: Actor, customer: str) -> pa.Table:
        return _as_seen_by(actor, rows_of(self.accounts, customer))

    def watch_list(self, actor: Actor, segment: lists.Segment, region: str | None) -> pa.Table:
        return _as_seen_by(actor, lists.watch_list(self.accounts, segment, region))

    def segment_sizes(self, region: str | None) -> dict[lists.Segment, int]:
        return lists.segment_sizes(self.accounts, region)

    def search(self, actor: Actor, query: str, **wanted: str | None) -> pa.Table:
        """Find customers by part of their id, name or phone, or by a whole loan or device id."""
        found = (
            self.accounts.filter(lists.matching(**wanted))
            if any(wanted.values())
            else self.accounts
        )
        if query := query.strip():
            owners = [
                query,
                *self.loans.standing["customer"]
                .filter(pc.equal(self.loans.standing["loan"], query))
                .to_pylist(),
                *self.devices["customer"]
                .filter(pc.equal(self.devices["device"], query))
                .to_pylist(),
            ]
            found = lists.search(
                found, query, owners=pa.array(owners), personal=actor.may(Right.IDENTIFY)
            )
        return _as_seen_by(actor, found)


def _as_seen_by(actor: Actor, accounts: pa.Table) -> pa.Table:
    return accounts if actor.may(Right.IDENTIFY) else without_contacts(accounts)
