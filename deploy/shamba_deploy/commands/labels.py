"""`shamba labels`."""

from dataclasses import asdict
from datetime import date
from typing import Annotated

import typer

from shamba_deploy.date_options import day_option
from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.book.labelling import make_labels
from shamba_featurestore.book.labels import label_sets, use_rule
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.book.timeline import Measure

app = new_app("Define default, and label customers from the book.")


@app.command()
def make(
    as_of: Annotated[
        list[date] | None,
        day_option(meaning="A date to label at; repeat for more. Default: each quarter's first."),
    ] = None,
    measure: Annotated[Measure | None, typer.Option(help="For both kinds of loan.")] = None,
    threshold: Annotated[
        int | None, typer.Option(metavar="DAYS", help="What the measure must reach, such as 30.")
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(metavar="DAYS", help="How long after the date to watch.")
    ] = None,
    current: Annotated[
        int | None, typer.Option(metavar="DAYS", help="How late a customer may be at the date.")
    ] = None,
    through: Annotated[
        date | None,
        day_option(meaning="The book is whole before this day. Default: its last payment's."),
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Label customers by the rule in shamba.toml, changed by these options, and use the labels."""
    store = Store(home)
    rule = store.settings.section("labels", LabelRule).changed(
        paygo_measure=measure,
        instalment_measure=measure,
        threshold_days=threshold,
        horizon_days=horizon,
        current_days=current,
    )
    cohorts = make_labels(store, as_of or (), rule, through=through)
    if not any(cohort.good or cohort.defaults for cohort in cohorts):
        waiting = sum(cohort.unknown for cohort in cohorts)
        fact = (
            f"the horizon of {rule.horizon_days} days runs past the book's last payment"
            if waiting
            else "nobody has a loan that is open and current on those dates"
        )
        raise ShambaError(f"No labels: {fact}. Choose another --as-of, --horizon or --through.")
    rows = [asdict(cohort) for cohort in cohorts]
    emit({"rule": rule.name, "cohorts": rows} if as_json else rows, as_json=as_json)
    if not as_json:
        note(f"Snapshots and training now use the labels {rule.name}.")


@app.command("list")
def list_sets(home: Home = None, as_json: Json = False) -> None:
    """List the sets of labels: one for each version of the rule, and the imported ones."""
    store = Store(home)
    store.require_home()
    emit(label_sets(store).to_pylist(), as_json=as_json)


@app.command()
def use(
    rule: Annotated[str, typer.Argument(help="A name from `shamba labels list`.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Have snapshots and training read another set."""
    use_rule(Store(home), rule)
    emit({"rule": rule}, f"Snapshots and training now use the labels {rule}.", as_json=as_json)
