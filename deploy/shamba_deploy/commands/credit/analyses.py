"""`shamba credit buckets`, `anomalies`, `unusual-days` and `fairness`."""

from dataclasses import asdict, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from shamba_deploy.commands.credit.options import (
    FlagRate,
    OutFile,
    ReportFile,
    Table,
    column,
    reads_loans,
    save,
)
from shamba_deploy.date_options import day_option
from shamba_deploy.model_options import Seed, SnapshotName, print_tables, warn
from shamba_deploy.terminal import Home, Json, emit, note
from shamba_featurestore import Store
from shamba_featurestore.files import FileOptions

if TYPE_CHECKING:
    from shamba_models.tabular.roles import Roles


@reads_loans
def buckets(
    roles: Roles,
    options: FileOptions,
    table: Table = None,
    k: Annotated[
        int | None, typer.Option(help="How many. By default, the middle of three rules' choices.")
    ] = None,
    per_bucket: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Compare a model for each bucket with one for all."),
    ] = None,
    report: ReportFile = None,
    out: OutFile = None,
    snapshot: SnapshotName = None,
    seed: Seed = 0,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Group like customers. Each group gets a description and a default rate."""
    import pandas as pd

    from shamba_deploy.commands.credit.results import write_csv
    from shamba_deploy.commands.credit.sources import read_loans
    from shamba_models.buckets.grouping import find_buckets
    from shamba_models.buckets.report import bucket_rows, buckets_report
    from shamba_models.buckets.split_models import compare_split_models

    loans = read_loans(Store(home), table, snapshot, roles, options)
    found = find_buckets(loans, k, seed=seed)
    choice, split = found.choice, None
    text = (
        f"\nChoices of k: elbow {choice.elbow}, silhouette {choice.silhouette}, gap {choice.gap}."
    )
    if per_bucket:
        split = compare_split_models(loans, len(found.buckets), per_bucket, seed=seed)
        text += f"\n{split.verdict} The gain in AUC is {split.gain}."
    if report:
        save(buckets_report(loans, found, split), report)
    if out:
        write_csv(
            pd.DataFrame({"customer": loans.customers, "bucket": found.assign(loans.inputs)}), out
        )
    if not as_json:
        print_tables({"Buckets": bucket_rows(found)})
    described = {
        "buckets": [asdict(bucket) for bucket in found.buckets],
        "choice": asdict(choice),
        "per_bucket": split and asdict(split),
        "simulated": loans.simulated,
    }
    emit(described, text, as_json=as_json)


@reads_loans
def anomalies(
    roles: Roles,
    options: FileOptions,
    table: Table = None,
    flag_rate: FlagRate = 0.05,
    report: ReportFile = None,
    out: OutFile = None,
    snapshot: SnapshotName = None,
    seed: Seed = 0,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Rank customers by how unlike good payers they are. A prompt to look, never a verdict."""
    from shamba_deploy.commands.credit.results import show_rows
    from shamba_deploy.commands.credit.sources import read_loans
    from shamba_models.anomalies.customers import unusual_customers
    from shamba_models.anomalies.report import CAUTION, customers_report, default_auc

    loans = read_loans(Store(home), table, snapshot, roles, options)
    ranked = unusual_customers(loans, flag_rate=flag_rate, seed=seed)
    note(CAUTION)
    if auc := default_auc(loans, ranked):
        note(f"As a ranking of defaults, its AUC is {auc}.")
    if report:
        save(customers_report(loans, ranked), report)
    show_rows(ranked.drop(columns="fields"), out, as_json=as_json)


def unusual_days(
    since: Annotated[
        date | None, day_option(meaning="The first day. By default, 30 days before the end.")
    ] = None,
    until: Annotated[
        date | None, day_option(meaning="The end, excluded. By default, after the latest day.")
    ] = None,
    flag_rate: FlagRate = 0.01,
    report: ReportFile = None,
    out: OutFile = None,
    snapshot: Annotated[
        str | None, typer.Option(metavar="NAME", help="All the days of a saved snapshot instead.")
    ] = None,
    seed: Seed = 0,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Find the fleet's days that are unlike good payers' days."""
    from shamba_deploy.commands.credit.results import show_rows
    from shamba_models.anomalies.days import unusual_days
    from shamba_models.anomalies.fleet import good_customers, owned_days
    from shamba_models.anomalies.report import CAUTION, days_report
    from shamba_models.drift.home import latest_day

    store = Store(home)
    store.require_home()
    if snapshot:
        saved = store.snapshots.open(snapshot)
        days, good = saved.days(), good_customers(saved.labels())
    else:
        from shamba_featurestore.book.labels import read_labels

        until = until or latest_day(store) + timedelta(days=1)
        days = owned_days(store, since or until - timedelta(days=30), until)
        good = good_customers(read_labels(store))
    found = unusual_days(days, store.settings, good_customers=good, flag_rate=flag_rate, seed=seed)
    note(CAUTION + " The data are simulated." * store.simulated)
    if report:
        save(days_report(found, simulated=store.simulated), report)
    show_rows(found.ranked[found.ranked["unusual"]], out, as_json=as_json)


@reads_loans
def fairness(
    roles: Roles,
    options: FileOptions,
    table: Table = None,
    probability: Annotated[str | None, column("Audit these probabilities of default.")] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="Or else this model's, out of fold.")
    ] = "table-best",
    cut_off: Annotated[float, typer.Option(min=0, max=1, help="Approve below this.")] = 1 / 6,
    report: ReportFile = None,
    snapshot: SnapshotName = None,
    seed: Seed = 0,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Compare approvals, errors and calibration between groups."""
    from shamba_deploy.commands.credit.sources import read_loans
    from shamba_models.backtesting.history import probabilities
    from shamba_models.fairness.audit import audit_fairness, require_groups
    from shamba_models.fairness.report import add_fairness, group_rows
    from shamba_models.tabular.drawing import start_report
    from shamba_models.tabular.validation import cross_validate

    roles = replace(roles, inputs=[probability]) if probability else roles
    loans = read_loans(Store(home), table, snapshot, roles, options)
    require_groups(loans.protected)
    if probability:
        risk = probabilities(loans.inputs, loans.inputs.columns[0])
    else:
        loans = loans.labelled()
        risk = cross_validate(model, loans, seed=seed).probabilities
    audits = audit_fairness(loans.protected, risk, loans.labels, cut_off=cut_off)
    if report:
        subtitle = f"{len(risk):,} applicants, judged by {probability or model}."
        page = start_report("Fairness audit", subtitle, simulated=loans.simulated)
        add_fairness(page, audits, cut_off)
        save(page, report)
    if as_json:
        emit([asdict(audit) for audit in audits], as_json=True)
    else:
        print_tables({f"By {audit.field}": group_rows(audit) for audit in audits})
    warn([finding for audit in audits for finding in audit.findings])
