"""`shamba restore`."""

from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import Store, backup

app = new_app()


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file from `shamba backup`.")],
    check: Annotated[bool, typer.Option("--check", help="Only test the file.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Put a backup into a new or empty home."""
    if check:
        summary = backup.check(file)
        text = f"{file} is whole. It was taken at {summary.taken_at:%Y-%m-%d %H:%M} UTC."
    else:
        home = Store(home).home
        summary = backup.restore(file, home)
        text = (
            f"Restored {home} as it was at {summary.taken_at:%Y-%m-%d %H:%M} UTC. "
            "Repeat any erasure or revocation made since."
        )
    emit(summary.model_dump(), text, as_json=as_json)
