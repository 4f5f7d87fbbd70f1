"""The files of a home, on a local disk or on S3-compatible storage."""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pyarrow import fs
from pydantic import Field

from shamba_featurestore.settings import Section

_CONNECT_TIMEOUT_S = 5
_SILENCE_TIMEOUT_S = 30
# By default the log's client retries for three minutes, unseen by readiness and holding its lock.
_BRIEF_RETRIES = {"max_retries": "3", "retry_timeout": "10s"}


class StorageSettings(Section):
    """The `[storage]` section. S3 credentials come from the usual AWS variables."""

    url: str | None = Field(None, pattern=r"^s3://[^/]+")
    endpoint: str | None = Field(None, pattern=r"^https?://")
    region: str = "us-east-1"
    control_url: str | None = None


class Storage:
    """Files named by relative paths. A write is all or nothing, and durable when it returns."""

    def __init__(self, folder: Path, settings: StorageSettings) -> None:
        self.is_local = settings.url is None
        self.delta_options: dict[str, str] = {}
        if settings.url is None:
            self.filesystem = fs.LocalFileSystem()
            self._root = str(folder.resolve())
            return
        self.filesystem = fs.S3FileSystem(
            endpoint_override=settings.endpoint,
            region=settings.region,
            connect_timeout=_CONNECT_TIMEOUT_S,
            request_timeout=_SILENCE_TIMEOUT_S,
            allow_delayed_open=True,  # A small file then takes one request, not three.
        )
        self._root = settings.url.removeprefix("s3://").rstrip("/")
        self.delta_options = {"aws_region": settings.region, **_BRIEF_RETRIES}
        if settings.endpoint:
            self.delta_options |= {"aws_endpoint_url": settings.endpoint, "allow_http": "true"}

    def path(self, name: str) -> str:
        """Give the path by which `filesystem` knows a file."""
        return f"{self._root}/{name}".rstrip("/")

    def uri(self, name: str) -> str:
        return Path(self.path(name)).as_uri() if self.is_local else f"s3://{self.path(name)}"

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound)

    def has_file(self, name: str) -> bool:
        """As `exists`, in one request: S3 needs more to rule out a folder."""
        try:
            self.open(name).close()
        except FileNotFoundError:
            return False
        return True

    def open(self, name: str) -> BinaryIO:
        file: BinaryIO = self.filesystem.open_input_file(self.path(name))
        return file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def write(self, name: str, data: bytes | memoryview) -> None:
        if self.is_local:
            _write_durably(Path(self.path(name)), data)
            return
        with self.filesystem.open_output_stream(self.path(name), compression=None) as file:
            file.write(data)

    def list(self, folder: str = "", *, recursive: bool = True) -> list[str]:
        """Name the files below a folder or, without `recursive`, its files and folders."""
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=recursive)
        return sorted(
            info.path.removeprefix(f"{self._root}/")
            for info in self.filesystem.get_file_info(selector)
            if info.is_file or not recursive
        )

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(folder))


def _write_durably(path: Path, data: bytes | memoryview) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
