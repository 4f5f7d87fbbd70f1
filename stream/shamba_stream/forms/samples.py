"""What the forms of other makers' devices boil down to: a device, a time and named values."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import msgspec

MAX_DEPTH = 8
MAX_FIELDS = 1000

_NUMBER_WITH_UNIT = re.compile(
    r"""\s* ([-+]? (?:[0-9]+\.?[0-9]* | \.[0-9]+) (?:[eE][-+]?[0-9]+)?)
        # A unit has no digit but a power, so "0x1F", "1.14.2" and "06:05" stay text.
        \s* ([%°℃µμA-Za-z] (?:[A-Za-z/²³] | (?<=m)[23])* | /(?:100)?)? \s*""",
    re.VERBOSE,
)
_LONGEST_NUMBER = 64
_LONGEST_PREFIX = 64


class PayloadError(ValueError):
    """A whole message cannot be read. The text says why."""


class Value(NamedTuple):
    """A value as a device sent it, which may be no number at all, and its unit if it named one."""

    value: object
    unit: str = ""


class Sample(NamedTuple):
    """One reading. `t` is Unix seconds or ISO 8601. With a `problem`, all of it is set aside."""

    device: str
    t: float | str
    fields: Mapping[str, Value]
    problem: str | None = None


def parse[T](payload: bytes | msgspec.Raw, shape: type[T], what: str) -> T:
    """Read JSON of a given shape, or raise PayloadError naming `what` it should have been."""
    try:
        return msgspec.json.decode(payload, type=shape)
    except (ValueError, RecursionError) as error:
        raise PayloadError(f"not {what}: {str(error)[:200]}") from error


def parse_list(payload: bytes | msgspec.Raw, most: int, what: str) -> list[msgspec.Raw]:
    """Split a JSON list into its items, unread, and refuse one that has too many."""
    items = parse(payload, list[msgspec.Raw], what)
    if len(items) > most:
        raise PayloadError(f"{what} has {len(items):,} items, over the limit of {most:,}")
    return items


def flatten(fields: Mapping[str, object]) -> dict[str, Value]:
    """Name nested values by their path, as `soil.moisture` or `probes.0`, and read their text."""
    found = list(islice(_paths(fields.items(), "", 0), MAX_FIELDS + 1))
    check_width(len(found))
    return {name: read_value(value) for name, value in found if not isinstance(value, dict | list)}


def check_width(fields: int) -> None:
    """Refuse a reading with too many fields."""
    if fields > MAX_FIELDS:
        raise PayloadError(f"a reading may have at most {MAX_FIELDS:,} fields")


def _paths(
    items: Iterable[tuple[object, object]], prefix: str, depth: int
) -> Iterator[tuple[str, object]]:
    if depth > MAX_DEPTH:
        raise PayloadError(f"values are nested more than {MAX_DEPTH} deep")
    for name, value in items:
        yield f"{prefix}{name}", value
        if isinstance(value, dict | list):
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            yield from _paths(inner, f"{prefix}{name!s:.{_LONGEST_PREFIX}}.", depth + 1)


def read_value(value: object) -> Value:
    """Read text such as "47.94" or "30.11 °C" as a number. Anything else stays as it came."""
    if not isinstance(value, str) or len(value) > _LONGEST_NUMBER:
        return Value(value)
    number = _NUMBER_WITH_UNIT.fullmatch(value)
    return Value(float(number[1]), number[2] or "") if number else Value(value)
