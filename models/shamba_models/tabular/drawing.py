"""What the credit reports share: their opening, rates in words, and charts of intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from shamba_featurestore.report import Report
from shamba_models.evaluation.estimates import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIMULATED = (
    "The data are simulated. This shows that the machinery works, and says nothing about real "
    "borrowers."
)
_LONGEST = 34


def start_report(title: str, subtitle: str, *, simulated: bool) -> Report:
    report = Report(title, subtitle)
    if simulated:
        report.warning(SIMULATED)
    return report


def percent(rate: Estimate | float | None) -> str | None:
    """Write a rate, with its interval if it has one."""
    if isinstance(rate, Estimate):
        if math.isnan(rate.low):
            return None
        span = f"{100 * rate.low:.1f} to {rate.high:.1%}"
        if math.isnan(rate.value):
            return f"unknown ({span})"
        return f"{rate.value:.1%}" + ("" if math.isclose(rate.low, rate.high) else f" ({span})")
    return None if rate is None or math.isnan(rate) else f"{rate:.1%}"


def draw_intervals(
    axes: Axes, names: Sequence[str], series: Mapping[str, Sequence[Estimate | float | None]]
) -> None:
    """Draw a row for each name, and on it each series' rate as a dot with its interval."""
    for index, (label, rates) in enumerate(series.items()):
        shift, colour = (index - (len(series) - 1) / 2) * 0.2, f"C{index}"
        axes.plot([], [], "o", color=colour, label=label if len(series) > 1 else None)
        for row, rate in enumerate(rates):
            if isinstance(rate, Estimate):
                axes.plot([rate.low, rate.high], [row + shift] * 2, "-", color=colour)
            if rate is not None:
                value = rate.value if isinstance(rate, Estimate) else rate
                axes.plot(value, row + shift, "o", color=colour, markersize=5)
    label_rows(axes, names)
    axes.xaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 2):g}%")
    if len(series) > 1:
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=3, columnspacing=1, handletextpad=0
        )


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the rows of a chart from the top down."""
    short = [name if len(name) <= _LONGEST else f"{name[: _LONGEST - 3]}..." for name in names]
    axes.set_yticks(range(len(names)), [name.replace("_", " ") for name in short])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
