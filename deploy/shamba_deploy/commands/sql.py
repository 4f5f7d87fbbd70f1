"""`shamba sql`."""

from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_featurestore.views import VIEWS

app = new_app()

_TABLE_ROWS = 1000
_VIEWS = "\b\nViews:\n" + "\n".join(f"  {name}: {view.meaning}" for name, view in VIEWS.items())


@app.command(epilog=_VIEWS)
def sql(
    query: Annotated[str, typer.Argument(help="A DuckDB query.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Query the home, whether the service is running or not."""
    rows = Store(home).arrow(query)
    shown = rows if as_json else rows.slice(0, _TABLE_ROWS)
    emit(shown.to_pylist(), as_json=as_json)
    if len(shown) < len(rows):
        note(f"The first {len(shown):,} of {len(rows):,} rows. --json prints them all.")
