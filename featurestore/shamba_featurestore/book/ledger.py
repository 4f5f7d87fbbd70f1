"""The book in memory: every version of every plan and payment, in order, as plain arrays."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.assignments import EARLIEST, LATEST
from shamba_featurestore.book.facts import NEVER, CutOff, among, day_numbers
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.money import cents
from shamba_featurestore.book.payments import MATCHED, PAYMENTS, REVISIONS
from shamba_featurestore.ordering import Index, integers, sort_order
from shamba_featurestore.store import Store

EVENTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Terms:
    """The plans' columns as numbers: days from 1970, and cents."""

    is_paygo: np.ndarray
    is_first: np.ndarray
    deposit: Index
    financed: Index
    instalment: Index
    every_days: Index
    every_months: Index
    first_due: Index
    written_off: Index

    @classmethod
    def of(cls, plans: pa.Table) -> Self:
        return cls(
            np.asarray(pc.equal(plans["kind"], "paygo"), bool),
            np.asarray(plans["rescheduled_on"].is_null(), bool),
            cents(plans["deposit"]),
            cents(plans["financed"]),
            cents(plans["instalment"]),
            integers(plans["every_days"]),
            integers(plans["every_months"]),
            day_numbers(plans["first_due"], null=EARLIEST),
            day_numbers(plans["written_off"], null=LATEST),
        )


@dataclass(frozen=True)
class Ledger:
    """A loan's events are consecutive: its first plan, then the rest by day, plans first.

    An event is a row of `plans`, or a payment, whose `plan` is -1. It is in force for knowledge
    from `known` up to `replaced`.
    """

    plans: pa.Table
    terms: Terms
    loans: pa.Array
    bounds: Index
    """Loan `i` has the events from `bounds[i]` up to `bounds[i + 1]`."""
    plan: Index
    day: Index
    cents: Index
    known: Index
    replaced: Index

    @classmethod
    def read(
        cls,
        store: Store,
        customers: Collection[str] | pa.Array | None = None,
        *,
        cut_off: CutOff = None,
    ) -> Self:
        """Load the loans of some customers, or of all."""
        of_loans = None
        if customers is not None:
            owned = store.table(PLANS.spec).read(["loan"], among("customer", customers))
            of_loans = among("loan", owned["loan"])
        plans = PLANS.history(store, cut_off=cut_off, where=of_loans)
        # A loan's payments are filed under whoever had it when they were matched.
        theirs = None if customers is None else among("customer", plans["customer"]) | REVISIONS
        columns = ("loan", "day", "amount", "status")
        payments = PAYMENTS.history(store, columns, cut_off=cut_off, where=theirs)
        return cls.of(plans, payments)

    @classmethod
    def of(cls, plans: pa.Table, payments: pa.Table) -> Self:
        loans = pc.unique(plans["loan"]).sort()
        payments = payments.append_column("number", pc.index_in(payments["loan"], loans))
        payments = payments.filter((pc.field("status") == MATCHED) & pc.field("number").is_valid())
        terms = Terms.of(plans)

        def both(of_plans: Index, of_payments: Index) -> Index:
            return np.concatenate([of_plans, of_payments])

        loan = both(integers(pc.index_in(plans["loan"], loans)), integers(payments["number"]))
        plan = both(np.arange(len(plans)), np.full(len(payments), -1))
        paid_on = integers(payments["day"])
        turn = both(day_numbers(plans["rescheduled_on"], null=EARLIEST), paid_on)
        events = (
            plan,
            both(integers(pc.coalesce(plans["rescheduled_on"], plans["start"])), paid_on),
            both(np.zeros(len(plans), np.int64), cents(payments["amount"])),
            *(both(integers(plans[n]), integers(payments[n])) for n in ("known_at", "replaced")),
        )
        order = sort_order([loan, turn])  # stable, so a day's plan stays before its payments
        if order is not None:
            events = tuple(column[order] for column in events)
        bounds = np.concatenate([[0], np.cumsum(np.bincount(loan, minlength=len(loans)))])
        return cls(plans, terms, loans, bounds, *events)

    def loans_of(self, customers: pa.Array) -> tuple[Index, Index]:
        """Pair each position in `customers` with every loan that was ever that customer's."""
        owned = pa.table(
            {
                "customer": self.plans["customer"],
                "loan": pc.index_in(self.plans["loan"], self.loans),
            }
        )
        asked = pa.table({"customer": customers.cast(pa.string()), "at": np.arange(len(customers))})
        pairs = asked.join(
            owned.group_by(owned.column_names).aggregate([]), "customer", join_type="inner"
        )
        return integers(pairs["at"]), integers(pairs["loan"])

    def events_before(self, loans: Index, until: Index) -> tuple[Index, Index]:
        """Pair each position in `loans` with every version of its events before its day."""
        counts = self.bounds[loans + 1] - self.bounds[loans]
        account = np.repeat(np.arange(len(loans)), counts)
        event = np.arange(len(account)) + (self.bounds[loans + 1] - np.cumsum(counts))[account]
        in_time = self.day[event] < until[account]
        return account[in_time], event[in_time]

    def last_learnt(self, loans: Index, until: Index) -> Index:
        """Give the microsecond of the latest news about each loan's days before `until`."""
        account, event = self.events_before(loans, until)
        replaced = self.replaced[event]
        latest = np.zeros(len(loans), np.int64)
        np.maximum.at(latest, account, np.where(replaced < NEVER, replaced, self.known[event]))
        return latest

    def batches(self, loans: Index) -> Iterator[Index]:
        """Split positions in `loans` into runs whose events fit in the processor's cache."""
        batch = np.cumsum(np.diff(self.bounds)[loans]) // EVENTS_AT_ONCE
        yield from np.split(np.arange(len(loans)), np.flatnonzero(np.diff(batch)) + 1)
