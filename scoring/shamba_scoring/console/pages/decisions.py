"""The record of decisions, with the forms for an appeal and its review."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from shamba_featurestore.errors import ShambaError
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import Number, Paging
from shamba_scoring.api.problems import Problem, problem_of
from shamba_scoring.console.rendering import render
from shamba_scoring.console.session import Posted, User
from shamba_scoring.decisions import desk
from shamba_scoring.decisions.records import Stage, read_decision, read_decisions
from shamba_scoring.decisions.requests import AppealRequest, ReviewRequest
from shamba_scoring.history import History
from shamba_scoring.live.view import Live
from shamba_scoring.roles import Right

router = APIRouter()


@router.get("/decisions")
def show_decisions(
    request: Request, user: User, live: LiveView, paging: Paging, stage: Stage | None = None
) -> Response:
    user.require(Right.IDENTIFY)
    found = read_decisions(live.store, stage=stage, limit=paging.limit, offset=paging.offset)
    _, waiting = read_decisions(live.store, stage="appealed", limit=0)
    page = paging.page(*found)
    return render(request, "decisions.html", page=page, paging=paging, stage=stage, waiting=waiting)


@router.get("/decisions/{number}")
def show_decision(request: Request, user: User, live: LiveView, number: Number) -> Response:
    user.require(Right.IDENTIFY)
    return _page(request, live, number)


@router.post("/decisions/{number}/appeal")
def submit_appeal(
    request: Request, user: User, live: LiveView, number: Number, fields: Posted
) -> Response:
    user.require(Right.DECIDE)
    try:
        desk.appeal(live.store, user, number, AppealRequest.model_validate(fields))
    except (ShambaError, ValidationError) as error:
        return _page(request, live, number, problem_of(error), fields)
    return RedirectResponse(f"/decisions/{number}", 303)


@router.post("/decisions/{number}/review")
def submit_review(
    request: Request, user: User, live: LiveView, number: Number, fields: Posted
) -> Response:
    user.require(Right.DECIDE)
    try:
        desk.review(live.store, user, number, ReviewRequest.model_validate(fields))
    except (ShambaError, ValidationError) as error:
        return _page(request, live, number, problem_of(error), fields)
    return RedirectResponse(f"/decisions/{number}", 303)


def _page(
    request: Request,
    live: Live,
    number: int,
    problem: Problem | None = None,
    typed: Mapping[str, str] | None = None,
) -> Response:
    decision = read_decision(live.store, number)
    history = History(live.store, live.scores.scale, decision.customer)
    since = decision.basis.score.scored_at or decision.at
    return render(
        request,
        "decision.html",
        problem.status if problem else 200,
        decision=decision,
        move=history.move(since, max(live.store.now(), live.scores.version)),
        problem=problem,
        typed=typed or {},
    )
