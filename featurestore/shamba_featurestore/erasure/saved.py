"""Take a person out of saved snapshots, which stay whole and verifiable without them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from shamba_featurestore.backup.take import plain_files
from shamba_featurestore.book.facts import with_values
from shamba_featurestore.erasure.person import Person
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.ordering import integers
from shamba_featurestore.snapshots.folder import file_name, read_part, write_parts
from shamba_featurestore.snapshots.manifest import FILE_NAME as MANIFEST
from shamba_featurestore.snapshots.manifest import Manifest, Part
from shamba_featurestore.snapshots.records import FOLDER, Record, folder_in_home, records
from shamba_featurestore.snapshots.shelf import holds
from shamba_featurestore.storage import Storage
from shamba_featurestore.store import Store

_NEW = ".partial"


@dataclass
class Scrubbed:
    """Rows removed, by snapshot; and the addresses of snapshots that could not be cleaned."""

    rows: dict[str, int] = field(default_factory=dict)
    unreached: list[str] = field(default_factory=list)


def scrub_snapshots(store: Store, person: Person, receipt: str) -> Scrubbed:
    """Clean the recorded snapshots wherever they are, and any copy that lies in the home."""
    done = Scrubbed()
    for record in records(store):
        if record.is_whole:
            _scrub_record(record, person, receipt, done)
        else:
            record.delete()
    for path in map(PurePosixPath, plain_files(store)):
        if path.name == MANIFEST and not path.is_relative_to(FOLDER):
            folder = folder_in_home(store, str(path.parent))
            if b'"shamba-snapshot"' in folder.read(MANIFEST):
                _scrub(folder, Manifest.read(folder), person, receipt, done)
    return done


def _scrub_record(record: Record, person: Person, receipt: str, done: Scrubbed) -> None:
    manifest, place = record.manifest(), record.place()
    if place is None:
        _scrub(record.folder, manifest, person, receipt, done)
        return
    if manifest.recipe.rows == "requests":
        requests = pa.concat_tables(read_part(record.folder, "requests"))
        write_parts(record.folder, [("requests", requests.filter(~person.rows(requests)))], _NEW)
        _put_in_place(record.folder, "requests")
    try:
        folder = place.open()
        if holds(folder, manifest):
            _scrub(folder, manifest, person, receipt, done).write(record.folder)
        else:
            done.unreached.append(place.address)
    except OSError:
        done.unreached.append(place.address)


def _scrub(
    folder: Storage, manifest: Manifest, person: Person, receipt: str, done: Scrubbed
) -> Manifest:
    label = f"snapshot {manifest.name}"
    try:
        hasher = write_parts(folder, _without(folder, manifest, person), _NEW)
        removed = sum(manifest.rows.values()) - hasher.rows.total()
        if removed or hasher.hash() != manifest.hash:
            for part in manifest.rows:
                _put_in_place(folder, part)
            changes = {
                "hash": hasher.hash(),
                "digests": hasher.digests(),
                "rows": dict(hasher.rows),
            }
            manifest = manifest.model_copy(
                update=changes | {"erasures": [*manifest.erasures, receipt]}
            )
            manifest.write(folder)
            done.rows[label] = done.rows.get(label, 0) + removed
    except ShambaError:
        # What cannot be read cannot be sifted. The manifest stays, so that it can be rebuilt.
        for part in manifest.rows:
            folder.delete(file_name(part))
        done.rows[f"{label} (damaged, so deleted)"] = sum(manifest.rows.values())
    finally:
        for part in manifest.rows:
            folder.delete(file_name(part) + _NEW)
    return manifest


def _without(
    folder: Storage, manifest: Manifest, person: Person
) -> Iterator[tuple[Part, pa.Table]]:
    gone = np.empty(0, np.int64)
    if "requests" in manifest.rows:
        gone = np.flatnonzero(person.rows(pa.concat_tables(read_part(folder, "requests"))))
    for part in manifest.rows:
        for batch in read_part(folder, part):
            # Survey fields may have any name, so only the days are searched by device.
            keys = ["customer", "device", "day"] if part in ("days", "tensors") else ["customer"]
            kept = batch.filter(~person.rows(batch.select(keys)))
            if len(gone) and part != "labels":
                number = integers(kept["request"])
                kept = with_values(kept, request=number - np.searchsorted(gone, number))
            yield part, kept


def _put_in_place(folder: Storage, part: Part) -> None:
    folder.filesystem.move(folder.path(file_name(part) + _NEW), folder.path(file_name(part)))
