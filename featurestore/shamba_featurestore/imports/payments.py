"""Import payments, from a plain table or an M-Pesa statement."""

import hashlib
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import among, with_values
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.matching import loose, match, pair_reversals
from shamba_featurestore.book.money import ZERO, total
from shamba_featurestore.book.payments import HELD, PAYMENTS, REVERSED, STATUSES, read_held
from shamba_featurestore.erasure.tombstones import read_tombstones
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import Column, Rows, Source
from shamba_featurestore.files.cells import as_keywords
from shamba_featurestore.files.rows import Mask
from shamba_featurestore.imports import statements
from shamba_featurestore.imports.loans import ACCOUNT_HEADERS, LOAN_HEADERS
from shamba_featurestore.imports.merging import CUSTOMER_HEADERS, KNOWN_AT, BookImport, fresh_rows
from shamba_featurestore.imports.outcome import DEFAULTS, Imported, ImportOptions
from shamba_featurestore.store import Store

TIME_HEADERS = ("completion time", "paid on", "payment date", "date", "t", "time", "timestamp")
RECEIPT_HEADERS = ("receipt no", "receipt number", "payment id", "transaction id", "trans id", "id")
COLUMNS = (
    Column("receipt", "id", headers=RECEIPT_HEADERS),
    Column("paid_at", "time", required=True, headers=TIME_HEADERS),
    Column("amount", "money", headers=("amount paid",)),
    Column("loan", "id", headers=LOAN_HEADERS),
    Column("account", headers=ACCOUNT_HEADERS),
    Column("customer", "id", headers=CUSTOMER_HEADERS),
    Column("reverses", "id"),
    Column("status", headers=("transaction status",)),
    KNOWN_AT,
    *statements.COLUMNS,
)

REFERENCES = ("loan", "account", "customer")
COMPLETED = ("completed", "complete", "success", "successful", "confirmed", "paid", "ok")
FAILED = ("failed", "cancelled", "canceled", "declined", "expired", "pending")


