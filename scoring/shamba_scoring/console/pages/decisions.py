"""The record of decisions, with the forms for an appeal and its review."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from shamba_featurestore.errors import ShambaError
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import Filter, Number, Paging
from shamba_scoring.api.problems import Problem, problem_of
from shamba_scoring.console.rendering import THE_BOOK, render
from shamba_scoring.console.session import Posted, User
from shamba_scoring.decisions import desk
from shamba_scoring.decisions.records import Decision, Stage, read_decision, read_decisions
from shamba_scoring.decisions.requests import AppealRequest, ReviewRequest
from shamba_scoring.history import History
from shamba_scoring.live.view import Live
from shamba_scoring.roles import Right

router = APIRouter()


@router.get("/decisions")
def show_decisions(
    request: Request,
    user: User,
    live: LiveView,
    paging: Paging,
    stage: Stage | None = None,
    customer: Filter = None,
) -> Response:
    user.require(Right.IDENTIFY)
    found, total = read_decisions(
        live.store, customer=customer, stage=stage, limit=paging.limit, offset=paging.offset
    )
    _, waiting = read_decisions(live.store, customer=customer, stage="appealed", limit=0)
    return render(
        request,
        "decisions.html",
        follows=THE_BOOK,
        page=paging.page(found, total),
        paging=paging,
        names=_names(live, found),
        stage=stage,
        customer=customer,
        waiting=waiting,
    )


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
        problem,
        follows={"customer": decision.customer},
        decision=decision,
        names=_names(live, [decision]),
        move=history.move(since, max(live.store.now(), live.scores.version)),
        typed=typed or {},
    )


def _names(live: Live, decisions: Sequence[Decision]) -> dict[str, str]:
    """Give what to call each customer. A declined applicant is not in the book, and is left out."""
    ids = pa.array([decision.customer for decision in decisions], pa.string())
    people = live.book().accounts.select(["customer", "name"])
    rows = people.filter(pc.is_in(people["customer"], ids)).to_pylist()
    return {row["customer"]: row["name"] or row["customer"] for row in rows}
