"""A stored score, and what is said of it on a given day."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import accumulate, pairwise
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.scores import Status, status_of
from shamba_featurestore.settings import Settings
from shamba_scoring.documented import documented
from shamba_scoring.policy import Band, Policy

Trend = Literal["rising", "steady", "falling"]

TREND_SPAN = timedelta(days=7)
# A move must pass both to count: a share of the earlier probability, and a floor for small ones.
_TREND_SHARE = 0.1
_TREND_FLOOR = 0.002


class ScoreRow(msgspec.Struct, frozen=True, gc=False):
    """A row of the `scores` table. Hidden from the garbage collector: 100,000 would stall it."""

    probability: float | None
    low: float | None
    high: float | None
    days_used: int | None
    last_day: date | None
    model: str | None
    cause: str | None
    stored_at: datetime
    reasons: tuple[tuple[str, float], ...]


@documented
@dataclass(slots=True)
class Reason:
    """One thing that moved a score away from the typical customer's."""

    text: str
    effect: float
    """On the log-odds of default. Positive raises the risk."""


@documented
@dataclass(slots=True)
class Score:
    """A customer's risk, with what is needed to judge how far to trust it."""

    customer: str
    status: Status
    probability: float | None = None
    """Of default within the horizon. Null for `not_enough_data` and `no_model`."""
    low: float | None = None
    """With `high`, a 95% interval. It allows for few days and few defaults, not a wrong model."""
    high: float | None = None
    band: Band | None = None
    trend: Trend | None = None
    """Against the same model's score a week ago. Null if there was none."""
    horizon_days: int | None = None
    """How far ahead the model looks. Null if its labels had no dates."""
    model: str | None = None
    simulated: bool = False
    """True if the model was trained on simulated data, and so says nothing of real people."""
    days_used: int = 0
    last_day: date | None = None
    """The latest day of data that counted."""
    age_days: int | None = None
    """Days since `last_day`."""
    scored_at: datetime | None = None
    """When this score was first served."""
    reasons: tuple[Reason, ...] = ()
    """Strongest first, from the model that made the score."""


@dataclass(frozen=True)
class ModelFacts:
    """What a score repeats from its model's manifest."""

    horizon_days: int | None
    simulated: bool
    base_rate: float


@dataclass(frozen=True)
class Scale:
    """Everything but the date that is needed to read a stored score."""

    settings: Settings
    policy: Policy
    models: dict[str, ModelFacts]
    live: str | None

    def describe(
        self, customer: str, row: ScoreRow | None, today: date, week_ago: ScoreRow | None = None
    ) -> Score:
        """Give the score as it is served on a day."""
        days_used, last_day = (row.days_used or 0, row.last_day) if row else (0, None)
        model, probability = (row.model, row.probability) if row else (self.live, None)
        status = status_of(
            model=model,
            probability=probability,
            last_day=last_day,
            today=today,
            settings=self.settings,
        )
        score = Score(customer, status, model=model, days_used=days_used, last_day=last_day)
        if facts := self.models.get(model or ""):
            score.horizon_days, score.simulated = facts.horizon_days, facts.simulated
        if last_day:
            score.age_days = (today - last_day).days
        if row and row.probability is not None and status in ("ok", "stale"):
            score.probability, score.low, score.high = row.probability, row.low, row.high
            score.band = self.policy.band(row.probability)
            score.scored_at = row.stored_at
            score.reasons = tuple([Reason(text, effect) for text, effect in row.reasons])
            if week_ago and week_ago.model == model and week_ago.probability is not None:
                score.trend = _trend(week_ago.probability, row.probability)
        return score


def score_rows(table: pa.Table) -> list[ScoreRow]:
    """Turn rows of the `scores` table into objects, in order."""
    lists = table["reasons"].combine_chunks()
    texts, effects = (pc.struct_field(lists.flatten(), name) for name in ("text", "effect"))
    pairs = list(
        zip(_shared(texts), effects.to_numpy().astype(float).round(4).tolist(), strict=True)
    )
    ends = accumulate(lists.value_lengths().fill_null(0).to_pylist(), initial=0)
    columns = [
        *(table[name].to_pylist() for name in ("probability", "low", "high", "days_used")),
        *(_shared(table[n].combine_chunks()) for n in ("last_day", "model", "cause", "stored_at")),
        [tuple(pairs[start:stop]) for start, stop in pairwise(ends)],
    ]
    return list(map(ScoreRow, *columns, strict=True))


def _shared(column: pa.Array) -> list[Any]:
    """As `to_pylist`, with one object for each distinct value."""
    encoded = column.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    return [values[index] for index in encoded.indices.to_numpy().tolist()]


def _trend(before: float, now: float) -> Trend:
    if abs(now - before) < max(_TREND_SHARE * before, _TREND_FLOOR):
        return "steady"
    return "rising" if now > before else "falling"
