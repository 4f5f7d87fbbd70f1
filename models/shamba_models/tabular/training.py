"""A training run for an applicant model: validate, check, fit, export and register."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store
from shamba_models.bundle import Bundle, Check, Manifest, Reference
from shamba_models.catalogue import MODELS
from shamba_models.evaluation.chance import check_beats_chance
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.metrics import few_defaults_warning
from shamba_models.experiments import runs
from shamba_models.registry import Registry
from shamba_models.tabular.base import TableClassifier
from shamba_models.tabular.checks import check_chance_labels
from shamba_models.tabular.cut_off import Costs, Decisions, judge
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.manifest import ApplicantManifest
from shamba_models.tabular.scorer import typical_values
from shamba_models.tabular.validation import (
    CrossValidation,
    LaterPeriod,
    cross_validate,
    estimate_all,
    fit,
    later_period,
)

BASELINES = ("logistic", "always-repays")


@dataclass(frozen=True)
class Trial:
    """One model's results on loans that it had not seen."""

    validation: CrossValidation
    metrics: dict[str, Estimate]
    decisions: Decisions
    later: LaterPeriod | None


@dataclass(frozen=True)
class Run:
    name: str
    model: TableClassifier
    """Fitted on every labelled loan."""
    table: LoanTable
    costs: Costs
    seed: int
    trials: dict[str, Trial]
    """The model's own, then those that it was compared with."""
    checks: list[Check]
    warnings: list[str]


def train_applicants(
    table: LoanTable,
    name: str = "table-best",
    *,
    compare: Sequence[str] = BASELINES,
    costs: Costs | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> Run:
    """Train one model, and try others on the same folds. One that learns chance labels fails."""
    table, costs = table.labelled(), costs or Costs()
    trials = {}
    for tried in dict.fromkeys([name, *compare]):
        progress(f"Validating {tried}")
        trials[tried] = _try(tried, table, costs, seed, importance=tried == name)

    progress("Trying labels drawn by chance")
    chance = check_chance_labels(name, table, seed)
    if not chance.passed:
        raise ShambaError(f"{name} learnt from chance labels, so the run failed. {chance.detail}")
    progress(f"Fitting {name} on every loan")
    return Run(
        name=name,
        model=fit(name, table, seed),
        table=table,
        costs=costs,
        seed=seed,
        trials=trials,
        checks=[chance, check_beats_chance(trials[name].metrics["auc"])],
        warnings=_warnings(table, trials[name]),
    )


def register(store: Store, run: Run) -> Bundle:
    """Export the run's model, and add it to the registry if the graph gives the same answers."""
    model, table, trial = run.model, run.table, run.trials[run.name]
    coded = model.code(table.inputs)
    manifest = ApplicantManifest(
        name=run.name,
        description=MODELS[run.name].description,
        created_at=store.now(),
        simulated=table.simulated,
        snapshot_hash=table.snapshot_hash,
        seed=run.seed,
        options={"default_cost": run.costs.default, "decline_cost": run.costs.declined_good},
        data={"loans": len(table.labels), "defaults": int(table.labels.sum())},
        metrics=trial.metrics
        | ({"AUC on the latest loans": trial.later.auc} if trial.later else {}),
        checks=run.checks,
        warnings=run.warnings,
        fields=model.fields_,
        typical=typical_values(coded),
        cut_off=run.costs.cut_off,
    )
    reference = Reference(
        {"fields": coded}, lambda inputs: model.predict_coded(inputs["fields"].astype(np.float32))
    )
    graph = model.to_onnx().SerializeToString()
    bundle = Registry(store).register(Bundle(manifest, graph), reference)
    _record(store, run, bundle.manifest)
    return bundle


def _record(store: Store, run: Run, manifest: Manifest) -> None:
    own = runs.Result(
        name=run.name, registered_as=manifest.id, metrics=manifest.metrics, checks=run.checks
    )
    others = [
        runs.Result(name=n, metrics=t.metrics) for n, t in run.trials.items() if n != run.name
    ]
    shared = manifest.model_dump(include={"seed", "snapshot_hash", "simulated", "data", "warnings"})
    record = runs.Run(
        command="credit train",
        at=manifest.created_at,
        settings=manifest.options,
        results=[own, *others],
        **shared,
    )
    runs.record_run(store, record)


def _try(name: str, table: LoanTable, costs: Costs, seed: int, *, importance: bool) -> Trial:
    validation = cross_validate(name, table, seed=seed, importance=importance)
    probabilities = validation.probabilities
    declined = (probabilities >= costs.cut_off).astype(np.float64)
    if name == "always-repays":
        # As a baseline it approves everyone, and the folds' slightly different rates rank nobody.
        probabilities, declined = np.full_like(declined, probabilities.mean()), declined * 0
    return Trial(
        validation=CrossValidation(probabilities, validation.fold_aucs, validation.importance),
        metrics=estimate_all(table, probabilities),
        decisions=judge(table.labels, declined, table.weights, costs),
        later=later_period(name, table, seed),
    )


def _warnings(table: LoanTable, trial: Trial) -> list[str]:
    notes = [
        f"{leak.column} {leak.reason} (alone, its AUC is {leak.auc:.3f}). "
        + (
            "It was kept as asked: be sure that it is known when an applicant applies."
            if leak.column in table.inputs
            else "It was left out. If it is known when an applicant applies, see --keep."
        )
        for leak in table.leaks
    ]
    if used := [name for name in table.protected.columns if name in table.inputs]:
        notes.append(f"The model learns from {', '.join(used)}, as asked. Check that it may.")
    if few := few_defaults_warning(table.labels):
        notes.append(few)
    later, random_split = trial.later, trial.metrics["auc"]
    if later and later.auc.high < random_split.value:
        notes.append(
            f"The AUC falls from {random_split.value:.3f} on a random split to "
            f"{later.auc.value:.3f} on the latest loans. Expect the lower figure."
        )
    if table.days is not None and not later:
        notes.append("There is no later-period test: a period has too few defaults or repayments.")
    return notes
