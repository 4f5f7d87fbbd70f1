"""One customer's page, and its form for a decision."""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from shamba_featurestore.errors import ShambaError
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import PathId
from shamba_scoring.api.problems import Problem, problem_of
from shamba_scoring.console.rendering import render
from shamba_scoring.console.session import Posted, User
from shamba_scoring.console.timeline import read_timeline
from shamba_scoring.decisions import desk
from shamba_scoring.decisions.records import read_decisions
from shamba_scoring.decisions.requests import DecisionRequest
from shamba_scoring.history import History
from shamba_scoring.live.view import Live
from shamba_scoring.profiles import read_profile
from shamba_scoring.roles import Actor, Right
from shamba_scoring.scores import TREND_SPAN

router = APIRouter()

_WEEKS = 8
_DECISIONS_SHOWN = 10


@router.get("/customers/{customer:path}")
def show_customer(
    request: Request,
    user: User,
    live: LiveView,
    customer: PathId,
    weeks: Annotated[int, Query(ge=1, le=52)] = _WEEKS,
    moved: Annotated[int, Query(ge=1, le=366)] = TREND_SPAN.days,
) -> Response:
    """The charts cover `weeks`, and the account of why the score moved covers `moved` days."""
    return _page(request, user, live, customer, weeks=weeks, moved=moved)


@router.post("/decisions")
def submit_decision(request: Request, user: User, live: LiveView, fields: Posted) -> Response:
    user.require(Right.DECIDE)
    try:
        decision = desk.decide(live, user, DecisionRequest.model_validate(fields))
    except (ShambaError, ValidationError) as error:
        customer = fields.get("customer", "")
        return _page(request, user, live, customer, problem=problem_of(error), typed=fields)
    return RedirectResponse(f"/decisions/{decision.id}", 303)


def _page(
    request: Request,
    user: Actor,
    live: Live,
    customer: str,
    *,
    weeks: int = _WEEKS,
    moved: int = TREND_SPAN.days,
    problem: Problem | None = None,
    typed: Mapping[str, str] | None = None,
) -> Response:
    store, score = live.store, live.scores.require(customer)
    book, history = live.book(including=customer), History(store, live.scores.scale, customer)
    profile = read_profile(book, user, customer)
    now = max(store.now(), live.scores.version)
    decisions, decided = read_decisions(store, customer=customer, limit=_DECISIONS_SHOWN)
    return render(
        request,
        "customer.html",
        problem,
        follows={"customer": customer},
        score=score,
        min_days=store.settings.min_days,
        profile=profile,
        paid_through=book.loans.paid_through,
        weeks=weeks,
        timeline=read_timeline(live, book, profile, score, history.revisions(), weeks),
        is_flow=store.settings.channel_for("flow") is not None,
        moved=moved,
        move=history.move(now - timedelta(days=moved), now),
        policy=live.policy,
        advice=desk.advise(live, score, profile.loans).advice,
        decisions=decisions,
        decided=decided,
        request_id=secrets.token_hex(16),
        typed=typed or {},
    )
