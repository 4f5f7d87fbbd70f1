"""Dates and times in the spellings that loggers, banks and spreadsheets use."""

import calendar
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.cells import Parsed, as_value_text, is_text
from shamba_featurestore.files.rows import Mask, as_mask

WALL_TIME = pa.timestamp("us")

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wat": 1, "cat": 2, "sast": 2, "eat": 3}

_OFFSET = r"(?P<sign>[-+])(?P<oh>[01]?\d):?(?P<om>[0-5]\d)?"
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{4}|\d{1,2})"
    r"(?:[t_, ]+(?P<h>\d{1,2})[:.](?P<m>\d\d)(?:[:.](?P<s>\d\d)(?:[.,](?P<f>\d+))?)?"
    rf" ?(?P<half>am|pm)? ?(?P<zone>{'|'.join(ZONE_HOURS)})? ?(?:{_OFFSET})?)?$"
)
_RESPELLINGS = {
    r"^((?:19|20)\d\d)(\d\d)(\d\d)$": r"\1-\2-\3",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)[t ]?(\d\d):?(\d\d)$": r"\1-\2-\3 \4:\5",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)[t ]?(\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
}
_UNIX = r"^(\d{9,10}(\.\d+)?|1\d{12})$"
_SERIAL = r"^\d{5}([.,]\d+)?$"
_FIRST, _LAST = np.datetime64("1900-01-01", "us"), np.datetime64("2200-01-01", "us")

Integers = NDArray[np.int64]


def zone_named(name: str) -> str:
    """Give Arrow's name for an IANA zone, or for an offset such as -07:00 or UTC+3."""
    if match := re.fullmatch(rf"(?:utc|gmt)? ?(?:{_OFFSET})?", name.strip().lower()):
        return f"{match['sign'] or '+'}{int(match['oh'] or 0):02}:{match['om'] or '00'}"
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError) as error:
        raise ShambaError(
            f'"{name}" is not a time zone. Give one such as Africa/Nairobi, UTC or -07:00.'
        ) from error


def zone_in_header(header: str) -> str | None:
    """Find the zone that a header such as "Time (UTC)" or "Date, GMT-07:00" states."""
    match = re.search(rf"(?<![a-z])(?:utc|gmt)(?![a-z]) ?(?:{_OFFSET})?", header.lower())
    return zone_named(match[0]) if match else None


@dataclass(frozen=True)
class _Parts:
    """The pieces of spelled-out times. `a`, `b` and `c` are the date's, in the file's order."""

    pieces: pa.StructArray

    @classmethod
    def of(cls, text: pa.Array) -> _Parts:
        text = pc.ascii_lower(text)
        for pattern, replacement in _RESPELLINGS.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        return cls(pc.extract_regex(text, _SPELLED))

    def text(self, name: str) -> pa.Array:
        return pc.struct_field(self.pieces, name).fill_null("")

    def has(self, name: str, pattern: str = ".") -> Mask:
        return as_mask(pc.match_substring_regex(self.text(name), pattern))

    def number(self, name: str) -> Integers:
        """A piece as a number, a month's name as its number, and anything else as 0."""
        text = self.text(name)
        digits = pc.if_else(pc.ascii_is_decimal(text), text, None).cast(pa.int64())
        month = pc.index_in(pc.utf8_slice_codeunits(text, 0, 3), pa.array(MONTHS))
        return np.asarray(pc.coalesce(digits, pc.add(month, 1).cast(pa.int64())).fill_null(0))

    @property
    def order_unstated(self) -> Mask:
        return self.has("a", r"^\d\d?$") & self.has("b", r"^\d")


def find_dayfirst(columns: Iterable[list[pa.Array]]) -> bool | None:
    """Read blocks of date columns until one has a day past the 12th, which shows the order."""
    for block in columns:
        day_first = month_first = 0
        for cells in filter(is_text, block):
            parts = _Parts.of(as_value_text(cells.unique(), ()))
            a, b = (parts.number(name)[parts.order_unstated] for name in "ab")
            day_first += int(((a > 12) & (b <= 12)).sum())
            month_first += int(((b > 12) & (a <= 12)).sum())
        if day_first or month_first:
            return day_first >= month_first
    return None


def parse_times(
    cells: pa.Array, missing: tuple[str, ...], zone: str, dayfirst: Callable[[int, str], bool]
) -> Parsed:
    """Read moments, taking those with no offset to be in `zone`.

    `dayfirst` is asked only about a date whose order is open, with its index and both meanings.
    """
    if pa.types.is_date(cells.type):
        cells = cells.cast(WALL_TIME)
    if pa.types.is_timestamp(cells.type):
        return _from_timestamps(cells, zone)
    text = as_value_text(cells, missing)
    for plain_iso in (TIMESTAMP, WALL_TIME):
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, so one cell tries it first.
            text.slice(0, 1).cast(plain_iso)
            return _from_timestamps(text.cast(plain_iso), zone)

    # Devices share their times, so each spelling is worked out once.
    encoded = text.dictionary_encode()
    spellings = encoded.dictionary
    parsed = _from_spellings(
        spellings, zone, lambda i, meanings: dayfirst(text.index(spellings[i]).as_py(), meanings)
    )
    faults = [(as_mask(pa.array(bad).take(encoded.indices)), why) for bad, why in parsed.faults]
    return Parsed(parsed.values.take(encoded.indices), faults)


