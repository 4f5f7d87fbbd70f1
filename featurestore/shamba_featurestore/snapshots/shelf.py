"""A home's saved snapshots."""

import builtins
import shutil
import tempfile
from pathlib import Path
from typing import IO, get_args
from zipfile import ZipFile

import pyarrow as pa

from shamba_featurestore.erasure.tombstones import TOMBSTONES
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.features.user import load_features
from shamba_featurestore.files import FileOptions, Source
from shamba_featurestore.snapshots.folder import Place, file_name, read_part, write_parts
from shamba_featurestore.snapshots.making import Order
from shamba_featurestore.snapshots.manifest import FILE_NAME as MANIFEST
from shamba_featurestore.snapshots.manifest import Manifest, Part
from shamba_featurestore.snapshots.records import Record, records
from shamba_featurestore.snapshots.requests import Moment
from shamba_featurestore.snapshots.snapshot import Snapshot
from shamba_featurestore.storage import Storage, StorageSettings
from shamba_featurestore.store import Store

_FILES = (MANIFEST, *map(file_name, get_args(Part)))


class Snapshots:
    """A name may be used again. It then means the latest, and `NAME@HASH` an earlier one.

    The first few characters of a hash are enough.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def create(
        self,
        name: str,
        as_of: Moment | None = None,
        *,
        requests: Source | str | None = None,
        at_labels: bool = False,
        history_days: int | None = None,
        hindsight: bool = False,
        file_options: FileOptions | None = None,
        out: str | Path | None = None,
        endpoint: str | None = None,
    ) -> Snapshot:
        """As `take`, but streamed to the home, or to `out`: a folder or an `s3://` address."""
        order = Order.new(
            self._store,
            as_of,
            requests=requests,
            at_labels=at_labels,
            history_days=history_days,
            hindsight=hindsight,
            file_options=file_options,
        )
        return self._save(name, order, self._place(out, endpoint))

    def list(self) -> builtins.list[Manifest]:
        """Give the manifests, oldest first."""
        return [manifest for manifest, _ in self.places()]

    def places(self) -> builtins.list[tuple[Manifest, str | None]]:
        """As `list`, with the address of each that is kept outside the home."""
        self._store.require_home()
        found = [(r.manifest(), r.place()) for r in records(self._store) if r.is_whole]
        found.sort(key=lambda pair: pair[0].created_at)
        return [(manifest, place.address if place else None) for manifest, place in found]

    def open(self, name: str) -> Snapshot:
        record = self._find(name)[-1]
        return Snapshot.in_folder(record.parts(), record.manifest())

    def open_any(self, name_or_address: str) -> Snapshot:
        """As `open`, or else take the text for a snapshot's folder."""
        try:
            return self.open(name_or_address)
        except ShambaError:
            if "/" not in name_or_address and not Path(name_or_address).is_dir():
                raise
        usual = self._store.settings.section("storage", StorageSettings)
        return Snapshot.in_folder(Place.of(name_or_address, usual).open())

    def delete(self, name: str) -> None:
        """Delete every snapshot that a name matches, and its files wherever they are."""
        for record in self._find(name):
            if holds(record.parts(), record.manifest()):
                _clear(record.parts())
            record.delete()

    def rebuild(
        self, name: str, *, out: str | Path | None = None, endpoint: str | None = None
    ) -> Snapshot:
        """Make a snapshot again from the tables, and refuse unless it has the same hash."""
        record = self._find(name)[-1]
        old = record.manifest()
        requests = None
        if old.recipe.rows == "requests":
            requests = pa.concat_tables(read_part(record.folder, "requests"))
        had = {feature.name for feature in old.layout.features}
        users = [user for user in load_features(self._store.settings) if user.feature.name in had]
        order = Order(self._store, old.recipe, requests, users)
        rebuilt = self._save(name.partition("@")[0], order, self._place(out, endpoint), old)
        if out is None and record.place() is None:
            record.delete()
        return rebuilt

    def write_archive(self, name: str, file: IO[bytes]) -> None:
        """Write a saved snapshot as a zip, to a file that need not seek."""
        record = self._find(name)[-1]
        _zip(record.parts(), record.manifest(), file)

    def export(
        self, file: IO[bytes], as_of: Moment | None = None, *, requests: Source | None = None
    ) -> None:
        """As `write_archive`, for a snapshot that is made for the purpose and not saved."""
        order = Order.new(self._store, as_of, requests=requests)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Place(address=scratch).open()
            _zip(folder, order.write(folder, None), file)

    def _save(
        self, name: str, order: Order, place: Place | None, like: Manifest | None = None
    ) -> Snapshot:
        record = Record.new(self._store, name)
        folder = record.folder if place is None else place.open()
        if taken := [file for file in _FILES if folder.exists(file)]:
            raise ShambaError(f"{folder.path(taken[0])} exists already. Give --out a new folder.")
        with self._store.lock("erase"):
            erasures = self._store.table(TOMBSTONES).version()
        try:
            manifest = order.write(folder, name)
            if like:
                manifest = _as_rebuilt(manifest, like)
            with self._store.lock("erase"):
                if self._store.table(TOMBSTONES).version() != erasures:
                    raise ShambaError("Someone was erased while the snapshot was made. Try again.")
                if place:
                    manifest.write(folder)
                    record.point_to(place)
                    if order.requests is not None:
                        write_parts(record.folder, [("requests", order.requests)])
                manifest.write(record.folder)
        except BaseException:
            _clear(folder)
            record.delete()
            raise
        return Snapshot.in_folder(folder, manifest)

    def _place(self, out: str | Path | None, endpoint: str | None) -> Place | None:
        usual = self._store.settings.section("storage", StorageSettings)
        return None if out is None else Place.of(out, usual, endpoint)

    def _find(self, reference: str) -> builtins.list[Record]:
        self._store.require_home()
        name, _, start = reference.partition("@")
        found = [
            record
            for record in records(self._store)
            if record.name == name and record.is_whole and record.manifest().hash.startswith(start)
        ]
        if not found:
            raise ShambaError(f"There is no snapshot {reference!r}. See `shamba snapshot list`.")
        return found


