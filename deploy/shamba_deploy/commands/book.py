"""`shamba book`."""

from datetime import date, timedelta
from typing import Annotated

import pyarrow as pa
import typer

from shamba_deploy.date_options import day_option
from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_featurestore.book import payments, reconciliation
from shamba_featurestore.book.loans import read_loans
from shamba_featurestore.book.matching import suggest
from shamba_featurestore.book.money import total
from shamba_featurestore.book.standing import loan_standing

app = new_app("See how loans stand, and review payments.")

Receipts = Annotated[list[str], typer.Argument(metavar="RECEIPT...", help="The payments.")]

_LOANS_SHOWN = 50
_STANDING_SHOWN = [
    *("loan", "customer", "state", "paid", "arrears", "outstanding"),
    *("days_past_due", "days_unpaid", "locked"),
]


@app.command()
def standing(
    customers: Annotated[
        list[str] | None, typer.Argument(metavar="[CUSTOMER]...", help="Default: all.")
    ] = None,
    as_of: Annotated[
        date | None, day_option(meaning="Count the days before this one. Default: up to now.")
    ] = None,
    hindsight: Annotated[
        bool, typer.Option("--hindsight", help="Also count what became known after --as-of.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show each loan's arrears, balance and lock, the most overdue first."""
    store = _opened(home)
    as_of = as_of or store.today() + timedelta(days=1)
    loans = loan_standing(store, as_of, customers or None, hindsight=hindsight)
    loans = loans.sort_by([("days_past_due", "descending"), ("loan", "ascending")])
    shown = loans if as_json else loans.select(_STANDING_SHOWN).slice(0, _LOANS_SHOWN)
    emit(shown.to_pylist(), as_json=as_json)
    if len(shown) < len(loans):
        note(f"The first {len(shown)} of {len(loans):,} loans. --json prints them all.")
    last = payments.last_payment_day(store)
    if last and as_of - last > timedelta(days=2):
        note(f"The book's last payment is on {last}. Every day since counts as without one.")


@app.command()
def held(home: Home = None, as_json: Json = False) -> None:
    """List the payments that match no loan, with the loans that a typing slip would explain."""
    store = _opened(home)
    waiting = payments.read_held(store)
    rows = waiting.select(["receipt", "day", "amount", "reference", "reason"]).to_pylist()
    likely = suggest(waiting["reference"].to_pylist(), read_loans(store))
    for row, loans in zip(rows, likely, strict=True):
        row["perhaps"] = loans if as_json else " ".join(loans[:5])
    emit(rows, None if rows else "No payment is held.", as_json=as_json)
    if rows and not as_json:
        note("Settle each with `shamba book resolve RECEIPT --loan LOAN` or `shamba book dismiss`.")


@app.command()
def resolve(
    receipts: Receipts,
    loan: Annotated[str, typer.Option("--loan", metavar="LOAN", help="The loan to credit.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Credit held payments to a loan, or move payments that went to the wrong one."""
    _report(payments.resolve(_opened(home), receipts, loan), f"Credited to {loan}", as_json)


@app.command()
def dismiss(
    receipts: Receipts,
    reason: Annotated[str, typer.Option(help="Why, such as: refunded.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Record that payments belong to no loan."""
    _report(payments.dismiss(_opened(home), receipts, reason), "Dismissed", as_json)


@app.command()
def reconcile(
    start: Annotated[date | None, day_option("--from", meaning="The first day.")] = None,
    end: Annotated[date | None, day_option("--to", meaning="The day after the last.")] = None,
    daily: Annotated[bool, typer.Option("--daily", help="By day instead of by month.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Total the money received, and show where each cent of it went."""
    rows = reconciliation.reconcile(_opened(home), start, end, daily=daily)
    emit(rows, as_json=as_json)


def _opened(home: Home) -> Store:
    store = Store(home)
    store.require_home()
    return store


def _report(revised: pa.Table, done: str, as_json: bool) -> None:
    rows = revised.select(["receipt", "amount", "loan", "status"]).to_pylist()
    receipts = ", ".join(row["receipt"] for row in rows)
    emit(rows, f"{done}: {total(revised['amount']):,} ({receipts}).", as_json=as_json)
