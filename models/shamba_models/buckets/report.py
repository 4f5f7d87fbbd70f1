"""The report on risk buckets."""

from sklearn.decomposition import PCA

from shamba_featurestore.report import Report
from shamba_featurestore.report.charts import GUIDE
from shamba_models.buckets.choice import Choice
from shamba_models.buckets.grouping import Buckets, as_points
from shamba_models.buckets.split_models import SplitComparison
from shamba_models.tabular.drawing import draw_intervals, percent, start_report
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.report import add_left_out

_MOST_DOTS = 1500


def buckets_report(
    table: LoanTable, found: Buckets, comparison: SplitComparison | None = None
) -> Report:
    report = start_report(
        "Risk buckets",
        f"{len(table.labels):,} rows in {len(found.buckets)} buckets, by k-means on "
        f"{len(found.scaler.fields)} scaled fields. Outcomes play no part in the grouping.",
        simulated=table.simulated,
    )
    report.table(bucket_rows(found))
    with report.chart("Default rate", x="share who defaulted, with its 95% interval") as axes:
        names = [f"bucket {bucket.number}" for bucket in found.buckets]
        draw_intervals(axes, names, {"": [bucket.default_rate for bucket in found.buckets]})
    _add_map(report, table, found)
    _add_choice(report, found.choice)
    if comparison:
        report.heading(f"A {comparison.model} model for each bucket")
        report.text(f"{comparison.verdict} Both are judged on the same held-out loans.")
        report.figures(
            {
                "AUC, one for all": str(comparison.one_for_all),
                "AUC, one a bucket": str(comparison.one_a_bucket),
                "Gain": str(comparison.gain),
            }
        )
    report.heading("Fields")
    add_left_out(report, table)
    return report


def bucket_rows(found: Buckets) -> list[dict[str, object]]:
    return [
        {
            "Bucket": bucket.number,
            "Rows": bucket.customers,
            "Defaulted": percent(bucket.default_rate),
            "What sets it apart": bucket.description,
        }
        for bucket in found.buckets
    ]


def _add_map(report: Report, table: LoanTable, found: Buckets) -> None:
    sample = table.inputs.sample(min(len(table.inputs), _MOST_DOTS), random_state=0)
    points, numbers = as_points(found.scaler, sample), found.assign(sample)
    places = PCA(min(2, points.shape[1]), random_state=0).fit_transform(points)
    with report.chart("The buckets, flattened", x="first principal axis", y="second") as axes:
        for bucket in found.buckets:
            own = places[numbers == bucket.number]
            axes.plot(own[:, 0], own[:, -1], ".", markersize=4, alpha=0.6, label=str(bucket.number))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=3, handletextpad=0)


def _add_choice(report: Report, choice: Choice) -> None:
    report.heading("How many buckets")
    report.figures({"Elbow": choice.elbow, "Silhouette": choice.silhouette, "Gap": choice.gap})
    report.text(
        "The three rules often disagree. A silhouette under about 0.25, or a gap that chooses 1, "
        "means that the buckets are slices of one cloud rather than separate kinds of customer."
    )
    tried = choice.candidates
    curves: list[tuple[str, str, int, list[float | None], list[float] | None]] = [
        ("Elbow", "mean squared distance", choice.elbow, [c.inertia for c in tried], None),
        ("Silhouette", "mean silhouette", choice.silhouette, [c.silhouette for c in tried], None),
        ("Gap statistic", "gap", choice.gap, [c.gap for c in tried], [c.gap_error for c in tried]),
    ]
    for title, measure, chosen, values, errors in curves:
        with report.chart(title, x="buckets", y=measure) as axes:
            heights = [float("nan") if value is None else value for value in values]
            axes.errorbar([c.k for c in tried], heights, errors, marker="o", markersize=4)
            axes.axvline(chosen, color=GUIDE, linestyle="--")
            axes.set_xticks([c.k for c in tried])
