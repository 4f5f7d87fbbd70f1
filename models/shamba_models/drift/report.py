"""The report on drift."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shamba_featurestore.report import Report
from shamba_featurestore.report.charts import GUIDE
from shamba_models.drift.home import HomeDrift
from shamba_models.drift.stability import ALERT, WATCH, Shift
from shamba_models.tabular.drawing import label_rows, percent, start_report

_DRAWN = 4


def drift_report(
    shifts: Sequence[Shift], subtitle: str, *, simulated: bool, home: HomeDrift | None = None
) -> Report:
    report = start_report("Drift", subtitle, simulated=simulated)
    statuses = [shift.status for shift in shifts]
    report.figures(
        {name.capitalize(): statuses.count(name) for name in ("alert", "watch", "stable")}
    )
    report.text(
        f"A population stability index (PSI) from {WATCH} is one to watch, and from {ALERT} an "
        "alert, unless so few rows could give it by luck. Missing values are a bin of their own. "
        "Drift says that inputs moved, as they do when the rains begin, not that a model is wrong."
    )
    if home:
        for note in home.notes:
            report.text(note)
        with report.chart("Missing values by channel", y="share of slots", wide=True) as axes:
            days = (pd.DatetimeIndex(home.missing.index) - pd.Timestamp(home.recent_start)).days
            for channel, shares in home.missing.items():
                axes.plot(days, shares, label=str(channel))
            axes.axvline(-0.5, color=GUIDE, linestyle="--")
            axes.set_xlabel(f"days from {home.recent_start}")
            axes.locator_params("x", integer=True)
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    for shift in [shift for shift in shifts if shift.status != "stable"][:_DRAWN]:
        _add_bins(report, shift)
    report.table(shift_rows(shifts))
    return report


def shift_rows(shifts: Sequence[Shift]) -> list[dict[str, object]]:
    return [
        {
            "Column": shift.column,
            "PSI": round(shift.psi, 3),
            "Status": shift.status,
            "Missing before": percent(shift.reference[-1]),
            "Missing now": percent(shift.current[-1]),
            "Largest change": shift.summary if shift.status != "stable" else "",
        }
        for shift in shifts
    ]


def _add_bins(report: Report, shift: Shift) -> None:
    used = np.flatnonzero(shift.reference + shift.current)
    rows = np.arange(len(used))
    with report.chart(f"{shift.column}: PSI {shift.psi:.2f}", x="share of rows") as axes:
        axes.barh(rows - 0.2, shift.reference[used], 0.4, color=GUIDE, label="before")
        axes.barh(rows + 0.2, shift.current[used], 0.4, color="C0", label="now")
        label_rows(axes, [shift.bins[index] for index in used])
