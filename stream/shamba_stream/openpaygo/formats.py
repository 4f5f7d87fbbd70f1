"""Data formats that condensed requests refer to by id."""

import hashlib

import msgspec
import sqlalchemy as sa

from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.settings import FIRST_REGISTERED_FORMAT, GatewaySettings
from shamba_stream.forms.samples import PayloadError, parse
from shamba_stream.openpaygo.request import DataFormat

MAX_FORMAT_BYTES = 65_536

_METADATA = sa.MetaData()
_FORMATS = sa.Table(
    "openpaygo_formats",
    _METADATA,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.String, nullable=False, unique=True),
    sa.Column("format", sa.LargeBinary, nullable=False),
)


class DataFormats:
    """Those that `shamba.toml` fixes, and those registered over HTTP. None ever changes."""

    def __init__(self, store: Store, settings: GatewaySettings) -> None:
        store.control.ensure(_METADATA)
        self._store = store
        self._known: dict[int, DataFormat] = {}
        for number, path in settings.openpaygo_formats.items():
            try:
                self._known[number] = _read(path.read_text("utf-8-sig").encode())
            except (OSError, ValueError) as error:
                raise ShambaError(
                    f"{path}: {error}. Correct it, or [gateways.openpaygo_formats] in shamba.toml."
                ) from error

    def register(self, payload: bytes) -> int:
        """Keep a format and return its id, which is the same each time for the same format."""
        text = msgspec.json.encode(_read(payload), order="deterministic")
        digest = hashlib.sha256(text).hexdigest()
        with self._store.lock("openpaygo-formats"), self._store.control.engine.begin() as database:
            number = database.scalar(sa.select(_FORMATS.c.id).where(_FORMATS.c.digest == digest))
            if number is None:
                last = database.scalar(sa.select(sa.func.max(_FORMATS.c.id)))
                number = last + 1 if last else FIRST_REGISTERED_FORMAT
                database.execute(_FORMATS.insert().values(id=number, digest=digest, format=text))
        return int(number)

    def get(self, number: int) -> DataFormat:
        """Return a format, or raise PayloadError."""
        if number not in self._known:
            with self._store.control.engine.connect() as database:
                text = database.scalar(sa.select(_FORMATS.c.format).where(_FORMATS.c.id == number))
            if text is None:
                raise PayloadError(
                    f"data format {number} is unknown: register it, "
                    "or list it under [gateways.openpaygo_formats] in shamba.toml"
                )
            self._known[number] = _read(text)
        return self._known[number]


def _read(payload: bytes) -> DataFormat:
    if len(payload) > MAX_FORMAT_BYTES:
        raise PayloadError(f"a data format may take at most {MAX_FORMAT_BYTES:,} bytes")
    return parse(payload, DataFormat, "an OpenPAYGO data format")
