"""Put a backup into an empty home, wherever that home's settings keep its data."""

import tempfile
import zlib
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from pydantic import ValidationError

from shamba_featurestore import control, settings, stamp
from shamba_featurestore.backup.database import copy_database, has_rows, sqlite_file
from shamba_featurestore.backup.take import FILES, FORMAT, OWN_CODE, SUMMARY, Summary
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store
from shamba_featurestore.tables.table import FOLDER as TABLES

# While this file exists, what the home holds is an unfinished restore and may be replaced.
_UNFINISHED = "restore-unfinished"


def restore(path: Path, home: Path) -> Summary:
    """Check the whole backup, then write it. A home's own `shamba.toml` and code are kept."""
    summary = check(path)
    with ZipFile(path) as archive:
        own_settings = home / settings.FILE_NAME
        adopt = not own_settings.exists() and settings.FILE_NAME in archive.namelist()
        if adopt:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            own_settings.write_bytes(archive.read(settings.FILE_NAME))
        try:
            store = Store(home)
            _require_room(store, archive)
        except ShambaError:
            if adopt:
                own_settings.unlink()
            raise
        with store.lock("erase"):
            _write(archive, store)
    return summary


def check(path: Path) -> Summary:
    """Read every byte of a backup against its checksums."""
    try:
        with ZipFile(path) as archive:
            summary = Summary.model_validate_json(archive.read(SUMMARY))
            wrong = archive.testzip() or next(filter(_leaves_home, archive.namelist()), None)
    except FileNotFoundError:
        raise ShambaError(f"There is no file {path}. Name one from `shamba backup`.") from None
    except (BadZipFile, IsADirectoryError, KeyError, ValidationError, zlib.error) as error:
        raise ShambaError(
            f"{path} is not a whole backup. Name a file from `shamba backup`."
        ) from error
    if wrong:
        raise ShambaError(f"{path} is damaged at {wrong}. Use another copy or an earlier backup.")
    if summary.format > FORMAT:
        raise ShambaError(f"{path} was written by a later release. Upgrade Shamba.")
    return summary


def _leaves_home(member: str) -> bool:
    name = PurePosixPath(member.partition("/")[2])
    return name.is_absolute() or ".." in name.parts


def _require_room(store: Store, archive: ZipFile) -> None:
    stamp.Stamp.model_validate_json(archive.read(FILES + stamp.FILE_NAME)).check(store.settings)
    if not store.files.exists(_UNFINISHED) and (store.tables() or has_rows(store.control.engine)):
        raise ShambaError(
            f"The home {store.home} holds data already. Restore into a new one with --home; if "
            "its settings have [storage], name an empty bucket prefix and database there."
        )


def _write(archive: ZipFile, store: Store) -> None:
    store.files.write(_UNFINISHED, b"Run `shamba restore` again.\n")
    store.files.delete_folder(TABLES)
    # Logs come after their data files in the archive, so a table never appears incomplete.
    with tempfile.TemporaryDirectory(dir=store.home) as scratch:
        for member in archive.namelist():
            if member.startswith(FILES):
                # By way of the disk, as a snapshot's file may be larger than memory.
                unpacked = Path(archive.extract(member, scratch))
                with pa.memory_map(str(unpacked)) as mapped:
                    store.files.write(member.removeprefix(FILES), memoryview(mapped.read_buffer()))
                unpacked.unlink()
            elif member.startswith(OWN_CODE):
                path = store.home / member.removeprefix(OWN_CODE)
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(archive.read(member))
        with sqlite_file(Path(archive.extract(control.FILE_NAME, scratch))) as saved:
            copy_database(saved, store.control.engine)
    store.files.delete(_UNFINISHED)
