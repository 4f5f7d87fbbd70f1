"""Each figure of a manifest or a run, in the words that tables and cards use for it."""

from collections.abc import Mapping

from shamba_models.evaluation.estimates import Estimate

SIMULATED = (
    "Trained on simulated data. This shows that the machinery works, not that pumps predict "
    "repayment. Do not judge a real borrower by it."
)

FIGURES = {
    "auc": "AUC",
    "gain_over_payments": "AUC gain over payments alone",
    "days_alone_auc": "AUC of the days alone",
    "later_period_auc": "AUC of the days alone, on a later period",
    "average_precision": "Average precision",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "good_payers_share": "Share called good payers",
    "good_payers_precision": "Of those, repaid",
    "riskiest_share": "Share called riskiest",
    "riskiest_precision": "Of those, defaulted",
    "defaults_caught": "Defaults caught",
    "warning_days": "Days of warning",
}


def figure_rows(metrics: Mapping[str, Estimate]) -> list[dict[str, object]]:
    """Lay one model's figures out as a table, known figures first."""
    keys = [*(key for key in FIGURES if key in metrics), *(k for k in metrics if k not in FIGURES)]
    return [
        {"Figure": FIGURES.get(key, key), "Held out (95% interval)": show(key, metrics[key])}
        for key in keys
    ]


def show(key: str, estimate: Estimate | None) -> str | None:
    """Write a figure as its kind is usually read: days whole, shares in per cent."""
    if estimate is None:
        return None
    if key.endswith("_days"):
        return f"{estimate.value:.0f} ({estimate.low:.0f} to {estimate.high:.0f})"
    if key.startswith(("good_payers", "riskiest", "defaults_caught")):
        return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"
    return str(estimate)
