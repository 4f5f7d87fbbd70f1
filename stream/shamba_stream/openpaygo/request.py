"""The specification's Device Request Object and Data Format Object."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Raw

from shamba_stream.forms.samples import MAX_DEPTH, PayloadError, parse, parse_list
from shamba_stream.messages import MAX_READINGS

MAX_ACCESSORIES = 100

# Simple and condensed names may be mixed in one request.
_LONG_NAMES = {
    "sn": "serial_number",
    "ts": "timestamp",
    "rc": "request_count",
    "dct": "data_collection_timestamp",
    "a": "auth",
    "d": "data",
    "hd": "historical_data",
    "df": "data_format_id",
    "dfo": "data_format",
    "acc": "accessories",
}

Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
Name = Annotated[str, msgspec.Meta(max_length=128)]
Order = list[Name] | dict[int, Name]


class Variable(msgspec.Struct, omit_defaults=True):
    """The parts of a variable's description that change its value."""

    unit: str = ""
    scale_factor: float = 1


class DataFormat(msgspec.Struct, omit_defaults=True):
    """The order of a condensed request's values, their spacing in time, and their scale."""

    data_order: Order = []
    historical_data_order: Order = []
    historical_data_interval: float | None = None
    variables: dict[str, Variable] = {}


class Request(msgspec.Struct, omit_defaults=True):
    """One device's request. Its data stays as the text that came, which is what gets signed."""

    serial_number: Name
    timestamp: Whole | float | None = None
    request_count: Whole | None = None
    data_collection_timestamp: float | None = None
    auth: str | None = None
    data: Raw = Raw()
    historical_data: Raw = Raw()
    data_format_id: Whole | None = None
    data_format: DataFormat | None = None
    accessories: list[Raw] = []

    def history(self) -> list[Raw]:
        """Return the rows of the historical data."""
        if not self.historical_data or bytes(self.historical_data) in (b"null", b"{}"):
            return []
        return parse_list(self.historical_data, MAX_READINGS, "a list of historical data")

    def encode(self) -> bytes:
        """Return the request as JSON."""
        return msgspec.json.encode(self)


def read_requests(payload: bytes) -> list[Request]:
    """Return a payload's request, then those of its accessories, each standing alone."""
    requests: list[Request] = []
    rows = 0
    for request in _with_accessories(payload, depth=0):
        requests.append(request)
        if len(requests) > 1 + MAX_ACCESSORIES:
            raise PayloadError(f"a request may carry at most {MAX_ACCESSORIES} accessories")
        if (rows := rows + len(request.history())) > MAX_READINGS:
            raise PayloadError(f"a request may carry at most {MAX_READINGS:,} rows in all")
    return requests


def _with_accessories(payload: bytes | Raw, depth: int) -> Iterator[Request]:
    if depth > MAX_DEPTH:
        raise PayloadError(f"accessories are nested more than {MAX_DEPTH} deep")
    fields = parse(payload, dict[str, Raw], "an OpenPAYGO request")
    spelt_out = {_LONG_NAMES.get(name, name): value for name, value in fields.items()}
    request = parse(msgspec.json.encode(spelt_out), Request, "an OpenPAYGO request")
    if not (request.data or request.historical_data):
        raise PayloadError("an OpenPAYGO request needs data or historical_data")
    if request.data_format is not None and request.data_format_id is not None:
        raise PayloadError("an OpenPAYGO request may have data_format or data_format_id, not both")
    yield msgspec.structs.replace(request, accessories=[])
    for accessory in request.accessories:
        yield from _with_accessories(accessory, depth + 1)