def import_payments(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Imported:
    """Import payments and match them to loans. Those that match none for certain are held.

    The report's `money` accounts for every cent of the source, by where it now stands in the book.
    """
    job = BookImport(store, source, COLUMNS, options)
    rows, money = _read(job)
    with job.turn():
        received = total(rows.table["amount"])
        rows = job.without_erased(rows, receipt="receipt", reverses="receipt")
        rows = job.without_erased(rows, loan="loan", customer="customer")
        plans = PLANS.read(store)
        rows = job.leave_out(rows, _for_erased_accounts(store, rows.table, plans), "erased")
        content = ("amount", "day", "reference", "reverses")
        rows = job.merge(
            PAYMENTS, rows, happened=rows.table["paid_at"], values=content, protected=content
        )
        is_accepted = job.accept(rows)

        fresh = match(fresh_rows(rows), plans).select(PAYMENTS.spec.schema.names)
        reversals = _reversals(store, fresh)
        repeated = rows.table.filter(~pc.field("fresh"))["receipt"]
        stored = PAYMENTS.read(store, where=among("receipt", repeated))
        if is_accepted:
            PAYMENTS.append(store, fresh)
            PAYMENTS.append(store, reversals)

    ours = _overlaid(stored, fresh)
    is_reversed = pc.is_in(ours["receipt"], reversals["receipt"])
    ours = with_values(ours, status=pc.if_else(is_reversed, REVERSED, ours["status"]))
    for status in STATUSES:
        money[status] = total(ours.filter(pc.field("status") == status)["amount"])
    money["left_out"] = received - total(ours["amount"])
    if waiting := len(ours.filter(pc.field("status") == HELD)):
        rows.notes.append(f"Held for review: {waiting:,}. See `shamba book held`.")
    return replace(job.report(rows), money=money)


def _read(job: BookImport) -> tuple[Rows, dict[str, Decimal]]:
    reader = job.reader
    is_statement = reader.has("paid_in")
    if is_statement:
        reader.expect_dayfirst("as M-Pesa writes them")
    elif not reader.has("amount") or not any(map(reader.has, REFERENCES)):
        lacking = "loan, account or customer" if reader.has("amount") else "amount"
        raise ShambaError(f"{reader.name} has no column for the {lacking}. Add or rename one.")
    else:
        job.reader.note_unused()

    rows = job.read()
    rows = rows.with_columns(status=as_keywords(rows.table["status"]))
    rows = job.leave_out(rows, pc.is_in(rows.table["status"], pa.array(FAILED)), "not_completed")
    rows = rows.refuse(
        pc.field("status").is_valid() & ~pc.field("status").isin(COMPLETED),
        'its status is "{status}". Write completed or failed.',
    )
    rows, money = statements.payments_in(job, rows) if is_statement else (_plain(rows), {})
    rows = rows.refuse(
        pc.field("paid_at") > job.store.now() + timedelta(days=1),
        "it is dated {paid_at:%d %B %Y}, in the future. Check the order of day and month.",
    )
    table = rows.table
    given = pc.make_struct(*(table[name].is_valid() for name in REFERENCES), field_names=REFERENCES)
    rows = rows.with_columns(
        reference=pc.coalesce(*(table[name] for name in REFERENCES)),
        reference_kind=pc.case_when(given, *REFERENCES),
        day=job.store.calendar.days_of(table["paid_at"]),
    )
    return _with_receipts(rows), money


def _plain(rows: Rows) -> Rows:
    amount, reverses = pc.field("amount"), pc.field("reverses").is_valid()
    rows = rows.refuse(
        amount.is_null() | (amount == ZERO), "it has no amount. Fill it in, or delete the row."
    )
    rows = rows.refuse(
        (amount < ZERO) & ~reverses,
        "the amount is below 0. Name the receipt that it undoes, in a column called reverses.",
    )
    table = rows.table
    undone = pc.negate(pc.abs(table["amount"]))
    return rows.with_columns(
        amount=pc.if_else(table["reverses"].is_valid(), undone, table["amount"])
    )


def _for_erased_accounts(store: Store, payments: pa.Table, plans: pa.Table) -> Mask:
    """Mark the payments that name an erased person, however typed, and nobody who remains."""
    erased = np.zeros(len(payments), bool)
    if tombstones := read_tombstones(store):
        suspects = np.flatnonzero(tombstones.has("reference", loose(payments["reference"])))
        erased[suspects] = match(payments.take(suspects), plans)["loan"].is_null()
    return erased


def _with_receipts(rows: Rows) -> Rows:
    """Name a payment that has no receipt after its content, so that it is known when seen again."""
    receipts = rows.table["receipt"].combine_chunks()
    if not receipts.null_count:
        return rows
    nameless = rows.table.filter(receipts.is_null())
    parts = (
        nameless[name].cast(pa.string()).fill_null("")
        for name in ("reference", "paid_at", "amount")
    )
    seen: Counter[str] = Counter()
    made = []
    for content in pc.binary_join_element_wise(*parts, "|").to_pylist():
        seen[content] += 1  # two equal payments in one file are two payments
        made.append("~" + hashlib.sha256(f"{content}|{seen[content]}".encode()).hexdigest()[:20])
    rows.notes.append(
        f"Payments with no receipt: {len(made):,}. They are known by account, time and amount."
    )
    return rows.with_columns(
        receipt=pc.replace_with_mask(receipts, receipts.is_null(), pa.array(made))
    )


def _reversals(store: Store, fresh: pa.Table) -> pa.Table:
    """Pair reversals with their payments, which may come before them, with them or after."""
    waiting = pa.concat_tables([read_held(store), fresh]).filter(pc.field("reverses").is_valid())
    concerned = among("receipt", waiting["receipt"].to_pylist() + waiting["reverses"].to_pylist())
    return pair_reversals(_overlaid(PAYMENTS.read(store, where=concerned), fresh.filter(concerned)))


def _overlaid(stored: pa.Table, fresh: pa.Table) -> pa.Table:
    replaced = pc.is_in(stored["receipt"], fresh["receipt"].combine_chunks())
    return pa.concat_tables([stored.filter(pc.invert(replaced)), fresh])
