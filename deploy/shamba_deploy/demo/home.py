"""The demo's folder, and the settings in it."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from shamba_featurestore import ShambaError
from shamba_featurestore.settings import FILE_NAME

_FIRST_LINE = "# Made by `shamba demo`, which empties this folder each time that it starts.\n"
# On a fast clock the usual two hours pass before a batch can cross the broker.
_GRACE = "grace_minutes = 720\n"


@contextmanager
def claimed(home: Path) -> Iterator[None]:
    """Hold an empty folder for the demo. Only what an earlier demo left is ever deleted."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings = home / FILE_NAME
    if any(home.iterdir()) and not (settings.is_file() and _FIRST_LINE in settings.read_text()):
        raise ShambaError(f"{home} is in use for something else. Name a new folder with --home.")
    folder = os.open(home, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ShambaError(
                f"A demo is running in {home}. Stop it, or name another folder with --home."
            ) from None
        settings.write_text(_FIRST_LINE + _GRACE)
        for entry in set(home.iterdir()) - {settings}:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        yield
    finally:
        os.close(folder)


def set_clock(home: Path, *, starts_at: datetime, started: datetime, speed: float) -> None:
    """Put the fast clock in the settings, so that every command on this home shares it."""
    clock = f"starts_at = {starts_at.isoformat()}\nstarted = {started.isoformat()}\n{speed = }\n"
    (home / FILE_NAME).write_text(f"{_FIRST_LINE}{_GRACE}\n[clock]\n{clock}")
