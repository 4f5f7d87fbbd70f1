"""Remove a person from every table, database and snapshot of a home."""

import secrets
import shutil
from collections import Counter
from contextlib import ExitStack
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pydantic import BaseModel

from shamba_featurestore.backup.database import reflect
from shamba_featurestore.book.assignments import ASSIGNMENTS, in_sequence
from shamba_featurestore.book.customers import CUSTOMERS
from shamba_featurestore.book.facts import among, later, with_values
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.payments import BOOK_LOCK, PAYMENTS
from shamba_featurestore.erasure.person import KEYS, Person
from shamba_featurestore.erasure.saved import scrub_snapshots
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
        add_tombstones(store, person.ids, person.periods, store.today())
        _end_earlier_periods(store, person)

        snapshots = scrub_snapshots(store, person, receipt_id)
        rows = Counter(snapshots.rows) + _purge_control(store, person)
        # Intake may still be storing a batch that it screened before the tombstones were there.
        while removed := _purge_tables(store, person):
            rows += removed
        shutil.rmtree(store.home / "cache", ignore_errors=True)

    receipt = Receipt(
        id=receipt_id,
        erased_at=store.now(),
        rows=dict(sorted(rows.items())),
        unreached=snapshots.unreached,
    )
    store.files.write(f"{RECEIPTS}/{receipt.id}.json", receipt.model_dump_json(indent=2).encode())
    return receipt


def _require_known(store: Store, person: Person) -> None:
    """Refuse a mistyped id, for which a receipt would be false comfort."""
    customer, theirs = person.customer, pc.field("customer") == person.customer
    tables = [table for table in store.tables() if "customer" in table.spec.schema.names]
    if read_tombstones(store).has("customer", pa.array([customer])).any():
        return
    if any(len(table.read(["customer"], theirs)) for table in tables):
        return
    with store.control.engine.connect() as connection:
        for table in reflect(connection).sorted_tables:
            if "customer" in table.c:
                query = sa.select(table.c.customer).where(table.c.customer == customer)
                if connection.execute(query.limit(1)).first():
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


def _purge_control(store: Store, person: Person) -> Counter[str]:
    engine, removed = store.control.engine, Counter[str]()
    with engine.begin() as connection:
        for table in reversed(reflect(connection).sorted_tables):
            if "customer" in table.c:
                theirs = table.c.customer == person.customer
            elif "device" in table.c:
                theirs = table.c.device.in_(person.last_held)
            else:
                continue
            removed[table.name] = connection.execute(sa.delete(table).where(theirs)).rowcount
    # A deleted row's bytes stay in the database's files until it writes them anew.
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("vacuum")
        else:
            for name in +removed:
                quoted = engine.dialect.identifier_preparer.quote(name)
                connection.exec_driver_sql(f"vacuum full {quoted}")
    return +removed
