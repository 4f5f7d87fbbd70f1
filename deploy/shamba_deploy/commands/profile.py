"""`shamba profile`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.profile import profile_device, profile_fleet, profile_snapshot

app = new_app()


@app.command()
def profile(
    snapshot: Annotated[
        str | None, typer.Argument(help="A snapshot's name or folder. By default, the fleet now.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="ID", help="One device instead.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("profile.html"),
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write a page of distributions, coverage, sample days and failed sensor checks."""
    store = Store(home)
    if snapshot and device:
        raise ShambaError("A profile is of a snapshot or of a device. Name one of the two.")
    if snapshot:
        found = profile_snapshot(store.snapshots.open_any(snapshot))
    else:
        found = profile_fleet(store) if device is None else profile_device(store, device)
    found.report.write(out)
    value = {"out": out, "failures": [asdict(failure) for failure in found.failures]}
    emit(value, f"Wrote {out}. Failed checks: {len(found.failures):,}.", as_json=as_json)
