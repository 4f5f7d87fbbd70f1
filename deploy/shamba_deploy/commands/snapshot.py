"""`shamba snapshot`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.file_options import file_options, with_options
from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_featurestore.files import FileOptions
from shamba_featurestore.files.rows import listed
from shamba_featurestore.snapshots import Manifest, compare
from shamba_scoring import audit

app = new_app("Save the fleet as it was known at a moment, and check or remake what was saved.")

Name = Annotated[str, typer.Argument(help="NAME, or NAME@HASH for an earlier one of that name.")]
NameOrFolder = Annotated[str, typer.Argument(help="A snapshot's name, or its folder.")]
Out = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A folder or s3://BUCKET/PREFIX. By default, the home."),
]
Endpoint = Annotated[
    str | None, typer.Option(metavar="URL", help="The S3-compatible server, if not the home's.")
]


@app.command()
@with_options("reading", file_options)
def create(
    name: Annotated[str, typer.Argument(help="What to call it.")],
    reading: FileOptions,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="As known before this. By default, now.")
    ] = None,
    requests: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows of customer and as_of, each as known then."),
    ] = None,
    at_labels: Annotated[
        bool, typer.Option("--at-labels", help="A row for each label, as known on its date.")
    ] = False,
    history_days: Annotated[
        int | None, typer.Option(metavar="N", help="Keep only the last N days before each moment.")
    ] = None,
    out: Out = None,
    endpoint: Endpoint = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Save days, tensors, labels and customer features, without names or phone numbers."""
    store = Store(home)
    manifest = store.snapshots.create(
        name,
        as_of,
        requests=requests,
        at_labels=at_labels,
        history_days=history_days,
        file_options=reading,
        out=out,
        endpoint=endpoint,
    ).manifest
    audit.record(store, audit.command_line(), "export", f"snapshot {name}")
    _report("Saved", manifest, out, as_json)
    if not manifest.rows["days"]:
        note("It has no days: none had closed and arrived by then. Check the dates and the ids.")


@app.command("list")
def list_snapshots(home: Home = None, as_json: Json = False) -> None:
    """List the saved snapshots, oldest first."""
    store = Store(home)
    rows = [_summary(manifest, place) for manifest, place in store.snapshots.places()]
    if not as_json:
        for row, manifest in zip(rows, store.snapshots.list(), strict=False):
            as_of = manifest.as_of.astimezone(store.calendar.zone)
            row |= {"hash": manifest.hash[:12], "as_of": f"{as_of:%Y-%m-%d %H:%M}"}
    emit(rows, as_json=as_json)


@app.command()
def verify(name: NameOrFolder, home: Home = None, as_json: Json = False) -> None:
    """Check every value against the manifest's hashes."""
    snapshot = Store(home).snapshots.open_any(name)
    snapshot.verify()
    _report("Verified", snapshot.manifest, None, as_json)


@app.command()
def rebuild(
    name: Name, out: Out = None, endpoint: Endpoint = None, home: Home = None, as_json: Json = False
) -> None:
    """Make a snapshot again from the tables, and check that it has the same hash."""
    store = Store(home)
    manifest = store.snapshots.rebuild(name, out=out, endpoint=endpoint).manifest
    audit.record(store, audit.command_line(), "export", f"snapshot {manifest.name}, rebuilt")
    _report("Rebuilt, with the same hash,", manifest, out, as_json)


@app.command()
def diff(old: NameOrFolder, new: NameOrFolder, home: Home = None, as_json: Json = False) -> None:
    """Count the rows that were added, removed and changed from one snapshot to another."""
    shelf = Store(home).snapshots
    parts = compare(shelf.open_any(old), shelf.open_any(new))
    lines = []
    for part, found in parts.items():
        lines.append(
            f"{part}: {found.added:,} added, {found.removed:,} removed, {found.changed:,} changed"
        )
        commonest = sorted(found.columns, key=lambda name: -found.columns[name])
        for what, names in (
            ("changed", commonest),
            ("added", found.columns_added),
            ("removed", found.columns_removed),
        ):
            if names:
                lines.append(f"  columns {what}: {listed(names, 6)}")
    value = {"same": not parts, "parts": {part: asdict(found) for part, found in parts.items()}}
    emit(value, "\n".join(lines) or "They are the same.", as_json=as_json)


@app.command()
def delete(name: Name, home: Home = None) -> None:
    """Delete the snapshots of a name, with their files."""
    Store(home).snapshots.delete(name)
    print(f"Deleted {name}.")


def _summary(manifest: Manifest, place: str | None) -> dict[str, object]:
    return {
        "name": manifest.name,
        "hash": manifest.hash,
        "as_of": manifest.as_of,
        "days": manifest.rows["days"],
        "labels": manifest.rows["labels"],
        "requests": manifest.rows.get("requests"),
        "simulated": manifest.simulated,
        "out": place,
    }


def _report(deed: str, manifest: Manifest, out: str | None, as_json: bool) -> None:
    counts = ", ".join(
        f"{manifest.rows[part]:,} {part}"
        for part in ("requests", "days", "labels")
        if part in manifest.rows
    )
    where = f" in {out}" if out else ""
    kind = " of simulated data" if manifest.simulated else ""
    text = f"{deed} {manifest.name}@{manifest.hash[:12]}{where}: {counts}{kind}."
    emit(_summary(manifest, out), text, as_json=as_json)
