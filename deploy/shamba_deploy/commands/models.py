"""`shamba models`."""

from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy import model_options as shared
from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.windows import catalogue
from shamba_models.bundle import Bundle
from shamba_models.bundle.manifest import Kind
from shamba_models.evaluation.names import show
from shamba_models.experiments.runs import read_runs
from shamba_models.registry import Registry
from shamba_models.registry import card as cards
from shamba_models.serving.manifest import Inputs

app = new_app("The model registry. A running service follows every change without a restart.")

ModelId = Annotated[str, typer.Argument(metavar="ID", help="As `shamba models list` gives it.")]


@app.command("list")
def list_models(home: Home = None, as_json: Json = False) -> None:
    """List every model, and say which are live or in shadow."""
    rows = [
        {
            "id": entry.manifest.id,
            "kind": entry.manifest.kind,
            "role": entry.role,
            "made": entry.manifest.created_at.replace(microsecond=0),
            "auc": show("auc", entry.manifest.metrics.get("auc")),
            "checks": "passed" if all(c.passed for c in entry.manifest.checks) else "FAILED",
            "simulated": entry.manifest.simulated,
        }
        for entry in _registry(home).list()
    ]
    emit(rows, as_json=as_json)


@app.command()
def card(
    model_id: ModelId,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write it as HTML.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show what a model learnt from, how it did and what it reads."""
    bundle = _registry(home).load(model_id)
    if out is not None:
        cards.card(bundle).write(out)
    _describe(bundle, f"\nThe page is {out}." if out else "", as_json)


@app.command()
def promote(
    model_id: ModelId,
    force: Annotated[bool, typer.Option("--force", help="Even if it failed a check.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Make a model the live one of its kind."""
    _registry(home).promote(model_id, force=force)
    emit({"live": model_id}, f"{model_id} is live.", as_json=as_json)


@app.command()
def rollback(
    kind: Annotated[Kind, typer.Option()] = "day", home: Home = None, as_json: Json = False
) -> None:
    """Undo the latest promotion."""
    model_id = _registry(home).roll_back(kind).manifest.id
    emit({"live": model_id}, f"{model_id} is live again.", as_json=as_json)


@app.command()
def shadow(
    model_id: ModelId,
    stop: Annotated[bool, typer.Option("--stop", help="End it.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Have a model score beside the live one, without being served."""
    registry = _registry(home)
    (registry.unshadow if stop else registry.shadow)(model_id)
    shadows = [bundle.manifest.id for bundle in registry.shadows()]
    text = f"In shadow: {', '.join(shadows)}. Their scores go to the SQL view shadow_scores."
    emit({"shadows": shadows}, text if shadows else "No model is in shadow.", as_json=as_json)


@app.command()
def register(
    path: Annotated[Path, typer.Argument(exists=True, help="An ONNX file, or an exported folder.")],
    name: Annotated[str | None, typer.Option(help="By default, the file's.")] = None,
    expected: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="An .npz of inputs and probabilities."),
    ] = None,
    snapshot: shared.SnapshotName = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Check a day model made elsewhere and register it. A file is calibrated on the labels."""
    from shamba_models.experiments.setup import open_bench
    from shamba_models.training import adoption

    store = Store(home)
    if path.is_dir():
        bundle = adoption.adopt_bundle(store, path)
    else:
        span_days = adoption.inspect_graph(path, store.settings, expected)
        bundle = adoption.adopt(
            open_bench(store, snapshot=snapshot), path, name or path.stem, span_days
        )
    _describe(bundle, f"\nRegistered {bundle.manifest.id}.", as_json)


@app.command()
def export(
    model_id: ModelId,
    out: Annotated[Path, typer.Option(file_okay=False, metavar="DIR")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write a model's graph and manifest to a folder."""
    files = _registry(home).load(model_id).files()
    if taken := [name for name in files if (out / name).exists()]:
        raise ShambaError(f"{out / taken[0]} exists already. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
    emit({"folder": out}, f"Wrote {' and '.join(files)} to {out}.", as_json=as_json)


@app.command()
def inputs(home: Home = None, as_json: Json = False) -> None:
    """Show what this home feeds a day model, in order."""
    settings = Store(home).settings
    given = Inputs.of(settings)
    if as_json:
        return emit(given.model_dump(), as_json=True)
    features = [feature for feature in catalogue(settings) if feature.model_input]
    tensor = f"tensor: float32 (batch, {len(given.channels)}, {given.slots} x days)"
    return shared.print_tables(
        {
            tensor: [{"index": i} | c.model_dump() for i, c in enumerate(given.channels)],
            f"features: float32 (batch, {len(features)})": [
                {"index": i, "name": f.name, "unit": f.unit, "meaning": f.meaning}
                for i, f in enumerate(features)
            ],
        }
    )


@app.command()
def history(home: Home = None, as_json: Json = False) -> None:
    """List every registration, promotion and roll-back."""
    emit([event._asdict() for event in _registry(home).history()], as_json=as_json)


@app.command()
def runs(home: Home = None, as_json: Json = False) -> None:
    """List the runs of `train` and `compare`. --json gives their whole records."""
    store = Store(home)
    store.require_home()
    records = read_runs(store)
    rows = [
        {
            "run": run.id,
            "at": run.at.replace(microsecond=0),
            "command": run.command,
            "seed": run.seed,
            "snapshot": (run.snapshot_hash or "")[:12],
            "model": result.registered_as or result.name,
            "auc": show("auc", result.metrics.get("auc")),
        }
        for run in records
        for result in run.results
    ]
    emit([run.model_dump(mode="json") for run in records] if as_json else rows, as_json=as_json)


def _registry(home: Path | None) -> Registry:
    store = Store(home)
    store.require_home()
    return Registry(store)


def _describe(bundle: Bundle, outcome: str, as_json: bool) -> None:
    shared.warn(cards.card_warnings(bundle))
    if not as_json:
        shared.print_tables(cards.card_tables(bundle))
    emit(bundle.manifest.model_dump(mode="json"), outcome, as_json=as_json)
