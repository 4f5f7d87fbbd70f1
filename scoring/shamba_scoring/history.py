"""A customer's scores over time: each as it was served, and why they moved."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.scores import SCORES
from shamba_models.registry import Registry
from shamba_models.registry.events import replay
from shamba_scoring.documented import documented
from shamba_scoring.scores import TREND_SPAN, Scale, Score, ScoreRow, score_rows

CAUSES = {
    "new_days": "New behaviour",
    "late_data": "Late data",
    "payment": "A payment",
    "survey": "A survey answer",
    "model": "Another model",
    "assignment": "A device changed hands",
}


@documented
@dataclass(frozen=True)
class Revision:
    """A score, from the moment when it was first served."""

    at: datetime
    cause: str | None
    """`new_days`, `late_data`, `payment`, `survey`, `model` or `assignment`."""
    score: Score


@documented
@dataclass(frozen=True)
class Cause:
    """One cause's part in a move."""

    cause: str
    text: str
    change: float
    """In probability. The causes add up to the whole move."""
    revisions: int


@documented
@dataclass(frozen=True)
class Move:
    """How a score changed between two moments, and why."""

    since: datetime
    until: datetime
    before: Score
    """As served at `since`, or else the first score after it."""
    after: Score
    change: float | None
    """Null unless both have a probability."""
    causes: list[Cause]
    """Largest first."""


class History:
    """Every stored score of one customer."""

    def __init__(self, store: Store, scale: Scale, customer: str) -> None:
        self._store, self._scale, self._customer = store, scale, customer
        table = store.table(SCORES).read(where=pc.field("customer") == customer)
        self._rows = score_rows(table.sort_by("stored_at"))

    def revisions(self) -> list[Revision]:
        """Give each score as it was when new, oldest first."""
        return [Revision(row.stored_at, row.cause, self.at(row.stored_at)) for row in self._rows]

    def at(self, moment: datetime) -> Score:
        """Give the score that was served at a moment. Its band is by the present policy."""
        calendar, scale = self._store.calendar, self._scale
        row, day = self._row_at(moment), calendar.day_of(moment)
        if row is None:
            events = [event for event in Registry(self._store).history() if event.at <= moment]
            scale = replace(scale, live=replay(events).live("day"))
        return scale.describe(
            self._customer, row, day, self._row_at(calendar.end_of(day - TREND_SPAN))
        )

    def move(self, since: datetime, until: datetime) -> Move:
        """Split the change between two moments by the cause of each revision."""
        rows = self._rows[max(self._count_by(since) - 1, 0) : self._count_by(until)]
        served = [(row, p) for row in rows if (p := row.probability) is not None]
        steps: dict[str, list[float]] = {}
        for (_, earlier), (row, later) in pairwise(served):
            steps.setdefault(row.cause or "new_days", []).append(later - earlier)
        causes = [Cause(c, CAUSES.get(c, c), sum(s), len(s)) for c, s in steps.items()]
        before = self.at(max(since, served[0][0].stored_at) if served else since)
        after = self.at(until)
        if before.probability is None or after.probability is None:
            return Move(since, until, before, after, None, [])
        causes.sort(key=lambda cause: -abs(cause.change))
        return Move(since, until, before, after, after.probability - before.probability, causes)

    def _count_by(self, moment: datetime) -> int:
        return bisect_right(self._rows, moment, key=lambda row: row.stored_at)

    def _row_at(self, moment: datetime) -> ScoreRow | None:
        count = self._count_by(moment)
        return self._rows[count - 1] if count else None
