"""Dates on the command line."""

from datetime import date
from typing import Any

import typer


def day_option(*names: str, meaning: str) -> Any:
    """Make an option that takes a local date. Only ISO is read, as nothing else is unambiguous."""
    return typer.Option(*names, parser=_day, metavar="YYYY-MM-DD", help=meaning)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f'"{text}" is not a date. Write it like 2026-03-31.') from None
