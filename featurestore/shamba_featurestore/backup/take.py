"""Write a backup: a zip of the home's files, its settings and its control database."""

import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import BaseModel

from shamba_featurestore import control, settings
from shamba_featurestore.backup.database import copy_database, sqlite_file
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.features.user import FeatureSettings
from shamba_featurestore.store import Store
from shamba_featurestore.tables import Table
from shamba_featurestore.tables.table import FOLDER as TABLES

FORMAT = 1
SUMMARY = "backup.json"
FILES = "files/"
OWN_CODE = "code/"
"""The files of `[features]`, which are on the local disk wherever the tables are."""

# Tables and the database are copied in their own ways; locks are made again.
_NOT_PLAIN_FILES = (f"{TABLES}/", "locks/", control.FILE_NAME)


class Summary(BaseModel, frozen=True):
    """What a backup holds."""

    format: int = FORMAT
    taken_at: datetime
    rows: dict[str, int]


def back_up(store: Store, path: Path) -> Summary:
    """Save the home as it stands. Writers wait only while the tables' logs are read."""
    store.require_home()
    if path.resolve().is_relative_to(store.home.resolve()):
        raise ShambaError(
            f"{path} is inside the home, and would be lost with it. Put it elsewhere."
        )
    if path.exists():
        raise ShambaError(f"{path} exists already. Give the backup a new file name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder) / "backup.zip"
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            with store.lock("erase"), ZipFile(file, "w") as archive:
                summary = _fill(archive, store, Path(folder))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    return summary


def plain_files(store: Store) -> list[str]:
    """Name the files that belong to no table: models, snapshots, the stamp and the like."""
    return [
        name
        for name in store.files.list()
        if not name.startswith(_NOT_PLAIN_FILES)
        and not name.endswith(".partial")
        and name != settings.FILE_NAME
    ]


def _fill(archive: ZipFile, store: Store, scratch: Path) -> Summary:
    # The database goes first: what it points to, such as a model, was written before it.
    with sqlite_file(scratch / control.FILE_NAME) as copy:
        copy_database(store.control.engine, copy)
    archive.write(scratch / control.FILE_NAME, control.FILE_NAME, ZIP_DEFLATED)
    summary = _add_tables(archive, store)
    code = _own_code(store)
    for name in code:
        archive.write(store.home / name, OWN_CODE + name)
    for name in plain_files(store):
        with suppress(FileNotFoundError):  # Deleted since it was listed.
            if name not in code:
                _add(archive, store, name)
    if (store.home / settings.FILE_NAME).is_file():
        archive.write(store.home / settings.FILE_NAME, settings.FILE_NAME)
    archive.writestr(SUMMARY, summary.model_dump_json(indent=2))
    return summary


def _own_code(store: Store) -> list[str]:
    home = store.home.resolve()
    paths = {path.resolve() for path in store.settings.section("features", FeatureSettings).files}
    return sorted(str(p.relative_to(home)) for p in paths if p.is_file() and p.is_relative_to(home))


def _add_tables(archive: ZipFile, store: Store) -> Summary:
    """Copy every table as it stood at one instant, so that none refers to rows another lacks."""
    tables = store.tables()
    with ExitStack() as pins:
        for table in tables:
            pins.enter_context(table.pinned())
        with ExitStack() as pauses:
            for table in tables:
                pauses.enter_context(table.paused())
            taken_at = store.now()
            files = {table: table.files() for table in tables}
            logs = {name: store.files.read(name) for t in tables for name in _log_tail(store, t)}
        for table in tables:
            for file in files[table]:
                _add(archive, store, f"{table.folder}/{file.name}")
    for name, data in logs.items():
        archive.writestr(FILES + name, data)
    rows = {table.spec.name: sum(file.rows for file in files[table]) for table in tables}
    return Summary(taken_at=taken_at, rows=rows)


def _log_tail(store: Store, table: Table) -> list[str]:
    """Name the last checkpoint and the commits since, which are all that a reader needs."""
    names = store.files.list(f"{table.folder}/_delta_log")
    versions = {name: PurePosixPath(name).name.split(".")[0] for name in names}
    checkpoint = max((v for name, v in versions.items() if ".checkpoint." in name), default="")
    return [name for name, version in versions.items() if version >= checkpoint]


def _add(archive: ZipFile, store: Store, name: str) -> None:
    with store.files.open(name) as source, archive.open(FILES + name, "w", force_zip64=True) as to:
        shutil.copyfileobj(source, to, 1 << 20)
