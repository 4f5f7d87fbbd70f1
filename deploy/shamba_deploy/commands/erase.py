"""`shamba erase`."""

import sys
from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.erasure import erase as erasure
from shamba_scoring import audit

app = new_app()


@app.command()
def erase(
    customer: Annotated[str, typer.Argument(help="The customer's id.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Remove a person from every table, database and snapshot, and keep them from returning."""
    store = Store(home)
    question = f"Erase {customer!r} with their readings, loans and payments, for good?"
    if not (yes or (sys.stdin.isatty() and typer.confirm(question, err=True))):
        raise ShambaError("Nothing was erased. It cannot be undone: pass --yes to go ahead.")
    receipt = erasure.erase(store, customer)
    audit.record(store, audit.command_line(), "erase", f"receipt {receipt.id}")
    lines = [
        f"Erased. Receipt {receipt.id}",
        *(f"  {rows:>9,} rows from {place}" for place, rows in receipt.rows.items()),
        *(f"Not found, so not cleaned: the snapshot saved to {at}" for at in receipt.unreached),
        *(f"This file is yours to delete, and names them: {file}" for file in receipt.strays),
        "Backups, downloads and gateways' outboxes are outside the home, and still hold them.",
    ]
    emit(receipt.model_dump(), "\n".join(lines), as_json=as_json)
