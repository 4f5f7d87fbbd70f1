"""The options that commands share, and how they print."""

import base64
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

Home = Annotated[
    Path | None,
    typer.Option("--home", envvar="SHAMBA_HOME", help="The folder of all state.", metavar="DIR"),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]

_WIDTH_WHEN_PIPED = 10_000


def new_app(summary: str | None = None) -> typer.Typer:
    """Make a module's `app`: a command if it gets one function, a group if it gets several."""
    return typer.Typer(
        help=summary,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def emit(value: object, text: str | None = None, *, as_json: bool) -> None:
    """Print a command's result: as JSON, or as `text`, or else as a table of its rows."""
    if as_json:
        print(json.dumps(_plain(value), ensure_ascii=False))
    elif text is not None:
        print(text)
    elif isinstance(value, Mapping):
        print_rows([{"name": name, "value": item} for name, item in value.items()], header=False)
    elif isinstance(value, Sequence) and not isinstance(value, str):
        print_rows(value)
    else:
        print(value)


def print_rows(rows: Sequence[Mapping[str, object]], *, header: bool = True) -> None:
    """Print rows as a table. Their text stays text: no markup, no terminal escapes."""
    if not rows:
        print("(no rows)")
        return
    table = Table(box=box.SIMPLE_HEAD, show_header=header, show_edge=False, pad_edge=False)
    for name in rows[0]:
        numeric = any(isinstance(row[name], int | float | Decimal) for row in rows[:50])
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row.values()))
    console = Console()
    (console if console.is_terminal else Console(width=_WIDTH_WHEN_PIPED)).print(table)


def note(text: str) -> None:
    """Tell the user something that is not the result, and so stays out of `--json`."""
    typer.echo(text, err=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """Show progress bars on standard error, if that is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        yield bars


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(_plain(value))
    return text if text.isprintable() else repr(text)[1:-1]


def _plain(value: object) -> object:
    """Give what JSON can hold: times in ISO 8601, and null for NaN."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case date() | time():
            return value.isoformat()
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case bytes():
            return value.decode() if value.isascii() else base64.b64encode(value).decode()
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
        case Sequence():
            return [_plain(item) for item in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
