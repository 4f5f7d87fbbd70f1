"""Everything that the customer's page draws over time, on one axis of days."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from shamba_scoring.activity import Activity, read_activity
from shamba_scoring.console import charts
from shamba_scoring.history import Revision
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.conditions import CONDITIONS, Condition
from shamba_scoring.profiles import Profile
from shamba_scoring.scores import Score

_DAY = timedelta(days=1)


class Run(NamedTuple):
    """Like days in a row, including `last`."""

    condition: Condition
    first: date
    last: date


@dataclass(frozen=True)
class Timeline:
    """`lock_outs` are positions on the axis, and `daily_risk` is as each day ended."""

    axis: charts.Axis
    activity: Activity
    risk: charts.Lane
    daily_risk: list[float | None]
    payments: dict[date, Decimal]
    lock_outs: list[tuple[int, int]]
    runs: list[Run]
    heat: charts.Heat
    soil: charts.Lane | None

    @property
    def days_by_condition(self) -> dict[Condition, int]:
        counts = Counter(day.condition for day in self.activity.days)
        return {name: counts[name] for name in CONDITIONS if name in counts}


def read_timeline(
    live: Live, book: Book, profile: Profile, score: Score, revisions: list[Revision], weeks: int
) -> Timeline:
    """Give the last weeks, or for someone silent through all of them, the last that was heard."""
    store, span = live.store, timedelta(weeks=weeks)
    last = store.today() - _DAY
    if score.last_day and score.last_day <= last - span:
        last = score.last_day + span / 4
    activity = read_activity(store, book, score.customer, last, span.days)
    axis = charts.Axis(activity.days[0].day, span.days + 1, store.calendar)
    return Timeline(
        axis=axis,
        activity=activity,
        risk=charts.risk_lane(revisions, axis, store.now(), live.scores.scale),
        daily_risk=_daily_risk(revisions, activity, axis),
        payments=_paid_by_day(profile, axis),
        lock_outs=_lock_outs(profile, book.loans.paid_through, axis),
        runs=_runs(activity),
        heat=charts.heat_map(activity),
        soil=charts.soil_lane(activity),
    )


def _daily_risk(
    revisions: list[Revision], activity: Activity, axis: charts.Axis
) -> list[float | None]:
    times = [revision.at for revision in revisions]
    served = [None, *(revision.score.probability for revision in revisions)]
    return [served[bisect_right(times, axis.calendar.end_of(day.day))] for day in activity.days]


def _paid_by_day(profile: Profile, axis: charts.Axis) -> dict[date, Decimal]:
    days = groupby(profile.payments, key=lambda payment: payment.day)
    return {day: sum((p.amount for p in paid), Decimal(0)) for day, paid in days if axis.holds(day)}


def _lock_outs(
    profile: Profile, paid_through: date | None, axis: charts.Axis
) -> list[tuple[int, int]]:
    # After the last payment in the book, unpaid may only mean not yet imported.
    known = axis.of(paid_through + _DAY) if paid_through else 0
    spans = [(axis.of(lock.start), min(axis.of(lock.end), known)) for lock in profile.lock_outs]
    return [(start, stop) for start, stop in spans if start < stop]


def _runs(activity: Activity) -> list[Run]:
    runs = [list(days) for _, days in groupby(activity.days, key=lambda day: day.condition)]
    return [Run(run[0].condition, run[0].day, run[-1].day) for run in runs]
