"""`shamba credit plan`, `backtest` and `decisions`."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.commands.credit.options import ModelId, ReportFile, column, reads_a_file, save
from shamba_deploy.file_options import File
from shamba_deploy.model_options import print_tables, warn
from shamba_deploy.terminal import Home, Json, emit
from shamba_featurestore import Store
from shamba_featurestore.files import FileOptions


@reads_a_file
def plan(
    file: File,
    options: FileOptions,
    cut_off: Annotated[float, typer.Option(min=0, max=1, help="Loans are made below this.")],
    amount: Annotated[
        str | None, column("The amount asked. Without it, losses are in loans.")
    ] = None,
    budget: Annotated[
        list[float] | None, typer.Option(help="A loss budget to try. Repeat it.")
    ] = None,
    swap_share: Annotated[
        float, typer.Option(min=0, max=1, help="The share of the declined that a new model wants.")
    ] = 1 / 3,
    model: ModelId = None,
    report: ReportFile = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show what each level of exploration costs and buys. FILE needs a `probability` column."""
    from shamba_deploy.commands.credit.sources import read_scored
    from shamba_models.backtesting.history import probabilities
    from shamba_models.backtesting.planner import BUDGETS, plan_exploration
    from shamba_models.backtesting.report import level_rows, plan_report
    from shamba_models.tabular.loan_table import numbers_of
    from shamba_models.tabular.roles import find_column

    frame, simulated = read_scored(Store(home), file, options, model)
    levels = plan_exploration(
        probabilities(frame, find_column(frame, "probability")),
        cut_off=cut_off,
        amounts=numbers_of(frame[find_column(frame, amount)]) if amount else None,
        swap_share=swap_share,
        budgets=budget or BUDGETS,
    )
    if report:
        save(plan_report(levels, len(frame), simulated=simulated), report)
    emit([asdict(level) for level in levels] if as_json else level_rows(levels), as_json=as_json)


@reads_a_file
def backtest(
    file: File,
    options: FileOptions,
    approval_rate: Annotated[float, typer.Option(help="The share to approve.")] = 0.7,
    estimator: Annotated[
        str, typer.Option(help="Or doubly_robust, self_normalised or inverse_weighting.")
    ] = "shrunk",
    model: ModelId = None,
    report: ReportFile = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Estimate a new model's default rate. FILE needs `probability`, `propensity`, `defaulted`."""
    from shamba_deploy.commands.credit.sources import read_scored
    from shamba_models.backtesting import comparison
    from shamba_models.backtesting.report import backtest_report, group_rows, headlines

    frame, simulated = read_scored(Store(home), file, options, model)
    with warnings.catch_warnings(action="ignore", category=comparison.BacktestWarning):
        result = comparison.backtest(frame, approval_rate, estimator=estimator)
    warn(result.warnings)
    if report:
        save(backtest_report(result, simulated=simulated), report)
    emit(
        asdict(result) | {"simulated": simulated} if as_json else headlines(result), as_json=as_json
    )
    if not as_json:
        print_tables({"Groups": group_rows(result)})


def decisions(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")], home: Home = None
) -> None:
    """Write the home's decisions and their outcomes. `backtest` reads the file."""
    from shamba_deploy.commands.credit.results import write_csv
    from shamba_featurestore.book.labels import read_labels
    from shamba_models.backtesting.decisions import with_outcomes
    from shamba_scoring.decisions.outcomes import decision_table

    store = Store(home)
    store.require_home()
    table = with_outcomes(decision_table(store), read_labels(store), store.calendar)
    write_csv(table.assign(simulated=store.simulated), out)
