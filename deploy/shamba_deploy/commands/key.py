"""`shamba key`."""

from dataclasses import asdict
from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_scoring import keys
from shamba_scoring.roles import Role

app = new_app("Keys for the API and the console.")

Name = Annotated[str, typer.Argument(help="Who holds it. The audit log shows this name.")]


@app.command()
def create(
    name: Name,
    role: Annotated[Role, typer.Option(help="What it may do; see docs/api.md.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Make a key and print it, this once."""
    key = keys.create_key(Store(home), name, role)
    emit({"name": name, "role": role, "key": key}, key, as_json=as_json)
    if not as_json:
        note("Keep it now: only its hash is stored. Send it as `Authorization: Bearer KEY`.")


@app.command("list")
def list_(home: Home = None, as_json: Json = False) -> None:
    """Show every key's name, role and dates."""
    store = Store(home)
    store.require_home()
    emit([asdict(key) for key in keys.list_keys(store)], as_json=as_json)


@app.command()
def revoke(name: Name, home: Home = None, as_json: Json = False) -> None:
    """End a key and its console sessions. Once this returns, no server accepts them."""
    store = Store(home)
    store.require_home()
    keys.revoke_key(store, name)
    emit({"revoked": name}, f"Revoked the key of {name}.", as_json=as_json)
