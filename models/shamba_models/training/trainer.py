"""Train a day model on a bench's cohort, or adopt a graph made elsewhere, and register it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shamba_featurestore.errors import ShambaError
from shamba_models.aggregation.stage import sigmoid
from shamba_models.bundle import Bundle, Reference
from shamba_models.bundle.probes import Arrays
from shamba_models.day_models.choices import Model
from shamba_models.day_models.learner import export
from shamba_models.day_models.series import SeriesLearner
from shamba_models.day_models.topics import Topics
from shamba_models.evaluation.chance import check_beats_chance
from shamba_models.evaluation.metrics import Floats
from shamba_models.experiments.assessment import Assessment
from shamba_models.experiments.bench import Bench
from shamba_models.experiments.runs import record_run
from shamba_models.registry import Registry
from shamba_models.series.base import ServedClassifier
from shamba_models.serving.arrays import DayArrays
from shamba_models.serving.day_graph import DayGraph
from shamba_models.serving.manifest import DayManifest, Topic
from shamba_models.training.calibration import Calibration, calibrate
from shamba_models.training.validation import Validation

_EXAMPLES = 2000


@dataclass(frozen=True)
class Candidate:
    """A graph that has been judged and calibrated, and is ready for the registry."""

    graph: bytes
    description: str
    days: DayArrays
    reference: Reference
    assessment: Assessment
    calibration: Calibration
    facts: dict[str, str] = field(default_factory=dict)


def train(bench: Bench, model: Model) -> Bundle:
    """Cross-validate, check for leaks, fit on every customer, export and register."""
    for learner in bench.workshop.learners(model):
        if isinstance(learner, SeriesLearner) and not isinstance(
            learner.estimator(), ServedClassifier
        ):
            raise ShambaError(f'"{learner.name}" cannot be served. Try it with `shamba compare`.')
    validation = bench.validate(model)
    assessment = bench.assess(model, validation)
    calibration = calibrate_on_all(bench, model, validation)

    crossing = bench.crossing(f"Fitting {model.name} on every customer", fits=1)
    learner = bench.workshop.blend(model, calibration.members)
    fitted = learner.fit(crossing.lesson(np.ones(len(bench.cohort), bool)))
    crossing.after_fit()

    def predict(arrays: Arrays) -> Floats:
        return sigmoid(np.outer(fitted.predict(arrays), [-1, 1]))

    kept = [model.members[index] for index in calibration.members]
    days = bench.workshop.arrays(max(member.span_days for member in kept))
    graph = export(fitted, days.inputs, len(Topics(days.settings).all)).SerializeToString()
    description = model.description
    if len(kept) < len(model.members):
        description += f". The folds chose {kept[0].name}:{kept[0].span_days}"
    reference = Reference(examples(days), predict)
    return register(
        bench,
        Candidate(graph, description, days, reference, assessment, calibration, fitted.describe()),
    )


def calibrate_on_all(bench: Bench, model: Model, validation: Validation) -> Calibration:
    """Fit the aggregation and stage to be served, on every customer's held-out day logits."""
    cohort, facts = bench.cohort, bench.facts_for(model)
    everyone = np.ones(len(cohort), bool)
    return calibrate(
        cohort.timeline, validation.logits, facts, cohort.labels, everyone, model.verdict
    )


def examples(days: DayArrays) -> Arrays:
    """Give a spread of real inputs."""
    return days.take(np.unique(np.linspace(0, len(days) - 1, _EXAMPLES).astype(np.int64)))


def register(bench: Bench, candidate: Candidate, warnings: Sequence[str] = ()) -> Bundle:
    """Write the manifest, put the bundle in the registry and record the run."""
    cohort, assessment = bench.cohort, candidate.assessment
    manifest = DayManifest(
        name=assessment.name,
        description=candidate.description,
        created_at=bench.store.now(),
        simulated=cohort.simulated,
        snapshot_hash=cohort.snapshot_hash,
        seed=bench.seed,
        options=bench.described(),
        data=cohort.counts | candidate.facts,
        metrics=assessment.metrics,
        checks=assessment.checks,
        warnings=[*warnings, *bench.warnings(), *_no_skill(assessment)],
        inputs=candidate.days.inputs,
        topics=_topics(candidate),
        aggregation=candidate.calibration.aggregation,
        stage=candidate.calibration.stage,
        base_rate=float(cohort.labels.mean()),
        horizon_days=cohort.horizon_days,
    )
    bundle = Registry(bench.store).register(Bundle(manifest, candidate.graph), candidate.reference)
    results = [assessment.result(bundle.manifest.id), *(a.result() for a in bench.baselines())]
    record_run(bench.store, bench.run("train", results))
    return bundle


def _no_skill(assessment: Assessment) -> list[str]:
    check = check_beats_chance(assessment.metrics["auc"])
    return [] if check.passed else [check.detail]


def _topics(candidate: Candidate) -> tuple[Topic, ...]:
    """Give the graph's topics, each with what it adds on a typical day."""
    inputs, topics = candidate.days.inputs, Topics(candidate.days.settings)
    graph = DayGraph(candidate.graph, inputs, topics.all)
    chosen = topics.all if graph.explains_itself else topics.to_hide
    scores = DayGraph(candidate.graph, inputs, chosen).score([examples(candidate.days)])
    return tuple(
        topic.model_copy(update={"typical": float(moved.mean())})
        for topic, moved in zip(chosen, scores.contributions.T, strict=True)
        # Hiding inputs that the graph never reads would only cost time.
        if graph.explains_itself or moved.any()
    )
