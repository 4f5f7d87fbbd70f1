"""One customer's page, and its forms: deciding and erasing."""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from shamba_featurestore.errors import ShambaError
from shamba_scoring.activity import read_activity
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import PathId
from shamba_scoring.api.problems import Problem, problem_of
from shamba_scoring.console import charts
from shamba_scoring.console.rendering import render
from shamba_scoring.console.session import Posted, User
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
) -> Response:
    return _page(request, user, live, customer, weeks)


@router.post("/decisions")
def submit_decision(request: Request, user: User, live: LiveView, fields: Posted) -> Response:
    user.require(Right.DECIDE)
    try:
        decision = desk.decide(live, user, DecisionRequest.model_validate(fields))
    except (ShambaError, ValidationError) as error:
        customer = fields.get("customer", "")
        return _page(request, user, live, customer, _WEEKS, problem_of(error), fields)
    return RedirectResponse(f"/decisions/{decision.id}", 303)


def _page(
    request: Request,
    user: Actor,
    live: Live,
    customer: str,
    weeks: int,
    problem: Problem | None = None,
    typed: Mapping[str, str] | None = None,
) -> Response:
    store, score = live.store, live.scores.require(customer)
    book, history = live.book(including=customer), History(store, live.scores.scale, customer)
    profile = read_profile(book, user, customer)
    now, span = max(store.now(), live.scores.version), timedelta(weeks=weeks)

    last = store.today() - timedelta(days=1)
    if score.last_day and score.last_day <= last - span:
        last = score.last_day + span / 4  # Long silent: show the last that was heard, not a blank.
    activity = read_activity(store, book, customer, last, span.days)
    axis = charts.Axis(activity.days[0].day, span.days + 1, store.calendar)

    decisions, _ = read_decisions(store, customer=customer, limit=_DECISIONS_SHOWN)
    return render(
        request,
        "customer.html",
        problem.status if problem else 200,
        score=score,
        profile=profile,
        paid_through=book.loans.paid_through,
        move=history.move(now - TREND_SPAN, now),
        policy=live.policy,
        min_days=store.settings.min_days,
        weeks=weeks,
        axis=axis,
        activity=activity,
        risk=charts.risk_lane(history.revisions(), axis, now, live.policy),
        heat=charts.heat_map(activity),
        soil=charts.soil_lane(activity),
        runs=charts.condition_runs(activity),
        advice=desk.advise(live, score, profile.loans).advice,
        decisions=decisions,
        request_id=secrets.token_hex(16),
        problem=problem,
        typed=typed or {},
    )
