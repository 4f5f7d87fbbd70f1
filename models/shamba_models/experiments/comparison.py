"""Several models on one cohort and the same folds, as a table and as a page."""

from dataclasses import dataclass

from shamba_featurestore.report import Report
from shamba_models.day_models.choices import Model
from shamba_models.evaluation import curves
from shamba_models.evaluation.names import FIGURES, SIMULATED, show
from shamba_models.experiments.assessment import Assessment
from shamba_models.experiments.bench import Bench
from shamba_models.experiments.runs import Run, record_run

TABLES = {
    "Ranking": ("auc", "gain_over_payments", "days_alone_auc", "later_period_auc"),
    "Probabilities": ("average_precision", "brier", "calibration_error"),
    "Good payers": ("good_payers_share", "good_payers_precision"),
    "The riskiest": ("riskiest_share", "riskiest_precision", "defaults_caught", "warning_days"),
}


@dataclass(frozen=True)
class Comparison:
    bench: Bench
    assessments: list[Assessment]
    """Best AUC first."""
    run: Run

    def table(self, title: str) -> list[dict[str, object]]:
        """Give one of `TABLES`, without the figures that no model has."""
        keys = [key for key in TABLES[title] if any(key in a.metrics for a in self.assessments)]
        return [
            {"Model": a.name} | {FIGURES[key]: show(key, a.metrics.get(key)) for key in keys}
            for a in self.assessments
            if keys
        ]

    def checks(self) -> list[dict[str, object]]:
        return [
            {"Model": a.name, "Check": check.name, "Passed": check.passed, "Finding": check.detail}
            for a in self.assessments
            for check in a.checks
        ]

    def warnings(self) -> list[str]:
        """Give what to read before any figure."""
        failed = [
            f'{a.name} failed the check "{check.name}". {check.detail}'
            for a in self.assessments
            for check in a.checks
            if not check.passed
        ]
        return [SIMULATED] * self.run.simulated + failed + self.run.warnings

    def verdict(self) -> str:
        """Say in a sentence whether anything beat payment history."""
        gains = [(a.metrics.get("gain_over_payments"), a.name) for a in self.assessments]
        known = [(gain, name) for gain, name in gains if gain is not None]
        if not known:
            return "Without dated labels and earlier payments, there is no gain to measure."
        gain, name = max(known, key=lambda pair: pair[0].low)
        if gain.low > 0:
            return f"{name} gains {gain} in AUC over payments alone."
        return "No model shows a gain over payments alone: no interval lies wholly above zero."

    def report(self) -> Report:
        run, cohort, settings = self.run, self.bench.cohort, self.bench.settings
        report = Report(
            "Model comparison",
            f"Run {run.id}, {run.at:%d %B %Y}. Snapshot {cohort.snapshot_hash[:12]}, "
            f"seed {run.seed}, {self.bench.effort.folds} folds by customer.",
        )
        for warning in self.warnings():
            report.warning(warning)
        report.figures({name: run.data[name] for name in ("Customers", "Defaults", "Days")})
        report.heading("Ranking")
        report.text(
            f"{self.verdict()} Every figure is for customers that the model had not seen, with "
            "a 95% interval. A model that reads days also reads the payments and the survey."
        )
        report.table(self.table("Ranking"))
        drawn = {a.name: a.probabilities for a in self.assessments if a.probabilities.std() > 1e-9}
        curves.add_roc(report, cohort.labels, drawn)
        curves.add_precision_recall(report, cohort.labels, drawn)
        report.heading("Probabilities")
        report.table(self.table("Probabilities"))
        curves.add_calibration(report, cohort.labels, drawn)
        self._add_intervals(report)

        report.heading("The groups to act on")
        report.text(
            "Both thresholds were chosen on training folds: for good payers, the widest that "
            f"kept {settings.good_payer_precision:.0%} repaying; for the riskiest, the top "
            f"{settings.riskiest_share:.0%}. Days of warning run from a caught defaulter's entry "
            f"into that group until they were over {settings.current_up_to_days} days past due."
        )
        if not self.table("The riskiest"):
            report.text("Defaults are too few to set either threshold.")
        report.table(self.table("Good payers"), "Good payers")
        report.table(self.table("The riskiest"), "The riskiest")

        report.heading("Leakage checks")
        report.table(self.checks())
        report.heading("The data")
        report.table({"Fact": name, "Value": value} for name, value in run.data.items())
        return report

    def _add_intervals(self, report: Report) -> None:
        with report.chart("AUC, with its 95% interval", x="AUC") as axes:
            for place, assessment in enumerate(reversed(self.assessments)):
                auc = assessment.metrics["auc"]
                axes.plot([auc.low, auc.high], [place, place], color="C0", linestyle="-")
                axes.plot(auc.value, place, marker="o", color="C0")
            names = [assessment.name for assessment in reversed(self.assessments)]
            axes.set_yticks(range(len(names)), names)


def compare(bench: Bench, models: list[Model]) -> Comparison:
    """Judge the models beside payments alone, and record the run. Nothing is registered."""
    for model in models:
        bench.workshop.learners(model)  # One that cannot run is told before the others' work.
    assessments = [bench.assess(model, bench.validate(model)) for model in models]
    assessments += bench.baselines()
    assessments.sort(key=lambda assessment: -assessment.metrics["auc"].value)
    run = bench.run("compare", [assessment.result() for assessment in assessments])
    record_run(bench.store, run)
    return Comparison(bench, assessments, run)
