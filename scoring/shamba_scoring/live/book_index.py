"""Keep a `Book` current, redoing only the steps whose inputs have changed."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from shamba_featurestore import Store
from shamba_featurestore.book.assignments import ASSIGNMENTS, read_assignments
from shamba_featurestore.book.customers import (
    CONTACTS,
    CUSTOMERS,
    SURVEY,
    read_contacts,
    read_customers,
)
from shamba_featurestore.book.facts import Facts, with_values
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.payments import PAYMENTS
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.calendar import MINUTE_US, to_micros
from shamba_featurestore.days import days_table
from shamba_featurestore.erasure.tombstones import read_tombstones
from shamba_featurestore.readings import readings_table
from shamba_scoring.live.score_index import ScoreIndex
from shamba_scoring.portfolio.accounts import PERSONAL, accounts, exposures, scored
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.devices import read_devices, read_gateways
from shamba_scoring.portfolio.figures import Totals
from shamba_scoring.portfolio.lists import searchable
from shamba_scoring.portfolio.loans import Loans
from shamba_scoring.portfolio.rows import aligned

# The fleet changes with every reading, so its steps rest this many times as long as they took.
_FLEET_REST = 20
_GATEWAYS_EVERY_S = 5
_SILENCE_STEP_US = 10 * MINUTE_US


class _Step[T]:
    """A result that is kept while its inputs stay equal, or while it rests."""

    def __init__(self, rest: float = 0) -> None:
        self.runs = 0
        self._rest, self._rested_at = rest, 0.0
        self._kept: tuple[object, T] | None = None

    def get(self, inputs: object, compute: Callable[[], T]) -> T:
        began = time.monotonic()
        if self._kept is None or (self._kept[0] != inputs and began >= self._rested_at):
            self._kept = inputs, compute()
            self._rested_at = began + (time.monotonic() - began) * (1 + self._rest)
            self.runs += 1
        return self._kept[1]


class BookIndex:
    """`refresh` may block for seconds and belongs in a thread."""

    def __init__(self, store: Store, scores: ScoreIndex) -> None:
        self.book: Book | None = None
        self.changes = 0
        self._store, self._scores = store, scores
        self._rule = store.settings.section("labels", LabelRule)
        self._refreshing = threading.Lock()
        self._forget()

    def refresh(self) -> Book:
        """Catch up with the tables and the score index."""
        with self._refreshing:
            erasures = self._scores.erasures
            if self.book and self.book.erasures != erasures:
                self.book = None
                self._forget()
            earlier, self.book = self.book, (book := self._current(erasures))
            if earlier is None or not book.shows_the_same(earlier):
                self.changes += 1
            return book

    def _forget(self) -> None:
        self._people: _Step[pa.Table] = _Step()
        self._ledger: _Step[Ledger] = _Step()
        self._loans: _Step[Loans] = _Step()
        self._assignments: _Step[pa.Table] = _Step()
        self._devices: _Step[pa.Table] = _Step(_FLEET_REST)
        self._gateways: _Step[pa.Table] = _Step(_FLEET_REST)
        self._book: _Step[Book] = _Step()

    def _current(self, erasures: datetime) -> Book:
        store, today = self._store, self._store.today()
        people = self._people.get(self._versions(CUSTOMERS, SURVEY, CONTACTS), self._read_people)
        ledger = self._ledger.get(self._versions(PLANS, PAYMENTS), lambda: Ledger.read(store))
        loans = self._loans.get((self._ledger.runs, today), lambda: Loans(ledger, store))
        assignments = self._assignments.get(
            self._versions(ASSIGNMENTS), lambda: read_assignments(store)
        )
        heard = readings_table(store).version(), days_table(store).version()
        fleet = heard, to_micros(store.now()) // _SILENCE_STEP_US, self._assignments.runs
        devices = self._devices.get(
            (fleet, self._loans.runs), lambda: self._unerased(read_devices(store))
        )
        gateways = self._gateways.get(
            time.monotonic() // _GATEWAYS_EVERY_S, lambda: read_gateways(store)
        )
        scale, scores_version = self._scores.scale, self._scores.version

        def join() -> Book:
            risks = scored(people["customer"], self._scores.table, scale, today)
            exposed = exposures(people, risks, loans.standing, self._rule)
            model = scale.models.get(scale.live or "")
            return Book(
                day=today,
                erasures=erasures,
                currency=scale.policy.currency,
                simulated=store.simulated or bool(model and model.simulated),
                accounts=accounts(people, risks, exposed, devices),
                loans=loans,
                totals=Totals(exposed, scale.policy.loss_given_default if model else None),
                devices=devices,
                gateways=gateways,
                assignments=assignments,
            )

        steps = (self._people, self._loans, self._assignments, self._devices)
        book = self._book.get(([step.runs for step in steps], scores_version, scale), join)
        return replace(book, gateways=gateways)

    def _versions(self, *facts: Facts) -> list[datetime]:
        return [self._store.table(fact.spec).version() for fact in facts]

    def _read_people(self) -> pa.Table:
        people = self._unerased(read_customers(self._store))
        contacts = aligned(read_contacts(self._store), people["customer"])
        return searchable(with_values(people, **{name: contacts[name] for name in PERSONAL}))

    def _unerased(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~read_tombstones(self._store).has("customer", rows["customer"]))
