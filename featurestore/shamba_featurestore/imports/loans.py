"""Import loans and their reschedulings."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import among
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.matching import match_again
from shamba_featurestore.book.money import ZERO, amounts, cents
from shamba_featurestore.book.payments import PAYMENTS, read_held
from shamba_featurestore.files import Column, Rows, Source
from shamba_featurestore.files.cells import as_keywords
from shamba_featurestore.files.columns import plain_name
from shamba_featurestore.imports.merging import (
    CUSTOMER_HEADERS,
    KNOWN_AT,
    BookImport,
    add_customers,
    fresh_rows,
    midnights,
)
from shamba_featurestore.imports.outcome import DEFAULTS, Imported, ImportOptions
from shamba_featurestore.ordering import integers
from shamba_featurestore.store import Store

LOAN_HEADERS = ("loan id", "loan no", "loan number", "contract", "contract id")
ACCOUNT_HEADERS = ("account no", "account number", "a/c no", "bill ref number")
COLUMNS = (
    Column("loan", "id", required=True, headers=LOAN_HEADERS),
    Column("customer", "id", headers=CUSTOMER_HEADERS),
    Column("account", "id", headers=ACCOUNT_HEADERS),
    Column("kind", headers=("type", "loan type")),
    Column("start", "date", headers=("start date", "disbursed", "disbursed on")),
    Column("deposit", "money", headers=("down payment",)),
    Column("financed", "money", headers=("amount financed", "financed amount", "total repayable")),
    Column("instalment", "money", required=True, headers=("installment", "daily rate")),
    Column("instalments", "number", headers=("installments", "number of instalments")),
    Column("every", headers=("frequency",)),
    Column("first_due", "date", headers=("first due date",)),
    Column("rescheduled_on", "date", headers=("rescheduled",)),
    Column("written_off", "date", headers=("written off on",)),
    KNOWN_AT,
)

KINDS = {
    **dict.fromkeys(("paygo", "payg", "pay_go", "pay_as_you_go"), "paygo"),
    **dict.fromkeys(("instalment", "installment", "instalments", "installments"), "instalment"),
}
PERIODS = {
    **dict.fromkeys(("day", "daily"), (1, 0)),
    **dict.fromkeys(("week", "weekly"), (7, 0)),
    **dict.fromkeys(("fortnight", "fortnightly"), (14, 0)),
    **dict.fromkeys(("month", "monthly"), (0, 1)),
    **dict.fromkeys(("quarter", "quarterly"), (0, 3)),
    **dict.fromkeys(("year", "yearly"), (0, 12)),
}
MAX_YEARS = 50

_INHERITED = ("customer", "kind", "start")
_PROTECTED = (
    *_INHERITED,
    "deposit",
    "financed",
    "instalment",
    "every_days",
    "every_months",
    "first_due",
)


def import_loans(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Imported:
    """Import loans. A row with `rescheduled_on` gives a loan new terms from that day."""
    job = BookImport(store, source, COLUMNS, options)
    job.reader.note_unused()
    rows = _with_kinds(job.read())
    with job.turn():
        rows = job.without_erased(rows, customer="customer", loan="loan")
        rows = _with_sound_terms(_with_periods(_with_originals(store, rows)))
        effective = pc.coalesce(rows.table["rescheduled_on"], rows.table["start"])
        rows = job.merge(
            PLANS,
            rows,
            happened=midnights(store, effective),
            values=(*_PROTECTED, "account", "written_off"),
            protected=_PROTECTED,
            advice="If the loan was rescheduled, give the day as rescheduled_on. ",
        )
        if job.accept(rows):
            add_customers(store, fresh_rows(rows))
            PLANS.append(store, fresh_rows(rows))
            matched = match_again(read_held(store), PLANS.read(store))
            PAYMENTS.append(store, matched)
            if len(matched):
                rows.notes.append(f"Held payments that now match a loan: {len(matched):,}.")
    return job.report(rows)


def _with_kinds(rows: Rows) -> Rows:
    spelling = pc.index_in(as_keywords(rows.table["kind"]), pa.array(KINDS.keys()))
    rows = rows.with_columns(given=rows.table["kind"], kind=pa.array(KINDS.values()).take(spelling))
    unknown = pc.field("given").is_valid() & pc.field("kind").is_null()
    return rows.refuse(unknown, 'kind is "{given}". Write paygo or instalment.')


def _with_originals(store: Store, rows: Rows) -> Rows:
    """Give each rescheduling its loan's customer, kind and start."""
    is_first = pc.field("rescheduled_on").is_null()
    for name in _INHERITED:
        rows = rows.refuse(is_first & pc.field(name).is_null(), f"it has no {name}. Give one.")
    names = ["loan", *_INHERITED]
    stored = PLANS.read(store, where=among("loan", rows.table["loan"]))
    loans = pa.concat_tables(t.filter(is_first).select(names) for t in (rows.table, stored))
    original = loans.take(pc.index_in(rows.table["loan"], loans["loan"]))
    first = rows.table["rescheduled_on"].is_null()
    rows = rows.with_columns(
        **{n: pc.if_else(first, rows.table[n], original[n]) for n in _INHERITED}
    )
    rows = rows.refuse(
        pc.field("start").is_null(),
        "it reschedules {loan}, whose first terms are not in the book. Add a row for them.",
    )
    return rows.refuse(
        pc.field("rescheduled_on") <= pc.field("start"),
        "it is rescheduled on {rescheduled_on}, but starts on {start}. Mend the dates.",
    )


