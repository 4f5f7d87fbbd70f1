"""Files that hold passwords."""

import os
from pathlib import Path

from shamba_featurestore.errors import ShambaError


def write_secret(path: Path, text: str) -> None:
    """Write a file that only its owner can read.

    One that exists is written in place, so a file that was handed to another user stays theirs.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ShambaError(
            f"Cannot write {path}: {error.strerror}. Choose another folder with --out."
        ) from error
