"""The record of each run, kept in the home and copied to MLflow where that is installed."""

import importlib.util
import logging
import os
import uuid
from importlib.metadata import version

from pydantic import AwareDatetime, Field, JsonValue

from shamba_featurestore.store import Store
from shamba_models.bundle.manifest import Check, Record
from shamba_models.evaluation.estimates import Estimate

FOLDER = "runs"
EXPERIMENT = "shamba"

log = logging.getLogger(__name__)


class Result(Record):
    """How one model did."""

    name: str
    registered_as: str | None = None
    metrics: dict[str, Estimate]
    checks: list[Check] = Field(default_factory=list)


class Run(Record):
    """All that is needed to repeat a run, and what came of it."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:8])
    command: str
    at: AwareDatetime
    version: str = Field(default_factory=lambda: version("shamba"))
    seed: int
    settings: dict[str, JsonValue]
    snapshot_hash: str | None
    simulated: bool
    data: dict[str, JsonValue]
    warnings: list[str]
    results: list[Result]


def record_run(store: Store, run: Run) -> None:
    """Keep a run. MLflow is a copy, so trouble there costs a warning and not the work."""
    store.files.write(f"{FOLDER}/{run.id}.json", run.model_dump_json(indent=1).encode())
    if importlib.util.find_spec("mlflow") is None:
        return
    try:
        _copy_to_mlflow(store, run)
    except Exception as error:  # from whichever store or client the URI names
        log.warning("Run %s is recorded, but MLflow did not take its copy: %s", run.id, error)


def read_runs(store: Store) -> list[Run]:
    """Give every run, oldest first."""
    names = [name for name in store.files.list(FOLDER) if name.endswith(".json")]
    return sorted((Run.model_validate_json(store.files.read(n)) for n in names), key=lambda r: r.at)


def _copy_to_mlflow(store: Store, run: Run) -> None:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    uri = os.environ.get("MLFLOW_TRACKING_URI") or (store.home.resolve() / "mlruns").as_uri()
    client = MlflowClient(uri)
    found = client.get_experiment_by_name(EXPERIMENT)
    experiment = found.experiment_id if found else client.create_experiment(EXPERIMENT)
    shared = run.model_dump(include={"command", "seed", "snapshot_hash", "simulated", "version"})
    for result in run.results:
        tags = {"shamba.run": run.id, "shamba.model": result.registered_as or ""}
        copy = client.create_run(experiment, tags=tags, run_name=result.name).info
        client.log_batch(
            copy.run_id,
            metrics=[
                Metric(name + suffix, value, copy.start_time, 0)
                for name, e in result.metrics.items()
                for suffix, value in [("", e.value), ("_low", e.low), ("_high", e.high)]
            ],
            params=[Param(name, str(value)) for name, value in (shared | run.settings).items()],
        )
        client.set_terminated(copy.run_id)
