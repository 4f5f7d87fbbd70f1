"""`shamba train`."""

import json
from typing import Annotated

import typer
from pydantic import JsonValue

from shamba_deploy import model_options as shared
from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import ShambaError, Store
from shamba_models.day_models.choices import DEFAULT, Model

app = new_app()


@app.command(epilog=shared.MODELS_HELP)
def train(
    model: Annotated[str, typer.Option(metavar="NAME", help="See below.")] = DEFAULT,
    promote: Annotated[bool, typer.Option("--promote", help="Make it the live model.")] = False,
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the model.")
    ] = None,
    snapshot: shared.SnapshotName = None,
    seed: shared.Seed = 0,
    folds: shared.Folds = None,
    quick: shared.Quick = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Train a day model on the labels, evaluate it by customer, export it and register it."""
    from shamba_models.experiments.setup import open_bench
    from shamba_models.registry import Registry
    from shamba_models.registry.card import card_tables, card_warnings
    from shamba_models.training import trainer

    chosen = Model.named(model)
    store, options = Store(home), dict(map(_key_and_value, option or []))
    with shared.stages() as progress:
        bench = open_bench(
            store,
            [chosen],
            snapshot=snapshot,
            seed=seed,
            quick=quick,
            folds=folds,
            options=options,
            progress=progress,
        )
        bundle = trainer.train(bench, chosen)
    model_id = bundle.manifest.id
    shared.warn(card_warnings(bundle))
    if not as_json:
        shared.print_tables(card_tables(bundle))
    if promote:
        Registry(store).promote(model_id)
        outcome = f"{model_id} is live. The service takes it up unaided; or run `shamba score`."
    else:
        outcome = f"Registered {model_id}. To serve it: shamba models promote {model_id}"
    described = bundle.manifest.model_dump(mode="json") | {"live": promote}
    emit(described, f"\n{outcome}", as_json=as_json)


def _key_and_value(text: str) -> tuple[str, JsonValue]:
    key, _, value = text.partition("=")
    try:
        return key, json.loads(value.lower())
    except ValueError as error:
        raise ShambaError(
            f"--option {text}: give a name and a number, true or false, as in trees=300."
        ) from error
