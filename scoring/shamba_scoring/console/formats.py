"""Numbers and dates as a reader wants them. Whatever is unknown shows as a dash."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from urllib.parse import quote

DASH = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"

_SIZES = ((10**9, "bn"), (10**6, "m"), (10**3, "k"))
_SPANS = (
    (timedelta(days=1), "day"),
    (timedelta(hours=1), "hour"),
    (timedelta(minutes=1), "minute"),
)


def whole(number: Decimal | float | None) -> str:
    return DASH if number is None else f"{number:,.0f}"


def money(amount: Decimal | None) -> str:
    """Give an amount exactly, with cents only if it has any."""
    return DASH if amount is None else f"{amount:,.2f}".removesuffix(".00")


def short(number: Decimal | float | None) -> str:
    """Give three figures and a suffix: 12.4m."""
    if number is None:
        return DASH
    rounded = float(f"{number:.3g}")
    size, suffix = next((pair for pair in _SIZES if abs(rounded) >= pair[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"


def percent(share: float | None) -> str:
    return DASH if share is None else f"{share:.1%}"


def points(change: float) -> str:
    """Give a change in probability as signed percentage points."""
    size = f"{abs(change) * 100:.1f}"
    return size if size == "0.0" else ("+" if change > 0 else MINUS) + size


def day(value: date | None, year: bool = True) -> str:
    return DASH if value is None else f"{value.day} {value:%b}" + f" {value.year}" * year


def month(cohort: str) -> str:
    return f"{date.fromisoformat(cohort + '-01'):%b %Y}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ago(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return "never"
    for span, unit in _SPANS:
        if now - moment >= span:
            return f"{counted((now - moment) // span, unit)} ago"
    return "just now"


def dialled(phone: str) -> str:
    return re.sub(r"[^+0-9]", "", phone)


def segment(text: str) -> str:
    """Make any id one part of a path."""
    return quote(text, safe="")
