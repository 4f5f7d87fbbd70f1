"""The report of an applicant model's training run."""

from importlib.util import find_spec

import numpy as np

from shamba_featurestore.report import Report
from shamba_featurestore.report.charts import GUIDE
from shamba_models.evaluation.curves import add_calibration, add_precision_recall, add_roc
from shamba_models.fairness.audit import audit_fairness
from shamba_models.fairness.report import add_fairness
from shamba_models.tabular.cut_off import judge
from shamba_models.tabular.drawing import label_rows, percent, start_report
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.training import Run

_MOST_FIELDS_DRAWN = 14


def training_report(run: Run) -> Report:
    table, own = run.table, run.trials[run.name]
    report = start_report(
        f"Applicant model: {run.name}",
        f"{len(table.labels):,} loans, {table.labels.sum():,.0f} defaults, "
        f"{len(run.model.fields_)} fields. Five folds by customer; every figure is held out.",
        simulated=table.simulated,
    )
    for warning in [check.detail for check in run.checks if not check.passed] + run.warnings:
        report.warning(warning)
    report.figures(
        {
            "AUC, random split": own.metrics["auc"].value,
            **({"AUC, latest loans": own.later.auc.value} if own.later else {}),
            "Cut-off": percent(run.costs.cut_off),
            "Approved": percent(own.decisions.approval_rate),
            "Of those, defaulted": percent(own.decisions.default_rate),
        }
    )
    _add_ranking(report, run)
    _add_decisions(report, run)
    _add_fields(report, run)
    if table.protected.shape[1] and find_spec("fairlearn"):
        probabilities, cut_off = own.validation.probabilities, run.costs.cut_off
        audits = audit_fairness(table.protected, probabilities, table.labels, cut_off=cut_off)
        add_fairness(report, audits, cut_off)
    elif table.protected.shape[1]:
        report.warning("Protected fields were not audited. For that, run: pip install '.[credit]'")
    report.heading("Checks")
    report.table({"Check": c.name, "Passed": c.passed, "Result": c.detail} for c in run.checks)
    return report


def ranking_rows(run: Run) -> list[dict[str, object]]:
    return [
        {
            "Model": name,
            "AUC, random split": str(trial.metrics["auc"]),
            **({"AUC, latest loans": str(trial.later.auc)} if trial.later else {}),
            "AUC's spread over folds": float(trial.validation.fold_aucs.std(ddof=1)),
            "Average precision": trial.metrics["average_precision"].value,
            "Brier score": trial.metrics["brier"].value,
        }
        for name, trial in run.trials.items()
    ]


def decision_rows(run: Run) -> list[dict[str, object]]:
    return [
        {
            "Model": name,
            "Approved": percent(trial.decisions.approval_rate),
            "Of those, defaulted": percent(trial.decisions.default_rate),
            "Precision": trial.decisions.precision,
            "Recall": trial.decisions.recall,
            "F1": trial.decisions.f1,
            "Cost an applicant": trial.decisions.cost,
        }
        for name, trial in run.trials.items()
    ]


def add_left_out(report: Report, table: LoanTable) -> None:
    """Say which columns were not used, and why."""
    reasons = table.left_out_by_reason()
    report.table({"Not used": ", ".join(columns), "Why": why} for why, columns in reasons.items())


def _add_ranking(report: Report, run: Run) -> None:
    report.heading("Ranking and calibration")
    report.table(ranking_rows(run))
    if later := run.trials[run.name].later:
        report.text(
            f"The later-period test trains on earlier loans, of which "
            f"{later.earlier_default_rate:.1%} defaulted, and tests on the latest {later.loans:,}. "
            f"Of those, {later.default_rate:.1%} defaulted, where {run.name} expected "
            f"{later.predicted_default_rate:.1%}."
        )
    if run.table.propensity is not None:
        report.text("Tables weight each loan by its inverse propensity. These curves do not.")
    scores = {n: t.validation.probabilities for n, t in run.trials.items() if n != "always-repays"}
    for add_chart in (add_roc, add_precision_recall, add_calibration):
        add_chart(report, run.table.labels, scores)
    with report.chart("Held-out probabilities", x="probability of default", y="loans") as axes:
        probabilities = run.trials[run.name].validation.probabilities
        outcomes = [probabilities[run.table.labels == label] for label in (0, 1)]
        axes.hist(outcomes, bins=25, stacked=True, label=["repaid", "defaulted"])
        axes.axvline(run.costs.cut_off, color=GUIDE, linestyle="--", label="cut-off")


def _add_decisions(report: Report, run: Run) -> None:
    costs, table = run.costs, run.table
    report.heading("Deciding")
    report.text(
        f"Approving a defaulter costs {costs.default:g} and declining a good payer "
        f"{costs.declined_good:g}, so a loan is worth making below {costs.cut_off:.1%}. Precision, "
        "recall and F1 take a decline as a call of default."
    )
    report.table(decision_rows(run))
    probabilities, weights = run.trials[run.name].validation.probabilities, table.weights
    cut_offs = np.linspace(0, 1, 101)
    judged = [judge(table.labels, (probabilities >= c) * 1.0, weights, costs) for c in cut_offs]
    with report.chart("Cost of each cut-off", x="cut-off", y="cost an applicant") as axes:
        axes.plot(cut_offs, [decisions.cost for decisions in judged])
        axes.axvline(costs.cut_off, color=GUIDE, linestyle="--", label="chosen from the costs")
    with report.chart(
        "Approvals against defaults", x="share approved", y="their default rate"
    ) as axes:
        steady = [decisions for decisions in judged if decisions.approval_rate >= 0.05]
        axes.plot([d.approval_rate for d in steady], [d.default_rate for d in steady])


def _add_fields(report: Report, run: Run) -> None:
    report.heading("Fields")
    importance = run.trials[run.name].validation.importance.head(_MOST_FIELDS_DRAWN)
    with report.chart("What the model relies on", x="AUC lost when shuffled", wide=True) as axes:
        axes.barh(range(len(importance)), importance.to_numpy())
        label_rows(axes, list(importance.index))
    if (card := getattr(run.model, "card_", None)) is not None:
        report.table(
            card.rename(columns=str.capitalize).to_dict("records"),
            "The scorecard. 600 points mean 50 good payers to a default; 20 more double the odds.",
        )
    add_left_out(report, run.table)
