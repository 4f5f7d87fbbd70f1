"""`shamba audit`."""

from dataclasses import asdict
from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_scoring.audit import Action, read_log

app = new_app()


@app.command()
def audit(
    action: Annotated[Action | None, typer.Option(help="Only entries of this kind.")] = None,
    actor: Annotated[str | None, typer.Option(help="Only those by the key of this name.")] = None,
    customer: Annotated[str | None, typer.Option(help="Only those about this customer.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most entries to show.")] = 100,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show who decided, exported or erased what, newest first."""
    store = Store(home)
    store.require_home()
    entries, total = read_log(store, action=action, actor=actor, customer=customer, limit=limit)
    emit([asdict(entry) for entry in entries], as_json=as_json)
    if len(entries) < total:
        note(f"The newest {len(entries):,} of {total:,} entries. Raise --limit for more.")