def _with_periods(rows: Rows) -> Rows:
    is_paygo = pc.equal(rows.table["kind"], "paygo")
    every = pc.coalesce(rows.table["every"], pc.if_else(is_paygo, "day", ""))
    spellings = pc.unique(every)
    periods = np.array([_period(s) for s in spellings.to_pylist()], np.int32).reshape(-1, 2)
    days, months = periods[integers(pc.index_in(every, spellings))].T
    rows = rows.with_columns(every=every, every_days=pa.array(days), every_months=pa.array(months))
    rows = rows.refuse(
        days + months == 0, 'every is "{every}". Write day, week, month, or such as 3 months.'
    )
    return rows.refuse(
        (pc.field("kind") == "paygo") & (pc.field("every_months") > 0),
        'pay-as-you-go buys days. Write every as a number of them, such as "30 days".',
    )


def _period(spelling: str) -> tuple[int, int]:
    """Give the days and months in a period such as "weekly" or "3 months", or zeros."""
    match = re.fullmatch(r"(?:(\d{1,3})_?)?([a-z]+?)s?", plain_name(spelling))
    days, months = PERIODS.get(match[2], (0, 0)) if match else (0, 0)
    count = int(match[1] or 1) if match else 0
    return count * days, count * months


def _with_sound_terms(rows: Rows) -> Rows:
    count, is_first = pc.field("instalments"), pc.field("rescheduled_on").is_null()
    effective = pc.coalesce(pc.field("rescheduled_on"), pc.field("start"))
    faults = {
        "instalment and financed must be above 0.": (pc.field("instalment") <= ZERO)
        | (pc.field("financed") <= ZERO),
        "deposit cannot be below 0.": pc.field("deposit") < ZERO,
        "instalments must be a whole number, 1 to 20,000.": (count != pc.floor(count))
        | (count < 1)
        | (count > 20_000),
        "it has neither financed nor instalments. Give one.": is_first
        & pc.field("financed").is_null()
        & count.is_null(),
        "first_due is before these terms begin. Mend the dates.": pc.field("first_due") < effective,
        "written_off is before the loan starts. Mend the dates.": pc.field("written_off")
        < pc.field("start"),
    }
    for reason, fault in faults.items():
        rows = rows.refuse(fault, reason)

    table = rows.table
    instalment = cents(table["instalment"])
    by_count = amounts(instalment * integers(table["instalments"].fill_null(0).cast(pa.int64())))
    financed = pc.coalesce(
        table["financed"], pc.if_else(table["rescheduled_on"].is_null(), by_count, None)
    )
    period_days = integers(table["every_days"]) + 30 * integers(table["every_months"])
    return rows.with_columns(financed=financed).refuse(
        cents(financed) // instalment * period_days > MAX_YEARS * 365,
        f"{{financed}} at {{instalment}} takes over {MAX_YEARS} years to pay. Check the amounts.",
    )
