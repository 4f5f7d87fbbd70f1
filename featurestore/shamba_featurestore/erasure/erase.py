"""Remove a person from every table, database and snapshot of a home."""

import secrets
from collections import Counter
from contextlib import ExitStack
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from shamba_featurestore.book.assignments import ASSIGNMENTS, in_sequence
from shamba_featurestore.book.customers import CUSTOMERS
from shamba_featurestore.book.facts import among, later, with_values
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.payments import BOOK_LOCK, PAYMENTS
from shamba_featurestore.erasure import database, gate
from shamba_featurestore.erasure.person import KEYS, Person
from shamba_featurestore.erasure.saved import scrub_snapshots
from shamba_featurestore.erasure.strays import files_naming
from shamba_featurestore.erasure.tombstones import add_tombstones, read_tombstones
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store
from shamba_featurestore.tables import Table

RECEIPTS = "erasures"

# These say whose rows are whose. They go last, so that an interrupted erasure can be run again.
_LAST = [facts.spec.name for facts in (PAYMENTS, PLANS, ASSIGNMENTS, CUSTOMERS)]


class Receipt(BaseModel, frozen=True):
    """Proof of an erasure. It names nobody: file it with the person's request."""

    id: str
    erased_at: datetime
    rows: dict[str, int]
    """How many were removed from each table and snapshot."""
    unreached: list[str]
    """Snapshots that were saved outside the home and are no longer to be found there."""
    strays: list[str]
    """Other files in the home that name the person. The home's copy leaves out their names."""


def erase(store: Store, customer: str) -> Receipt:
    """Erase a customer for good, whether the service is running or not. Safe to repeat."""
    store.require_home()
    receipt_id = f"{store.today():%Y%m%d}-{secrets.token_hex(4)}"
    with ExitStack() as locks:
        for name in ("erase", BOOK_LOCK, "days", "scores"):
            locks.enter_context(store.lock(name))
        person = Person.find(store, customer)
        _require_known(store, person)
        # First, so that nothing comes in behind the removal.
        with gate.held(store):
            add_tombstones(store, person.ids, person.periods, store.today())
        _end_earlier_periods(store, person)

        snapshots = scrub_snapshots(store, person, receipt_id)
        engine = store.control.engine
        rows = Counter(snapshots.rows) + database.delete_rows(engine, person)
        rows += _purge_tables(store, person)
        # Until the book had lost them, an officer could still record a decision.
        with store.lock("decisions"):
            rows += database.delete_rows(engine, person)
        database.forget_deleted_rows(engine)

    receipt = Receipt(
        id=receipt_id,
        erased_at=store.now(),
        rows=dict(sorted(rows.items())),
        unreached=snapshots.unreached,
        strays=files_naming(store, person),
    )
    kept = receipt.model_dump_json(indent=2, exclude={"strays"})
    store.files.write(f"{RECEIPTS}/{receipt.id}.json", kept.encode())
    return receipt


def _require_known(store: Store, person: Person) -> None:
    """Refuse a mistyped id, for which a receipt would be false comfort."""
    customer, theirs = person.customer, pc.field("customer") == person.customer
    tables = [table for table in store.tables() if "customer" in table.spec.schema.names]
    if read_tombstones(store).has("customer", pa.array([customer])).any():
        return
    if any(len(table.read(["customer"], theirs)) for table in tables):
        return
    if database.names_customer(store.control.engine, customer):
        return
    raise ShambaError(f"There is no customer {customer!r}, so nothing was erased. Check the id.")


def _end_earlier_periods(store: Store, person: Person) -> None:
    """Write down the end of any period that only the person's own, about to go, had ended."""
    periods = in_sequence(ASSIGNMENTS.read(store, where=among("device", person.devices)))
    if len(periods) < 2:
        return
    earlier, following = periods.slice(0, len(periods) - 1), periods.slice(1)
    known_at = later(earlier["known_at"], following["known_at"])
    ended = with_values(earlier, end=earlier["next_start"], known_at=known_at)
    was_open = pc.and_(earlier["end"].is_null(), earlier["next_start"].is_valid())
    passed_to_them = pc.and_not(
        *(pc.equal(rows["customer"], person.customer) for rows in (following, earlier))
    )
    ASSIGNMENTS.append(store, ended.filter(pc.and_(was_open, passed_to_them)))


def _purge_tables(store: Store, person: Person) -> Counter[str]:
    removed: Counter[str] = Counter()
    for table in sorted(store.tables(), key=_turn):
        if _holds_any(table, person):
            removed[table.spec.name] += table.rewrite(lambda rows: rows.filter(~person.rows(rows)))
        # Old versions hold them too, even where the current one does not.
        table.sweep()
    return +removed


def _turn(table: Table) -> int:
    return _LAST.index(table.spec.name) if table.spec.name in _LAST else -1


def _holds_any(table: Table, person: Person) -> bool:
    columns = [name for name in KEYS if name in table.spec.schema.names]
    with table.pinned():
        return bool(columns) and any(person.rows(rows).any() for rows in table.scan(columns))
