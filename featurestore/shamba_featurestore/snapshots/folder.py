"""A snapshot's parts as Parquet files in a folder, on disk or on S3-compatible storage."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.snapshots.hashing import Hasher
from shamba_featurestore.snapshots.manifest import Part
from shamba_featurestore.storage import Storage, StorageSettings

Batches = Iterable[tuple[Part, pa.Table]]

_ROWS_PER_GROUP = 8_192


class Place(BaseModel, frozen=True):
    """Where a folder is: an absolute path, or an `s3://` address and its server."""

    address: str
    endpoint: str | None = None
    region: str = "us-east-1"

    @classmethod
    def of(cls, address: str | Path, usual: StorageSettings, endpoint: str | None = None) -> Place:
        if "://" not in str(address):
            return cls(address=str(Path(address).expanduser().resolve()))
        url = str(address).rstrip("/")
        return cls(address=url, endpoint=endpoint or usual.endpoint, region=usual.region)

    def open(self) -> Storage:
        if "://" not in self.address:
            return Storage(Path(self.address), StorageSettings())
        try:
            settings = StorageSettings(url=self.address, endpoint=self.endpoint, region=self.region)
        except ValidationError:
            raise ShambaError(
                f"{self.address} cannot hold a snapshot. Give a folder or s3://BUCKET/PREFIX, "
                "and start an endpoint with http:// or https://."
            ) from None
        return Storage(Path(), settings)


def file_name(part: Part) -> str:
    return f"{part}.parquet"


def write_parts(folder: Storage, batches: Batches, suffix: str = "") -> Hasher:
    """Write batches as they come. Parts with the same batch sizes get the same row groups."""
    if folder.is_local:
        Path(folder.path("")).mkdir(parents=True, exist_ok=True)
    hasher = Hasher()
    writers: dict[Part, pq.ParquetWriter] = {}
    with ExitStack() as open_files:
        for part, batch in batches:
            if part not in writers:
                writer = pq.ParquetWriter(
                    folder.path(file_name(part) + suffix),
                    batch.schema,
                    folder.filesystem,
                    compression="zstd",
                    use_dictionary=[f.name for f in batch.schema if pa.types.is_string(f.type)],
                )
                writers[part] = open_files.enter_context(writer)
            hasher.add(part, batch)
            if len(batch):
                writers[part].write_table(batch, row_group_size=_ROWS_PER_GROUP)
    return hasher


def read_part(folder: Storage, part: Part) -> Iterator[pa.Table]:
    """Read a row group at a time. A part with no rows gives one empty table."""
    try:
        with folder.open(file_name(part)) as source:
            file = pq.ParquetFile(source)
            for group in range(file.num_row_groups):
                yield file.read_row_group(group)
            if file.num_row_groups == 0:
                yield file.schema_arrow.empty_table()
    except (OSError, pa.ArrowException) as error:
        fact = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read"
        raise ShambaError(
            f"{folder.path(file_name(part))} {fact}. Make it again with `shamba snapshot rebuild`."
        ) from error
