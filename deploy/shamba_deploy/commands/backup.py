"""`shamba backup`."""

from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import Store
from shamba_featurestore.backup import back_up
from shamba_scoring import audit

app = new_app()


@app.command()
def backup(
    file: Annotated[
        Path | None,
        typer.Argument(help="A new file, or a folder. By default, a dated name in this folder."),
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Save the whole home in one file, whether the service is running or not."""
    store = Store(home)
    if file is None or file.is_dir():
        file = (file or Path()) / f"shamba-{store.now():%Y%m%dT%H%M%SZ}.zip"
    summary = back_up(store, file)
    audit.record(store, audit.command_line(), "export", "backup")
    size = file.stat().st_size
    text = (
        f"Saved {file}: {sum(summary.rows.values()):,} rows in {size / 1e6:,.1f} MB. "
        "It holds names and phone numbers: keep it as safe as the home."
    )
    emit({"file": file, "bytes": size, **summary.model_dump()}, text, as_json=as_json)
