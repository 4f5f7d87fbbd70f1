"""`shamba credit simulate`, `train` and `score`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shamba_deploy.commands.credit.options import (
    ModelId,
    OutFile,
    ReportFile,
    Table,
    reads_a_file,
    reads_loans,
    save,
)
from shamba_deploy.file_options import File
from shamba_deploy.model_options import Seed, SnapshotName, print_tables, warn
from shamba_deploy.terminal import Home, Json, emit, note
from shamba_featurestore import Store
from shamba_featurestore.files import FileOptions
from shamba_models.catalogue import MODELS

if TYPE_CHECKING:
    from shamba_models.tabular.roles import Roles

MODELS_HELP = "\b\nModels:\n" + "\n".join(
    f"  {name:14} {entry.description}" for name, entry in MODELS.items() if entry.kind == "table"
)


def simulate(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    rows: int = 2000,
    labels: Annotated[
        Literal["rules", "chance"], typer.Option(help="Noisy rules, or nothing to learn.")
    ] = "rules",
    default_rate: float = 0.15,
    seed: Seed = 0,
) -> None:
    """Make up a table of loan applications with their outcomes."""
    from shamba_deploy.commands.credit.results import write_csv
    from shamba_models.tabular.simulation import simulate_loans

    table = simulate_loans(rows, labels=labels, default_rate=default_rate, seed=seed)
    write_csv(table.assign(applied_on=table["applied_on"].dt.date), out)


@reads_loans
def train(
    roles: Roles,
    options: FileOptions,
    table: Table = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="See below.")] = "table-best",
    compare: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Try this one too. Repeat it.")
    ] = None,
    default_cost: Annotated[float, typer.Option(help="Of approving a defaulter.")] = 5.0,
    decline_cost: Annotated[float, typer.Option(help="Of declining a good payer.")] = 1.0,
    promote: Annotated[bool, typer.Option("--promote", help="Serve it over the API.")] = False,
    report: ReportFile = None,
    snapshot: SnapshotName = None,
    seed: Seed = 0,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Train, validate and register an applicant model."""
    from shamba_deploy.commands.credit.sources import read_loans
    from shamba_models.registry import Registry
    from shamba_models.tabular.cut_off import Costs
    from shamba_models.tabular.report import decision_rows, ranking_rows, training_report
    from shamba_models.tabular.training import BASELINES, register, train_applicants

    store, costs = Store(home), Costs(default_cost, decline_cost)
    run = train_applicants(
        read_loans(store, table, snapshot, roles, options),
        model,
        compare=[*(compare or ()), *BASELINES],
        costs=costs,
        seed=seed,
        progress=lambda stage: note(f"{stage}..."),
    )
    model_id = (manifest := register(store, run).manifest).id
    warn([check.detail for check in run.checks if not check.passed] + run.warnings)
    if report:
        save(training_report(run), report)
    if not as_json:
        deciding = f"Approving below {costs.cut_off:.1%}"
        print_tables({"Held-out loans": ranking_rows(run), deciding: decision_rows(run)})
    if promote:
        Registry(store).promote(model_id)
    described = manifest.model_dump(mode="json", exclude={"typical"}) | {
        "live": promote,
        "left_out": run.table.left_out,
        "decisions": asdict(run.trials[model].decisions),
        "importance": run.trials[model].validation.importance.to_dict(),
    }
    next_step = "It is live." if promote else f"To serve it: shamba models promote {model_id}"
    emit(described, f"\nRegistered {model_id}. {next_step}", as_json=as_json)


@reads_a_file
def score(
    file: File,
    options: FileOptions,
    model: ModelId = None,
    out: OutFile = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Score a file of applications, with reasons."""
    from shamba_deploy.commands.credit.results import show_rows
    from shamba_deploy.commands.credit.sources import load_scorer, read_file
    from shamba_models.tabular.loan_table import customers_of
    from shamba_models.tabular.roles import CUSTOMER_NAMES, usual_column

    scorer, frame = load_scorer(Store(home), model), read_file(file, options)
    scores = scorer.score_table(frame)
    scores.insert(0, "customer", customers_of(frame, usual_column(frame, CUSTOMER_NAMES)))
    show_rows(scores, out, as_json=as_json)
