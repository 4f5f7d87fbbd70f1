"""The options that the credit commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shamba_deploy.file_options import Command, file_options, with_options
from shamba_deploy.terminal import note

if TYPE_CHECKING:
    from shamba_featurestore.report import Report
    from shamba_models.tabular.roles import Roles

Table = Annotated[
    Path | None,
    typer.Argument(
        help="A table with a row for each loan, or a snapshot's folder. Without it, the home's "
        "labelled customers, as they were known on their labels' dates.",
    ),
]
ReportFile = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", help="Write an HTML report with charts.")
]
OutFile = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Write every row's result as CSV.")
]
FlagRate = Annotated[float, typer.Option(help="The share of normal rows to call unusual.")]
ModelId = Annotated[
    str | None,
    typer.Option("--model", metavar="ID", help="Score the rows with a registered applicant model."),
]


def column(meaning: str) -> Any:
    return typer.Option(metavar="COL", help=meaning, show_default=False)


def roles(
    outcome: Annotated[
        str | None, column("The outcome, if not defaulted, default or label.")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="VALUE", help="A default, if not 1, yes or bad.")
    ] = None,
    customer: Annotated[str | None, column("Ties one person's loans together.")] = None,
    date: Annotated[str | None, column("When each application was made.")] = None,
    propensity: Annotated[str | None, column("Approval probabilities, to weight loans by.")] = None,
    field: Annotated[list[str] | None, column("Use these columns alone. Repeat it.")] = None,
    protected: Annotated[list[str] | None, column("Audit by it, and do not learn from it.")] = None,
    leave_out: Annotated[list[str] | None, column("Do not use it.")] = None,
    keep: Annotated[list[str] | None, column("Use it, though protected, a date or a leak.")] = None,
) -> Roles:
    from shamba_models.tabular.roles import Roles

    return Roles(
        outcome=outcome,
        bad=bad,
        customer=customer,
        date=date,
        propensity=propensity,
        inputs=field or (),
        protected=protected or (),
        leave_out=leave_out or (),
        keep=keep or (),
    )


reads_a_file = with_options("options", file_options)


def reads_loans(command: Command) -> Command:
    """Give a command the options behind its arguments `roles` and `options`."""
    return reads_a_file(with_options("roles", roles)(command))


def save(report: Report, path: Path) -> None:
    report.write(path)
    note(f"The report is in {path}.")