def open_snapshot(address: str | Path, endpoint: str | None = None) -> Snapshot:
    """Open a snapshot's folder, or an unpacked download, without any home."""
    return Snapshot.in_folder(Place.of(address, StorageSettings(), endpoint).open())


def holds(folder: Storage, manifest: Manifest) -> bool:
    """Say whether a folder still holds this snapshot, and not another or nothing."""
    try:
        return Manifest.read(folder).hash == manifest.hash
    except ShambaError:
        return False


def _as_rebuilt(new: Manifest, old: Manifest) -> Manifest:
    if new.hash == old.hash:
        return new.model_copy(update={"erasures": old.erasures})
    changed = [name for name, value in new.layout if value != getattr(old.layout, name)]
    parts = [part for part, digest in old.digests.items() if new.digests.get(part) != digest]
    cause = (
        f"The {' and '.join(changed)} are no longer as its manifest has them: set them back."
        if changed
        else "An erasure or other settings can cause that: make a new snapshot as of its moment."
    )
    raise ShambaError(f"Snapshot {old.name} would now have other {', '.join(parts)}. {cause}")


def _clear(folder: Storage) -> None:
    for name in _FILES:
        folder.delete(name)


def _zip(folder: Storage, manifest: Manifest, file: IO[bytes]) -> None:
    names = [file_name(part) for part in manifest.rows]
    if missing := [name for name in names if not folder.exists(name)]:
        raise ShambaError(
            f"{folder.path(missing[0])} is missing. Make it again with `shamba snapshot rebuild`."
        )
    with ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
        for name in names:
            with folder.open(name) as source, archive.open(name, "w", force_zip64=True) as member:
                shutil.copyfileobj(source, member, 1 << 20)