def _from_timestamps(times: pa.Array, zone: str) -> Parsed:
    is_wall_clock = times.type.tz is None
    times = times.cast(WALL_TIME if is_wall_clock else TIMESTAMP, safe=False)
    moments = times.to_numpy(zero_copy_only=False)
    far = (moments < _FIRST) | (moments >= _LAST)
    faults = [(far, "is not between 1900 and 2199. Mend it, or leave it empty.")]
    if not is_wall_clock:
        return Parsed(times, faults)
    early = pc.assume_timezone(times, zone, ambiguous="earliest", nonexistent="earliest")
    late = pc.assume_timezone(times, zone, ambiguous="latest", nonexistent="latest")
    changed = (
        f"is skipped or repeated when the clocks change in {zone}. "
        "Write its offset, or pass --timezone with a fixed one such as +01:00."
    )
    return Parsed(late.cast(TIMESTAMP), [*faults, (as_mask(pc.not_equal(early, late)), changed)])


def _from_spellings(text: pa.Array, zone: str, dayfirst: Callable[[int, str], bool]) -> Parsed:
    parts = _Parts.of(text)
    day, is_date = _days(parts, dayfirst)
    microseconds, is_clock = _clock(parts)
    readable = is_date & is_clock
    wall = day + microseconds.astype("m8[us]")

    has_offset = parts.has("zone") | parts.has("sign")
    zone_index = pc.index_in(parts.text("zone"), pa.array(ZONE_HOURS.keys())).fill_null(0)
    minutes = 60 * np.array(list(ZONE_HOURS.values()))[np.asarray(zone_index)]
    sign = np.where(parts.has("sign", "-"), -1, 1)
    minutes += sign * (60 * parts.number("oh") + parts.number("om"))
    stated = pa.array(wall - minutes.astype("m8[m]"), TIMESTAMP, mask=~(readable & has_offset))

    is_unix = pc.match_substring_regex(text, _UNIX)
    count = pc.if_else(is_unix, text, None).cast(pa.float64())
    scale = pc.if_else(pc.greater(count, 1e11), 1e3, 1e6)
    unix = pc.round(pc.multiply(count, scale)).cast(pa.int64()).cast(TIMESTAMP)

    local = _from_timestamps(pa.array(wall, WALL_TIME, mask=~readable | has_offset), zone)
    times = _from_timestamps(pc.coalesce(stated, unix, local.values), zone)
    serial = "is a spreadsheet's day number. Format the column as dates and save it again."
    return Parsed(
        times.values,
        [
            (as_mask(pc.match_substring_regex(text, _SERIAL)), serial),
            (as_mask(times.values.is_null()), "is not a date. Write it like 2026-03-31 14:05."),
            *local.faults,
            *times.faults,
        ],
    )


def _days(
    parts: _Parts, dayfirst: Callable[[int, str], bool]
) -> tuple[NDArray[np.datetime64], Mask]:
    a, b, c = (parts.number(name) for name in "abc")
    year_first = parts.has("a", r"^\d{4}$")
    month_first = parts.has("a", "^[a-z]")
    open_order = parts.order_unstated & (a != b) & (np.minimum(a, b) <= 12)
    if open_order.any():
        i = int(np.argmax(open_order & (np.maximum(a, b) <= 12)))
        names = calendar.month_name
        meanings = f"{a[i]} {names[min(b[i], 12)]} or {names[min(a[i], 12)]} {b[i]}"
        if not dayfirst(i, meanings):
            month_first = month_first | open_order
    year = np.where(year_first, a, np.where(c >= 100, c, c + np.where(c < 70, 2000, 1900)))
    month = np.where(month_first, a, b)
    day = np.where(year_first, c, np.where(month_first, b, a))
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    has_year = year_first | parts.has("c", r"\d\d")
    return days, has_year & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)


def _clock(parts: _Parts) -> tuple[Integers, Mask]:
    hour, minute, second = (parts.number(name) for name in "hms")
    twelve_hour = parts.has("half")
    valid = (minute < 60) & (second < 60) & ~(twelve_hour & (hour > 12))
    valid &= (hour < 24) | ((hour == 24) & (minute + second == 0))  # loggers end a day at 24:00
    hour = np.where(twelve_hour, hour % 12 + 12 * parts.has("half", "pm"), hour)
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(parts.text("f"), 6, "0"), 0, 6)
    seconds = 3600 * hour + 60 * minute + second
    return 1_000_000 * seconds + np.asarray(fraction.cast(pa.int64())), valid
