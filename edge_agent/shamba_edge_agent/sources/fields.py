"""The names, times and numbers in lines of text. Each function raises ValueError with a reason."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from math import isfinite

from shamba_edge_agent.wire.reading import MAX_INTEGER, MAX_NAME_BYTES, MICROSECONDS, is_name

MAX_LINE_BYTES = 16_384

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "-"})
_STATES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}


def quoted(text: str) -> str:
    """Return the start of some input, safe to put in a message."""
    return repr(text[:60])


@lru_cache(maxsize=1024)
def name(text: str) -> str:
    """Return a device's or a channel's name."""
    if not is_name(text := text.strip()):
        raise ValueError(f"{quoted(text)} is not a name of 1 to {MAX_NAME_BYTES} printable bytes")
    return text


def time_us(text: str, zone: tzinfo | None = None) -> int:
    """Return the moment given by ISO 8601 or by Unix seconds, in microseconds."""
    try:
        t_us = _iso_time_us(text, zone) if "-" in text or "T" in text else _unix_time_us(text)
    except OverflowError:
        t_us = -1
    if not 0 <= t_us < MAX_INTEGER:
        raise ValueError(f"the time {quoted(text)} is not from 1970 to 2255. Is it in seconds?")
    return t_us


def value(text: str) -> float | None:
    """Return a number, or None for the usual ways of saying that there is none."""
    try:
        number = float(text)
    except ValueError:
        number = float("nan")
    if isfinite(number):
        return number
    word = text.strip().lower()
    if word in _MISSING:
        return None
    if word in _STATES:
        return _STATES[word]
    raise ValueError(f"{quoted(text)} is not a number")


def _iso_time_us(text: str, zone: tzinfo | None) -> int:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise _not_a_time(text) from None
    if moment.tzinfo is None:
        if zone is None:
            raise ValueError(f"the time {quoted(text)} has no offset. Add one, or set a timezone")
        moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(f"the time {quoted(text)} falls in a clock change. Write its offset")
    return (moment - _EPOCH) // _MICROSECOND


def _unix_time_us(text: str) -> int:
    try:
        return round(float(text) * MICROSECONDS)
    except ValueError:
        raise _not_a_time(text) from None


def _not_a_time(text: str) -> ValueError:
    return ValueError(f"{quoted(text)} is not a time like 2026-03-01T06:05:00Z or Unix seconds")
