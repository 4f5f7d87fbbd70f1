"""The sections of a profile's page."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from shamba_featurestore.calendar import day_number
from shamba_featurestore.channels import Channel
from shamba_featurestore.profile.checks import RULES, Failure
from shamba_featurestore.profile.digest import SAMPLE_DAYS, Digest
from shamba_featurestore.report import Report

_FAILURES_SHOWN = 40
_SAMPLE_CURVES = 5


def add_checks(report: Report, failures: Sequence[Failure]) -> None:
    report.heading("Checks")
    counts = Counter(failure.check for failure in failures)
    report.table(
        {"check": check, "fails when": rule, "failures": counts[check]}
        for check, rule in RULES.items()
    )
    shown = failures[:_FAILURES_SHOWN]
    report.table(
        ({**vars(f), "device": f.device or "all devices"} for f in shown),
        "Failed checks" if shown == failures else f"The {len(shown)} that touch most days",
    )


def add_coverage(report: Report, digest: Digest, min_coverage: float) -> None:
    report.heading("Coverage")
    days = digest.days
    calendar = pd.date_range(days["day"].min(), days["day"].max())
    if days["device"].nunique() > 1:
        counts = (days["coverage"] >= min_coverage).groupby(days["day"]).sum()
        title, unit, by_day = "Devices with a day that counts", "devices", counts
    else:
        title, unit, by_day = "Coverage by day", "share", days.set_index("day")["coverage"]
    with report.chart(title, y=unit) as axes:
        edges = calendar.union([calendar[-1] + pd.Timedelta(days=1)])
        axes.stairs(by_day.reindex(calendar, fill_value=0), edges, fill=True)
        _short_dates(axes)
    with report.chart("Days by coverage", x="share of expected readings", y="days") as axes:
        axes.hist(days["coverage"], bins=20, range=(0, 1), log=True)


def add_channels(report: Report, digest: Digest, channels: Mapping[str, Channel]) -> None:
    """Show each channel's values beside sample days, so that oddities in one explain the other."""
    report.heading("Channels")
    if len(digest.days) > SAMPLE_DAYS:
        report.text(f"Charts and medians rest on a random sample of {SAMPLE_DAYS:,} days.")
    tensor = digest.sample_tensor
    slots = tensor.shape[2]
    values = {name: tensor[:, i][np.isfinite(tensor[:, i])] for i, name in enumerate(channels)}
    report.table(
        {
            "channel": name,
            "kind": channel.kind,
            "unit": channel.unit,
            "share of slots empty": 1 - digest.filled[name].mean() / slots,
            "lowest": digest.lowest[name].min(),
            "median": pd.Series(values[name]).median(),
            "highest": digest.highest[name].max(),
        }
        for name, channel in channels.items()
    )
    hours = (np.arange(slots) + 0.5) * 24 / slots
    examples = np.random.default_rng(0).permutation(len(tensor))[:_SAMPLE_CURVES]
    for index, (name, channel) in enumerate(channels.items()):
        if channel.kind == "state" or len(values[name]) == 0:
            continue
        with report.chart(f"{name}: distribution", x=channel.unit, y="slots") as axes:
            mostly_idle = (values[name] == 0).mean() > 0.3
            axes.hist(values[name].astype(float), bins=40, log=bool(mostly_idle))
        with report.chart(f"{name}: sample days", x="hour", y=channel.unit) as axes:
            for row in examples:
                axes.plot(hours, tensor[row, index], linewidth=0.8, marker=".", markersize=2)
            mean = pd.DataFrame(tensor[:, index]).mean()
            axes.plot(hours, mean, color="black", linewidth=2, label="mean of all days")
            axes.set(xlim=(0, 24), xticks=range(0, 25, 6))


def add_calendar(report: Report, digest: Digest, channels: Mapping[str, Channel]) -> None:
    """Draw one device's every day as a column, in which habits and faults stand out."""
    report.heading("Every day, by the hour")
    report.text("Blank is no reading.")
    days = digest.sample["day"]
    calendar = pd.date_range(days.min(), days.max())
    first = day_number(calendar[0].date())  # Matplotlib counts days from 1970 too.
    span = (first, first + len(calendar), 0, 24)
    for index, (name, channel) in enumerate(channels.items()):
        grid = pd.DataFrame(digest.sample_tensor[:, index], index=days).reindex(calendar)
        if channel.role in ("flow", "soil") or index == 0:
            with report.chart(name, y="hour", wide=True) as axes:
                image = axes.imshow(
                    grid.T, aspect="auto", origin="lower", extent=span, interpolation="none"
                )
                axes.xaxis_date()
                axes.figure.colorbar(image, label=channel.unit)
                axes.set(yticks=range(0, 25, 6))
                axes.grid(visible=False)
                _short_dates(axes)


def add_features(report: Report, digest: Digest, units: Mapping[str, str]) -> None:
    report.heading("Day features")
    rows = []
    for name, unit in units.items():
        values = digest.sample[name].astype(float)
        low, median, high = values.quantile([0.05, 0.5, 0.95])
        summary = {"share missing": values.isna().mean(), "5%": low, "median": median, "95%": high}
        rows.append({"feature": name, "unit": unit, **summary})
    report.table(rows)


def _short_dates(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
