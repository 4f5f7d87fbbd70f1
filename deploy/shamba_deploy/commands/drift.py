"""`shamba drift`."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.commands.credit.options import ReportFile, reads_a_file, save
from shamba_deploy.date_options import day_option
from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.files import FileOptions

app = new_app()


@app.command()
@reads_a_file
def drift(
    options: FileOptions,
    tables: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[REFERENCE CURRENT]",
            help="Two tables or snapshot folders. Without them, the home's days and scores.",
        ),
    ] = None,
    recent: Annotated[int, typer.Option(min=1, max=3660, help="Days in the recent period.")] = 14,
    reference: Annotated[int, typer.Option(min=1, max=3660, help="Days before those.")] = 56,
    until: Annotated[
        date | None, day_option(meaning="The end, excluded. By default, after the latest day.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if there is an alert.")] = False,
    report: ReportFile = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Say which features and scores have moved, missing values included."""
    from shamba_deploy.commands.credit.sources import read_any
    from shamba_models.drift.home import home_drift
    from shamba_models.drift.report import drift_report, shift_rows
    from shamba_models.drift.stability import measure_drift
    from shamba_models.tabular.loan_table import is_simulated

    store, in_home = Store(home), None
    if not tables:
        in_home = home_drift(store, recent_days=recent, reference_days=reference, until=until)
        shifts, notes, simulated = in_home.shifts, in_home.notes, store.simulated
        compared = f"The {recent} days from {in_home.recent_start}, against the {reference} before."
    elif len(tables) == 2:
        before, after = (read_any(path, options) for path in tables)
        shifts, notes = measure_drift(before, after), []
        simulated = is_simulated(before) or is_simulated(after)
        compared = f"{tables[1].name}, against {tables[0].name}."
    else:
        raise ShambaError("Drift compares two tables. Give both, or none for the home's own days.")

    for text in [compared, *notes, *["The data are simulated."] * simulated]:
        note(text)
    if report:
        save(drift_report(shifts, compared, simulated=simulated, home=in_home), report)
    moved = [shift for shift in shifts if shift.status != "stable"]
    if as_json:
        emit([vars(shift) | {"summary": shift.summary} for shift in shifts], as_json=True)
    else:
        emit(shift_rows(moved) or f"All {len(shifts)} columns are stable.", as_json=False)
    if check and (alerts := [shift.column for shift in moved if shift.status == "alert"]):
        raise ShambaError(f"Drift alert: {', '.join(alerts)}. Look at them with --report FILE.")
