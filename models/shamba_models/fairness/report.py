"""A fairness audit as part of a report."""

from collections.abc import Sequence

from shamba_featurestore.report import Report
from shamba_models.fairness.audit import SMALL_GROUP, Audit
from shamba_models.tabular.drawing import draw_intervals, percent


def add_fairness(report: Report, audits: Sequence[Audit], cut_off: float) -> None:
    report.heading("Fairness")
    report.text(
        f"Applicants below {cut_off:.1%} are approved. Groups that default at different rates "
        "cannot have equal approval rates, equal error rates and true probabilities all at once: "
        "a gap is a question for the lender, not a verdict. Intervals are 95%. Groups under "
        f"{SMALL_GROUP} are shown but not judged."
    )
    for audit in audits:
        for finding in audit.findings:
            report.warning(finding)
        report.figures(
            {
                f"{audit.field}: lowest approval rate over highest": audit.approval_ratio,
                f"{audit.field}: widest gap in an error rate": percent(audit.error_gap),
            }
        )
        report.table(group_rows(audit))
        names = [group.group for group in audit.groups]
        with report.chart(f"Decisions by {audit.field}", x="share") as axes:
            draw_intervals(
                axes,
                names,
                {
                    "approved": [group.approved for group in audit.groups],
                    "good payers declined": [group.good_payers_declined for group in audit.groups],
                    "defaulters approved": [group.defaulters_approved for group in audit.groups],
                },
            )
        with report.chart(f"Calibration by {audit.field}", x="default rate") as axes:
            draw_intervals(
                axes,
                names,
                {
                    "seen": [group.default_rate for group in audit.groups],
                    "predicted": [group.predicted_default_rate for group in audit.groups],
                },
            )


def group_rows(audit: Audit) -> list[dict[str, object]]:
    return [
        {
            audit.field: group.group,
            "Applicants": group.applicants,
            "Approved": percent(group.approved),
            "Good payers declined": percent(group.good_payers_declined),
            "Defaulters approved": percent(group.defaulters_approved),
            "Predicted to default": percent(group.predicted_default_rate),
            "Defaulted": percent(group.default_rate),
        }
        for group in audit.groups
    ]
