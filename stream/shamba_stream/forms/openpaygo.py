"""The readings in an OpenPAYGO Metrics request, simple or condensed."""

from collections.abc import Iterator
from datetime import datetime

import msgspec

from shamba_stream.forms import units
from shamba_stream.forms.samples import PayloadError, Sample, Value, check_width, flatten, parse
from shamba_stream.openpaygo.request import DataFormat, Order, Request, read_requests

# Variables that the specification gives to the protocol itself. They measure nothing.
HOUSEKEEPING = frozenset(
    {"token_count", "tc", "request_count", "rc", "firmware_version"}
    | {"active_until_timestamp_requested", "autsr", "active_seconds_left_requested", "aslr"}
)


def samples(payload: bytes, known_at: datetime) -> list[Sample]:
    """Read a request and its accessories. Each must carry its data format, if it needs one."""
    return [sample for request in read_requests(payload) for sample in _read(request, known_at)]


def _read(request: Request, known_at: datetime) -> Iterator[Sample]:
    if request.data_format_id is not None:
        raise PayloadError("a data format id can be looked up over HTTP only: send data_format")
    form = request.data_format or DataFormat()
    sent_at = request.timestamp or request.data_collection_timestamp or known_at.timestamp()

    if request.data:
        fields = _named(request.data, _names(form.data_order))
        t = _own_time(fields, sent_at)
        if values := _values(fields, form):
            yield Sample(request.serial_number, sent_at if t is None else t, values)

    names, previous = _names(form.historical_data_order), None
    for row in request.history():
        fields = _named(row, names)
        t = _own_time(fields, sent_at if previous is None else previous)
        if t is None:
            if form.historical_data_interval is None:
                raise PayloadError(
                    "a row of historical data needs a timestamp or a relative_time, "
                    "unless its data format has a historical_data_interval"
                )
            t = sent_at if previous is None else previous + form.historical_data_interval
        previous = t
        if values := _values(fields, form):
            yield Sample(request.serial_number, t, values)


def _names(order: Order) -> list[str]:
    return order if isinstance(order, list) else [order[place] for place in sorted(order)]


def _named(row: msgspec.Raw, names: list[str]) -> dict[str, object]:
    """Name a row's values. One past the end of the order keeps its index, and is set aside."""
    values = parse(row, object, "a row of data")
    if isinstance(values, list | dict):
        check_width(len(values))
    if isinstance(values, list):
        if values and not names:
            raise PayloadError("values in a list need a data format that gives their order")
        values = {str(index): value for index, value in enumerate(values)}
    if not isinstance(values, dict | None):
        raise PayloadError("a row of data must be an object or a list")
    return {_name(key, names): value for key, value in (values or {}).items() if value is not None}


def _name(key: str, names: list[str]) -> str:
    is_index = key.isascii() and key.isdigit() and len(key) < 8 and int(key) < len(names)
    return names[int(key)] if is_index else key


def _own_time(fields: dict[str, object], reference: float) -> float | None:
    """Take the row's time out of its fields, if it gives one."""
    timestamp, relative = fields.pop("timestamp", None), fields.pop("relative_time", None)
    if timestamp is not None:
        return _seconds(timestamp)
    return None if relative is None else reference + _seconds(relative)


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 2**53:
        raise PayloadError("a timestamp or relative_time must be a number of seconds")
    return value


def _values(fields: dict[str, object], form: DataFormat) -> dict[str, Value]:
    values = flatten({name: value for name, value in fields.items() if name not in HOUSEKEEPING})
    for name in values.keys() & form.variables.keys():
        (value, unit), variable = values[name], form.variables[name]
        if isinstance(value, int | float) and abs(value) < 1e300:
            # A variable's unit is free text for display, so only a known one is acted on.
            unit = variable.unit if units.is_known(variable.unit) else unit
            values[name] = Value(value * variable.scale_factor, unit)
    return values
