"""`shamba compare`."""

from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy import model_options as shared
from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import Store
from shamba_models.day_models.choices import COMPARED, Model

app = new_app()


@app.command(epilog=shared.MODELS_HELP)
def compare(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help=f"By default {', '.join(COMPARED)}."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another way to name a model.")
    ] = None,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The report.")] = Path(
        "comparison.html"
    ),
    snapshot: shared.SnapshotName = None,
    seed: shared.Seed = 0,
    folds: shared.Folds = None,
    quick: shared.Quick = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Try models on the same customers and folds, beside payment history alone."""
    from shamba_models.experiments import comparison
    from shamba_models.experiments.setup import open_bench

    chosen = dict.fromkeys([*(names or []), *(model or [])]) or COMPARED
    models = [Model.named(name) for name in chosen]
    out.parent.mkdir(parents=True, exist_ok=True)
    with shared.stages() as progress:
        bench = open_bench(
            Store(home),
            models,
            snapshot=snapshot,
            seed=seed,
            quick=quick,
            folds=folds,
            progress=progress,
        )
        result = comparison.compare(bench, models)
    result.report().write(out)
    shared.warn(result.warnings())
    if not as_json:
        tables = {title: result.table(title) for title in comparison.TABLES}
        shared.print_tables(tables | {"Leakage checks": result.checks()})
    described = result.run.model_dump(mode="json") | {"verdict": result.verdict(), "report": out}
    emit(described, f"\n{result.verdict()}\nThe report is {out}.", as_json=as_json)
