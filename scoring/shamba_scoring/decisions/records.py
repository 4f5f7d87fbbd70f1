"""The record of decisions, appeals and reviews. No row is ever changed."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

import sqlalchemy as sa
from pydantic import JsonValue, TypeAdapter

from shamba_featurestore import Store
from shamba_featurestore.control import UtcDateTime
from shamba_models.tabular.scorer import Answer
from shamba_scoring import audit
from shamba_scoring.documented import documented
from shamba_scoring.errors import NotFoundError
from shamba_scoring.policy import Advice
from shamba_scoring.portfolio.loans import Loan
from shamba_scoring.scores import Score

Outcome = Literal["approve", "decline"]
Finding = Literal["upheld", "overturned"]
Stage = Literal["decided", "appealed", "reviewed"]


def _table(name: str, *columns: sa.Column[str] | sa.Column[bool]) -> sa.Table:
    return sa.Table(
        name,
        METADATA,
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=name == "decisions"),
        sa.Column("customer", sa.String, nullable=False, index=True),
        sa.Column("at", UtcDateTime, nullable=False),
        sa.Column("by", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        *columns,
        # Else SQLite would give the number of an erased person's decision to the next one.
        sqlite_autoincrement=True,
    )


METADATA = sa.MetaData()
# Amounts are text, which SQLite keeps exact. An appeal and its review have their decision's id.
DECISIONS = _table(
    "decisions",
    sa.Column("outcome", sa.String, nullable=False),
    sa.Column("amount", sa.String, nullable=False),
    sa.Column("override", sa.Boolean, nullable=False),
    sa.Column("basis", sa.String, nullable=False),
    sa.Column("request_id", sa.String, unique=True),
)
APPEALS = _table("decision_appeals")
REVIEWS = _table(
    "decision_reviews",
    sa.Column("finding", sa.String, nullable=False),
    sa.Column("amount", sa.String, nullable=False),
)


@documented
@dataclass(frozen=True)
class Basis:
    """All that the advice rests on. A decision keeps it as it was."""

    advice: Advice
    score: Score
    loans: list[Loan]
    policy: dict[str, JsonValue]
    """The `[policy]` settings, without the exploration salt."""
    model_sha256: str | None
    """Of the model's graph."""
    application: dict[str, Answer] | None = None
    """For a first loan, the answers that the applicant model read."""


BASIS = TypeAdapter(Basis)


@dataclass(frozen=True)
class Appeal:
    """A customer's objection, as an officer took it down."""

    at: datetime
    by: str
    reason: str


@dataclass(frozen=True)
class Review:
    """A second person's answer to an appeal."""

    at: datetime
    by: str
    reason: str
    finding: Finding
    amount: Decimal


@documented
@dataclass(frozen=True)
class Decision:
    """What an officer decided, and on what basis."""

    id: int
    customer: str
    at: datetime
    by: str
    outcome: Outcome
    amount: Decimal
    reason: str
    override: bool
    """True if it goes against the advice, or lends more than advised."""
    basis: Basis
    appeal: Appeal | None
    review: Review | None

    @property
    def final_amount(self) -> Decimal:
        """What stands after any review. Zero means declined."""
        return self.review.amount if self.review else self.amount


def read_decision(store: Store, number: int) -> Decision:
    """Give one decision, with its appeal and review."""
    found, _ = _read(store, [DECISIONS.c.id == number], None, 0)
    if not found:
        raise NotFoundError(f"There is no decision {number}. Look in the list of decisions.")
    return found[0]


def read_decisions(
    store: Store,
    *,
    customer: str | None = None,
    stage: Stage | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> tuple[list[Decision], int]:
    """Give matching decisions, newest first, and how many match in all."""
    appealed, reviewed = (DECISIONS.c.id.in_(sa.select(t.c.id)) for t in (APPEALS, REVIEWS))
    stages = {"decided": ~appealed, "appealed": appealed & ~reviewed, "reviewed": reviewed}
    conditions: list[sa.ColumnElement[bool]] = [stages[stage]] if stage else []
    if customer:
        conditions.append(DECISIONS.c.customer == customer)
    return _read(store, conditions, limit, offset)


def engine(store: Store) -> sa.Engine:
    """Give the control database, with these tables and the audit log in it."""
    store.control.ensure(METADATA)
    return audit.engine(store)


def _read(
    store: Store, conditions: list[sa.ColumnElement[bool]], limit: int | None, offset: int
) -> tuple[list[Decision], int]:
    page = sa.select(DECISIONS).where(*conditions).order_by(DECISIONS.c.id.desc())
    page = page.limit(limit).offset(offset)
    ids = page.with_only_columns(DECISIONS.c.id)
    with engine(store).connect() as connection:
        total = connection.scalar(sa.select(sa.func.count(DECISIONS.c.id)).where(*conditions))
        rows = connection.execute(page).all()
        appeals = {
            row.id: Appeal(row.at, row.by, row.reason)
            for row in connection.execute(sa.select(APPEALS).where(APPEALS.c.id.in_(ids)))
        }
        reviews = {
            row.id: Review(row.at, row.by, row.reason, row.finding, Decimal(row.amount))
            for row in connection.execute(sa.select(REVIEWS).where(REVIEWS.c.id.in_(ids)))
        }
    decisions = [
        Decision(
            id=row.id,
            customer=row.customer,
            at=row.at,
            by=row.by,
            outcome=row.outcome,
            amount=Decimal(row.amount),
            reason=row.reason,
            override=row.override,
            basis=BASIS.validate_json(row.basis),
            appeal=appeals.get(row.id),
            review=reviews.get(row.id),
        )
        for row in rows
    ]
    return decisions, total or 0
