"""Scores: now, at a past moment, over time, and many at once."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Query

from shamba_featurestore.errors import ShambaError
from shamba_scoring.api.access import LiveView, Reader
from shamba_scoring.api.parameters import MAX_PAGE, Moment, Page, Paging, PathId
from shamba_scoring.decisions.requests import Id
from shamba_scoring.documented import documented
from shamba_scoring.history import History, Move, Revision
from shamba_scoring.live.view import Live
from shamba_scoring.scores import TREND_SPAN, Score

router = APIRouter(tags=["scores"])


@documented
@dataclass(frozen=True)
class Batch:
    """The answer for many customers."""

    scores: list[Score]
    """In the order asked."""
    unknown: list[str]


@router.get("/customers/{customer:path}/score")
def get_score(
    _: Reader,
    live: LiveView,
    customer: PathId,
    at: Annotated[Moment | None, Query(description="Give the score as served then.")] = None,
) -> Score:
    """A customer's score, with its band, trend, uncertainty, freshness and reasons."""
    if at is None:
        return live.scores.require(customer)
    if at > live.store.now():
        raise ShambaError(f"at: {at.isoformat()} is yet to come. Give a past moment, or none.")
    return _history(live, customer).at(at)


@router.get("/customers/{customer:path}/history")
def list_history(_: Reader, live: LiveView, customer: PathId, paging: Paging) -> Page[Revision]:
    """Every score that a customer has had, newest first, each with its cause."""
    return paging.of_list(_history(live, customer).revisions()[::-1])


@router.get("/customers/{customer:path}/change")
def explain_change(
    _: Reader,
    live: LiveView,
    customer: PathId,
    since: Annotated[Moment | None, Query(description="By default, a week before.")] = None,
    until: Annotated[Moment | None, Query(description="By default, now.")] = None,
) -> Move:
    """Why a score moved: new behaviour, late data, a payment or another model."""
    history = _history(live, customer)
    until = until or max(live.store.now(), live.scores.version)
    if since and since > until:
        raise ShambaError("since: it is later than until. Swap them.")
    return history.move(since or until - TREND_SPAN, until)


@router.post("/scores")
def get_scores(
    _: Reader, live: LiveView, customers: Annotated[list[Id], Body(embed=True, max_length=MAX_PAGE)]
) -> Batch:
    """The scores of up to 1,000 customers."""
    if not all(map(live.scores.knows, customers)):
        live.scores.refresh()
    found = [(customer, live.scores.find(customer)) for customer in customers]
    return Batch([s for _, s in found if s], [customer for customer, s in found if s is None])


def _history(live: Live, customer: str) -> History:
    live.scores.require(customer)
    return History(live.store, live.scores.scale, customer)
