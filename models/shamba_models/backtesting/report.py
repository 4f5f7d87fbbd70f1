"""The reports of a backtest and of an exploration plan."""

from collections.abc import Sequence

from shamba_featurestore.report import Report
from shamba_models.backtesting.comparison import FEW_EXPLORED, Backtest
from shamba_models.backtesting.planner import Level
from shamba_models.evaluation.estimates import Estimate
from shamba_models.tabular.drawing import draw_intervals, percent, start_report

GROUPS = {
    "always_in": "Always in: both approve",
    "swap_in": "Swap-in: only the new",
    "swap_out": "Swap-out: only the old",
}


def backtest_report(result: Backtest, *, simulated: bool = False) -> Report:
    report = start_report(
        "Backtest",
        "How those whom each model approves would have repaid. Intervals are 95%, and are about "
        "these applicants: next year's will differ by luck as well.",
        simulated=simulated,
    )
    for warning in result.warnings:
        report.warning(warning)
    report.figures(headlines(result))
    report.table(group_rows(result))
    report.text(
        "The calibrator gives what approved loans of the same rank did. It tends to flatter "
        "swap-ins, whom the old model declined for reasons that the new one may not see."
    )
    groups = result.groups.values()
    with report.chart("By group", x="default rate") as axes:
        draw_intervals(
            axes,
            [name.split(":")[0] for name in GROUPS.values()],
            {
                "estimated": [group.rates[result.estimator] for group in groups],
                "calibrator alone": [group.calibrator_rate for group in groups],
            },
        )
    with report.chart("The new model, by each estimator", x="default rate") as axes:
        rates = [result.old, *result.estimates.values()]
        draw_intervals(axes, ["(the old model)", *result.estimates], {"": rates})
    return report


def headlines(result: Backtest) -> dict[str, object]:
    new = Estimate(result.default_rate, result.low, result.high)
    return {
        f"Defaults, new model approving {result.approval_rate:.0%}": percent(new),
        f"Defaults, old model approving {result.old_approval_rate:.0%}": percent(result.old),
        "New less old": percent(result.change),
        "Effective sample size": round(result.effective_sample_size),
    }


def group_rows(result: Backtest) -> list[dict[str, object]]:
    return [
        {
            "Group": GROUPS[name],
            "Applicants": round(group.applicants),
            "Loans": group.loans,
            "Explored": group.explored,
            "Effective size": round(group.effective_size),
            "Default rate": percent(group.rates[result.estimator]),
            "Calibrator alone": percent(group.calibrator_rate),
        }
        for name, group in result.groups.items()
    ]


def plan_report(levels: Sequence[Level], applicants: int, *, simulated: bool = False) -> Report:
    report = start_report(
        "Exploration plan",
        f"What each loss budget would cost over {applicants:,} applicants, and what it would buy.",
        simulated=simulated,
    )
    report.table(level_rows(levels))
    report.text(
        "The margin is half the width of a 95% interval on a future model's default rate. A "
        f"backtest warns below {FEW_EXPLORED} explored swap-ins. The loss takes the model at its "
        "word and a default to lose the whole loan; it can never exceed what is lent."
    )
    with report.chart(
        "Precision against cost", x="expected loss", y="margin, in points", wide=True
    ) as axes:
        places = [(level.expected_loss, 100 * level.margin) for level in levels]
        axes.plot(*zip(*places, strict=True), marker="o")
        for level, place in zip(levels, places, strict=True):
            axes.annotate(
                f"budget {level.loss_budget:g}", place, (6, 5), textcoords="offset points"
            )
        axes.set(xlim=(0, 1.12 * places[-1][0]), ylim=(0, 1.1 * places[0][1]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    return report


def level_rows(levels: Sequence[Level]) -> list[dict[str, object]]:
    return [
        {
            "Loss budget": f"{level.loss_budget:g}",
            "Loans explored": round(level.explored),
            "Swap-ins among them": round(level.explored_swap_ins),
            "Lent": round(level.lent),
            "Expected loss": round(level.expected_loss),
            "Margin": f"{100 * level.margin:.1f} points",
        }
        for level in levels
    ]
