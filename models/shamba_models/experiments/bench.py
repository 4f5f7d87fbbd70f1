"""One cohort and one set of folds, on which any number of models are tried alike."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property

from pydantic import JsonValue

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store
from shamba_models.aggregation.stage import Facts
from shamba_models.day_models.choices import PAYMENTS, Model
from shamba_models.day_models.workshop import Workshop
from shamba_models.evaluation import groups, metrics
from shamba_models.evaluation.estimates import Estimate
from shamba_models.experiments import checks
from shamba_models.experiments.assessment import Assessment, measure_all
from shamba_models.experiments.runs import Result, Run
from shamba_models.experiments.warning_time import Lookback
from shamba_models.series.base import Progress
from shamba_models.training.cohort import Cohort
from shamba_models.training.crossing import Crossing, nested_fits
from shamba_models.training.settings import TrainingSettings
from shamba_models.training.validation import Validation, validate

PAYMENTS_ALONE = "payments alone"


@dataclass(frozen=True)
class Effort:
    """How much work goes into a run. No effort skips a check."""

    folds: int = 5
    shuffles: int = 3
    most_days: int = 100_000
    quick: bool = False


QUICK = Effort(folds=3, shuffles=1, most_days=10_000, quick=True)


def effort_for(models: Sequence[Model], *, quick: bool, folds: int | None = None) -> Effort:
    """Series estimators take minutes a fit, so they are fitted 10 times, not 25."""
    if quick:
        return Effort(folds or QUICK.folds, QUICK.shuffles, QUICK.most_days, quick=True)
    if any(model.is_costly for model in models):
        return Effort(folds or 3, shuffles=1)
    return Effort(folds or 5)


@dataclass(frozen=True)
class Bench:
    store: Store
    cohort: Cohort
    settings: TrainingSettings
    effort: Effort = field(default_factory=Effort)
    seed: int = 0
    progress: Progress | None = None

    @cached_property
    def workshop(self) -> Workshop:
        return Workshop(
            self.cohort.days,
            self.cohort.settings,
            self.settings.options,
            self.seed,
            self.effort.quick,
            self.progress,
        )

    def crossing(self, stage: str = "", fits: int = 0) -> Crossing:
        """Give the folds, reporting each of so many fits as progress."""
        done = 0

        def after_fit() -> None:
            nonlocal done
            done += 1
            if self.progress is not None and stage:
                self.progress(stage, done, fits)

        cohort, effort = self.cohort, self.effort
        return Crossing(cohort, cohort.labels, effort.folds, self.seed, effort.most_days, after_fit)

    def facts_for(self, model: Model) -> Facts:
        """Give the parts of the book that a model's customer stage may read."""
        if model.name != PAYMENTS:
            return self.cohort.facts
        if "payments" not in self.cohort.facts:
            raise ShambaError(
                "Payments alone need dated labels, and loans with payments before those dates. "
                "Import them, or choose another model."
            )
        return {"payments": self.cohort.facts["payments"]}

    def validate(self, model: Model, crossing: Crossing | None = None) -> Validation:
        fits = nested_fits(self.effort.folds) * len(model.members)
        return validate(
            crossing or self.crossing(f"Cross-validating {model.name}", fits),
            self.workshop.learners(model),
            self.facts_for(model),
            model.verdict,
        )

    def measure(self, validation: Validation) -> dict[str, Estimate]:
        return measure_all(self.cohort, validation, self._payments, self._lookback, self.settings)

    def assess(self, model: Model, validation: Validation) -> Assessment:
        """Measure a validated model and, if it reads days, run the leakage checks."""
        found = self.measure(validation)
        if not model.reads_days:
            return Assessment(model.name, validation.probabilities, found)
        earlier = checks.earlier_cases(self.cohort)
        fits = checks.CHECK_FOLDS * (self.effort.shuffles + (earlier is not None))
        crossing = self.crossing(f"Checking {model.name} for leaks", fits)
        learner = self.workshop.blend(model, range(len(model.members)))
        outcomes = [
            checks.shuffle_check(crossing, learner, self.effort.shuffles),
            checks.lock_out_check(self.cohort, validation),
        ]
        if earlier is not None:
            found["later_period_auc"] = checks.later_period_auc(crossing, learner, earlier)
        return Assessment(model.name, validation.probabilities, found, outcomes)

    def baselines(self) -> list[Assessment]:
        """Give payments alone, where the book has payments."""
        if (alone := self._payments) is None:
            return []
        return [Assessment(PAYMENTS_ALONE, alone.probabilities, self.measure(alone))]

    def described(self) -> dict[str, JsonValue]:
        """Give every setting that bears on the results."""
        days = self.cohort.settings.model_dump(include={"min_coverage", "min_days", "slot_minutes"})
        return asdict(self.effort) | self.settings.model_dump(mode="json") | days

    def run(self, command: str, results: list[Result]) -> Run:
        return Run(
            command=command,
            at=self.store.now(),
            seed=self.seed,
            settings=self.described(),
            snapshot_hash=self.cohort.snapshot_hash,
            simulated=self.cohort.simulated,
            data=self.cohort.counts,
            warnings=self.warnings(),
            results=results,
        )

    def warnings(self) -> list[str]:
        """Give what a reader must know before trusting any figure from this cohort."""
        defaulters = len(set(self.cohort.customers[self.cohort.labels == 1]))
        few = metrics.few_defaults_warning([1] * defaulters)
        found = [*self.cohort.warnings, *([few] if few else [])]
        if defaulters < groups.MIN_DEFAULTS:
            found.append(
                "Defaults are too few to set thresholds for good payers and the riskiest: "
                f"that takes {groups.MIN_DEFAULTS}."
            )
        return found

    @cached_property
    def _payments(self) -> Validation | None:
        if (payments := self.cohort.payments_at_label) is None:
            return None
        learners = self.workshop.learners(Model.named(PAYMENTS))
        return validate(self.crossing(), learners, {"payments": payments})

    @cached_property
    def _lookback(self) -> Lookback | None:
        return Lookback.fetch(self.store, self.cohort, self.settings.current_up_to_days)
