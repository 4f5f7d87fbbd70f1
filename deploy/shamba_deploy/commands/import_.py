"""`shamba import`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.file_options import File, file_options, with_options
from shamba_deploy.terminal import Home, Json, emit, new_app, progress
from shamba_featurestore import ShambaError, Store, imports
from shamba_featurestore.files import FileOptions
from shamba_featurestore.files.rows import PROBLEMS_SHOWN
from shamba_featurestore.imports import Imported, ImportOptions, ReadingColumns

app = new_app("Import a file. Importing it again changes nothing.")

BOOK_FILES = {
    "assignments": (imports.import_assignments, "device, customer, and optionally start and end."),
    "loans": (
        imports.import_loans,
        "loan, customer, kind, start, instalment, financed, and for instalments, every.",
    ),
    "payments": (
        imports.import_payments,
        "receipt, paid_at, amount, and loan, account or customer; or an M-Pesa statement's.",
    ),
    "labels": (imports.import_labels, "customer, label (1 = default), and optionally as_of."),
}


@dataclass(frozen=True)
class Run:
    """The options that every import has, apart from those about its file."""

    home: Home = None
    as_json: Json = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, but store nothing.")] = False
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Import the good rows, and list the others.")
    ] = False
    correct: Annotated[
        bool, typer.Option("--correct", help="This file's values replace those already stored.")
    ] = False

    def options(self, reading: FileOptions) -> ImportOptions:
        return ImportOptions(
            **asdict(reading),
            dry_run=self.dry_run,
            skip_bad_rows=self.skip_bad_rows,
            correct=self.correct,
        )

    def report(self, file: Path, imported: Imported) -> None:
        counts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in imported.counts.items())
        skipped = imported.skipped[:PROBLEMS_SHOWN]
        lines = [
            f"{file.name}: {counts}." + (" Dry run: nothing was written." if self.dry_run else ""),
            *(f"  {name.replace('_', ' '):22}{sum_:>18,}" for name, sum_ in imported.money.items()),
            *imported.notes,
            *(f"Skipped {problem}" for problem in skipped),
            *(["Pass --json for more of them."] if len(skipped) < len(imported.skipped) else []),
        ]
        emit(asdict(imported) | {"dry_run": self.dry_run}, "\n".join(lines), as_json=self.as_json)


def _import_command(name: str, summary: str) -> Callable[[Callable[..., None]], object]:
    return lambda command: app.command(name, help=summary)(
        with_options("run", Run)(with_options("reading", file_options)(command))
    )


def _reading_columns(
    device: Annotated[
        str | None, typer.Option(metavar="ID", help="The device that the whole file is from.")
    ] = None,
    device_column: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that names the device.")
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="The column of times. Repeat for a date and its time."),
    ] = None,
    mapped: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="COL=CHANNEL", help="Read a column into a channel."),
    ] = None,
) -> ReadingColumns:
    channels: dict[str, str] = {}
    for pair in mapped or ():
        column, _, channel = pair.rpartition("=")
        if not column.strip():
            raise ShambaError(f'--map "{pair}" names no column. Write it as COL=CHANNEL.')
        if channels.setdefault(channel.strip(), column) != column:
            raise ShambaError(f"--map gives {channel} two columns. Give each its own channel.")
    return ReadingColumns(device, device_column, tuple(time or ()), channels)


@_import_command("readings", "Columns: device, t, channels. COL is a header, or a position from 1.")
@with_options("columns", _reading_columns)
def readings(file: File, columns: ReadingColumns, reading: FileOptions, run: Run) -> None:
    from shamba_stream.day_keeper import DayKeeper  # The other imports need none of its weight.

    store = Store(run.home)
    with progress() as bars:
        task = bars.add_task("Opening", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            bars.update(task, description=f"{stage} {done:,} rows", completed=done, total=total)

        imported = imports.import_readings(store, file, run.options(reading), columns, show)
        if not run.dry_run:
            bars.add_task("Bringing days up to date", total=None)
            DayKeeper(store).refresh()
    run.report(file, imported)


@_import_command(
    "customers", "Columns: customer, and any of name, phone, region and survey fields."
)
def customers(
    file: File,
    reading: FileOptions,
    run: Run,
    private: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Keep this column from the models.")
    ] = None,
    survey: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="This column identifies nobody.")
    ] = None,
) -> None:
    with progress() as bars:
        bars.add_task(f"Importing {file.name}", total=None)
        imported = imports.import_customers(
            Store(run.home), file, run.options(reading), private=private or (), survey=survey or ()
        )
    run.report(file, imported)


def _add_book_command(name: str) -> None:
    importer, columns = BOOK_FILES[name]

    @_import_command(name, f"Columns: {columns}")
    def command(file: File, reading: FileOptions, run: Run) -> None:
        with progress() as bars:
            bars.add_task(f"Importing {file.name}", total=None)
            imported = importer(Store(run.home), file, run.options(reading))
        run.report(file, imported)


for _name in BOOK_FILES:
    _add_book_command(_name)
