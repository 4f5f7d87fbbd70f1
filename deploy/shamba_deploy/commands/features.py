"""`shamba features`."""

from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.features import backfill as stored
from shamba_featurestore.features.catalogue import full_catalogue

app = new_app("List the features, and compute your own for past days.")


@app.command("list")
def list_features(
    group: Annotated[
        str | None, typer.Argument(help="day, user, rolling or payment. By default, all.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List each feature with its unit and meaning."""
    groups = full_catalogue(Store(home).settings)
    if group is not None and group not in groups:
        raise ShambaError(f"There is no group {group!r}. Choose from {', '.join(groups)}.")
    rows = [
        {"name": f.name, "group": name, "unit": f.unit, "model_input": f.model_input}
        | {"meaning": f.meaning}
        for name, features in groups.items()
        for f in features
        if group in (None, name)
    ]
    emit(rows, as_json=as_json)


@app.command()
def backfill(home: Home = None, as_json: Json = False) -> None:
    """Compute your own features for the days that lack them, into the view user_features."""
    store = Store(home)
    counts = stored.backfill(store)
    if not counts:
        raise ShambaError(
            f"{store.home / 'shamba.toml'} lists no features of your own. Add a [features] "
            'section with files = ["my_features.py"]; see docs/snapshots.md.'
        )
    lines = [f"{name}: {count:,} days computed" for name, count in counts.items()]
    emit(counts, "\n".join(lines), as_json=as_json)
