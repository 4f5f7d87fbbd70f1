"""A home's record of each saved snapshot: a folder with its manifest and its requests.

The other parts lie in the same folder, or in the place that its `place.json` names.
"""

import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.snapshots.folder import Place
from shamba_featurestore.snapshots.manifest import FILE_NAME as MANIFEST
from shamba_featurestore.snapshots.manifest import Manifest
from shamba_featurestore.storage import Storage, StorageSettings
from shamba_featurestore.store import Store

FOLDER = "snapshots"

_PLACE = "place.json"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:+-]{0,99}")


@dataclass(frozen=True)
class Record:
    store: Store
    path: str

    @classmethod
    def new(cls, store: Store, name: str) -> Self:
        if not _NAME.fullmatch(name):
            raise ShambaError(
                f"{name!r} cannot name a snapshot. Use up to 100 letters, digits, dots, dashes "
                "and underscores, starting with a letter or digit."
            )
        # Records of a name sort in the order that they were made, whatever the clocks say.
        earlier = store.files.list(f"{FOLDER}/{name}", recursive=False)
        number = 1 + max((int(Path(path).name.partition("-")[0]) for path in earlier), default=0)
        return cls(store, f"{FOLDER}/{name}/{number:06}-{uuid.uuid4().hex[:8]}")

    @property
    def name(self) -> str:
        return self.path.split("/")[1]

    @property
    def folder(self) -> Storage:
        return folder_in_home(self.store, self.path)

    @property
    def is_whole(self) -> bool:
        return self.store.files.exists(f"{self.path}/{MANIFEST}")

    def manifest(self) -> Manifest:
        return Manifest.read(self.folder)

    def place(self) -> Place | None:
        """Say where the parts are, if not in the home's own folder for them."""
        if not self.folder.exists(_PLACE):
            return None
        return Place.model_validate_json(self.folder.read(_PLACE))

    def point_to(self, place: Place) -> None:
        self.folder.write(_PLACE, place.model_dump_json().encode())

    def parts(self) -> Storage:
        place = self.place()
        return self.folder if place is None else place.open()

    def delete(self) -> None:
        self.store.files.delete(f"{self.path}/{MANIFEST}")
        self.store.files.delete_folder(self.path)


def records(store: Store) -> list[Record]:
    """List the records by name and then by age, unfinished ones too."""
    names = store.files.list(FOLDER, recursive=False)
    paths = [path for name in names for path in store.files.list(name, recursive=False)]
    return [Record(store, path) for path in paths]


def folder_in_home(store: Store, path: str) -> Storage:
    settings = store.settings.section("storage", StorageSettings)
    return Place.of(
        store.files.path(path) if store.files.is_local else store.files.uri(path), settings
    ).open()
