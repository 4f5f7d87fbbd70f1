"""The options of every command that reads a user's file."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import FileOptions

File = Annotated[Path, typer.Argument(help="CSV, gzipped CSV, Excel or Parquet.")]
Command = Callable[..., None]


def file_options(
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone or offset of times that state none."),
    ] = None,
    dayfirst: Annotated[bool, typer.Option("--dayfirst", help="03/04 is 3 April.")] = False,
    monthfirst: Annotated[bool, typer.Option("--monthfirst", help="03/04 is March 4.")] = False,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark: . or ,")
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Means no value. Repeat for several.")
    ] = None,
    separator: Annotated[
        str | None, typer.Option(metavar="CHAR", help="Between cells: a character, tab or space.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of a text file.")] = "utf-8",
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook.")] = None,
) -> FileOptions:
    if dayfirst and monthfirst:
        raise ShambaError("--dayfirst and --monthfirst contradict each other. Pass one.")
    order = dayfirst if dayfirst or monthfirst else None
    return FileOptions(timezone, order, decimal, tuple(missing or ()), separator, encoding, sheet)


def with_options(name: str, make: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command all the options of `make`, and pass it their result as its argument `name`."""

    def decorate(command: Command) -> Command:
        # What `make` gives may be of a type that is imported only when it runs.
        signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
        theirs = signature(make).parameters
        own = [p for p in signature(command).parameters.values() if p.name != name]

        @functools.wraps(command)
        def run(**arguments: object) -> None:
            made = make(**{key: arguments.pop(key) for key in theirs})
            command(**arguments, **{name: made})

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *theirs.values())]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate
