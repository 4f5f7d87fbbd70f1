"""Finding one's place again in a file that grows, and is rotated or replaced."""

import glob
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

_FINGERPRINT_BYTES = 1024
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


class Place(NamedTuple):
    """An offset in a file, which is known by the bytes before the offset and not by its name."""

    offset: int = 0
    fingerprint: int = 0
    inode: int = 0


def place_in(file: BinaryIO, offset: int) -> Place:
    """Return the place at an offset in an open file."""
    start = max(0, offset - _FINGERPRINT_BYTES)
    before = os.pread(file.fileno(), offset - start, start)
    return Place(offset, zlib.crc32(before), os.fstat(file.fileno()).st_ino)


def files_from(place: Place, path: Path) -> list[tuple[Path, int]]:
    """Return the files still to read, in order, each with the offset to start from.

    That is just `path`, unless it was rotated: then the rest of the old file comes first.
    """
    if place.offset == 0:
        return [(path, 0)]
    if _find(place, [path], same_inode=True):
        return [(path, place.offset)]
    siblings = _by_age(path.parent, f"{glob.escape(path.stem)}*")
    old = _find(place, siblings, same_inode=True) or _find(place, [path, *siblings])
    if old == path:
        return [(path, place.offset)]
    if old is None:
        return [(path, 0)]
    later = siblings[siblings.index(old) + 1 :]
    missed = [file for file in later if file != path and file.name.startswith(path.name)]
    return [(old, place.offset), *((file, 0) for file in [*missed, path])]


def _find(place: Place, paths: list[Path], *, same_inode: bool = False) -> Path | None:
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            found = place_in(file, place.offset)
            if found == place or (not same_inode and found.fingerprint == place.fingerprint):
                return path
    return None


def _by_age(folder: Path, pattern: str) -> list[Path]:
    ages = {}
    for path in folder.glob(pattern):
        with suppress(OSError):
            if path.suffix not in _COMPRESSED:
                ages[path] = path.stat().st_mtime_ns
    return sorted(ages, key=ages.__getitem__)
