"""The standard charts of a report, each drawing several models' held-out probabilities."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_curve, roc_curve

from shamba_featurestore.report import Report
from shamba_featurestore.report.charts import GUIDE
from shamba_models.evaluation.metrics import calibration_bins


def add_roc(report: Report, labels: ArrayLike, scores: Mapping[str, ArrayLike]) -> None:
    """Add ROC curves, beside the diagonal of chance."""
    with report.chart("ROC", x="share of good payers flagged", y="share of defaults caught") as ax:
        ax.plot([0, 1], [0, 1], color=GUIDE, linestyle=":")
        for name, probabilities in scores.items():
            flagged, caught, _ = roc_curve(labels, probabilities)
            ax.plot(flagged, caught, label=name)


def add_precision_recall(
    report: Report, labels: ArrayLike, scores: Mapping[str, ArrayLike]
) -> None:
    """Add precision-recall curves, beside the base rate."""
    with report.chart(
        "Precision and recall", x="share of defaults caught", y="share of the flagged who default"
    ) as ax:
        ax.axhline(float(np.mean(np.asarray(labels))), color=GUIDE, linestyle=":")
        for name, probabilities in scores.items():
            precision, recall, _ = precision_recall_curve(labels, probabilities)
            ax.step(recall[:-1], precision[:-1], where="post", label=name)
        ax.set(xlim=(0, 1), ylim=(0, 1.02))


def add_calibration(report: Report, labels: ArrayLike, scores: Mapping[str, ArrayLike]) -> None:
    """Add seen against predicted default rates, over bins of like scores."""
    y = np.asarray(labels, dtype=float)
    with report.chart("Calibration", x="predicted default rate", y="seen default rate") as ax:
        ax.axline((0, 0), slope=1, color=GUIDE, linestyle=":")
        for name, probabilities in scores.items():
            predicted = np.asarray(probabilities, dtype=float)
            bins = calibration_bins(predicted)
            members = [bins == b for b in np.unique(bins)]
            ax.plot(
                [predicted[rows].mean() for rows in members],
                [y[rows].mean() for rows in members],
                marker="o",
                markersize=4,
                label=name,
            )
