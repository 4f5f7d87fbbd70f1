"""The reports on unusual customers and unusual days."""

import numpy as np
import pandas as pd

from shamba_featurestore.report import Report
from shamba_featurestore.report.charts import GUIDE
from shamba_models.anomalies.days import HOURS, UnusualDays
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.metrics import auc
from shamba_models.tabular.drawing import percent, start_report
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.report import add_left_out
from shamba_models.tabular.validation import estimate_on

CAUTION = (
    "Unusual is a prompt to look, never a verdict: a typing error, a broken probe and a thriving "
    "farm are all unusual. A score above 1 is past the threshold, which was set on held-out rows "
    "of good customers."
)
_LISTED, _DRAWN = 25, 6


def default_auc(table: LoanTable, ranked: pd.DataFrame) -> Estimate | None:
    """Say how well being unusual ranks defaults, where both outcomes are known."""
    known = ~np.isnan(table.labels)
    if len(np.unique(table.labels[known])) < 2:
        return None
    return estimate_on(table.take(known), auc, ranked["score"].sort_index().to_numpy()[known])


def customers_report(table: LoanTable, ranked: pd.DataFrame) -> Report:
    report = start_report(
        "Unusual customers",
        f"{len(ranked):,} rows, each scored by an autoencoder that had not seen it.",
        simulated=table.simulated,
    )
    report.text(CAUTION)
    outcomes = ranked["defaulted"].map({0: "repaid", 1: "defaulted"}).fillna("not yet judged")
    flagged = ranked.groupby(outcomes)["unusual"].mean()
    found = default_auc(table, ranked)
    report.figures(
        {
            "Unusual": int(ranked["unusual"].sum()),
            **{
                f"{str(outcome).capitalize()}: share unusual": percent(share)
                for outcome, share in flagged.items()
            },
            **({"AUC for default": str(found)} if found else {}),
        }
    )
    _add_scores(report, ranked["score"], outcomes)
    report.table(
        (
            {"Customer": customer, "Score": score, "Outcome": outcome, "What stands out": text}
            for customer, score, text, outcome in ranked.assign(outcome=outcomes)
            .head(_LISTED)[["customer", "score", "stands_out", "outcome"]]
            .to_numpy()
        ),
        "The most unusual",
    )
    add_left_out(report, table)
    return report


def days_report(found: UnusualDays, *, simulated: bool) -> Report:
    ranked = found.ranked
    report = start_report(
        "Unusual days",
        f"{len(ranked):,} days of {ranked['device'].nunique():,} devices, each scored by an "
        "autoencoder that saw no day of its device.",
        simulated=simulated,
    )
    report.text(CAUTION)
    unusual = ranked[ranked["unusual"]]
    report.figures({"Unusual days": len(unusual), "Devices with one": unusual["device"].nunique()})
    _add_scores(report, ranked["score"], pd.Series("days", ranked.index))
    # One stuck probe would otherwise fill the page.
    worst = ranked.drop_duplicates("device").head(_LISTED)
    counts = unusual["device"].value_counts()
    report.table(
        (
            {
                "Device": device,
                "Day": str(day),
                "Score": score,
                "Its unusual days": int(counts.get(device, 0)),
                "What stands out": text,
            }
            for device, day, score, text in worst[
                ["device", "day", "score", "stands_out"]
            ].to_numpy()
        ),
        "Each device's most unusual day",
    )
    for row, device, day, channel in (
        worst.head(_DRAWN).reset_index()[["index", "device", "day", "channel"]].to_numpy()
    ):
        with report.chart(f"{device}, {day}", x="hour", y=channel) as axes:
            place = row, found.channels.index(channel)
            axes.plot(range(HOURS), found.seen[place], marker=".", label="seen")
            axes.plot(range(HOURS), found.expected[place], label="nearest normal day")
    return report


def _add_scores(report: Report, scores: pd.Series, kinds: pd.Series) -> None:
    logs = pd.Series(np.log10(scores.clip(lower=0.01)))
    bins = list(np.linspace(logs.min(), max(logs.max(), 0.1), 40))
    with report.chart("Scores", x="score", y="share of each kind", wide=True) as axes:
        for kind, own in reversed(list(logs.groupby(kinds))):
            shares = np.full(len(own), 1 / len(own))
            axes.hist(10**own, [10**b for b in bins], weights=shares, alpha=0.55, label=str(kind))
        axes.axvline(1, color=GUIDE, linestyle="--", label="threshold")
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
