"""Advice, decisions, appeals and reviews."""

from fastapi import APIRouter

from shamba_scoring.api.access import Decider, Identifier, LiveView
from shamba_scoring.api.parameters import Filter, Number, Page, Paging, PathId
from shamba_scoring.decisions import desk
from shamba_scoring.decisions.records import Basis, Decision, Stage, read_decision, read_decisions
from shamba_scoring.decisions.requests import (
    AdviceRequest,
    AppealRequest,
    DecisionRequest,
    ReviewRequest,
)

router = APIRouter(tags=["decisions"])


@router.get("/customers/{customer:path}/advice")
def get_advice(_: Decider, live: LiveView, customer: PathId) -> Basis:
    """What the policy advises for a new loan, and on what basis. Nothing is recorded."""
    return desk.advise_afresh(live, AdviceRequest(customer=customer))


@router.post("/advice")
def ask_advice(_: Decider, live: LiveView, request: AdviceRequest) -> Basis:
    """The same for a first loan, from an application form. Nothing is recorded."""
    return desk.advise_afresh(live, request)


@router.post("/decisions", status_code=201)
def make_decision(actor: Decider, live: LiveView, request: DecisionRequest) -> Decision:
    """Confirm or override the advice. The record freezes the score, loans, model and policy."""
    return desk.decide(live, actor, request)


@router.get("/decisions")
def list_decisions(
    _: Identifier,
    live: LiveView,
    paging: Paging,
    customer: Filter = None,
    stage: Stage | None = None,
) -> Page[Decision]:
    """Decisions, newest first. Those at the stage `appealed` wait for a review."""
    found = read_decisions(
        live.store, customer=customer, stage=stage, limit=paging.limit, offset=paging.offset
    )
    return paging.page(*found)


@router.get("/decisions/{number}")
def get_decision(_: Identifier, live: LiveView, number: Number) -> Decision:
    """One decision, with its basis as it was then."""
    return read_decision(live.store, number)


@router.post("/decisions/{number}/appeal")
def lodge_appeal(
    actor: Decider, live: LiveView, number: Number, request: AppealRequest
) -> Decision:
    """Take down a customer's appeal."""
    return desk.appeal(live.store, actor, number, request)


@router.post("/decisions/{number}/review")
def review_appeal(
    actor: Decider, live: LiveView, number: Number, request: ReviewRequest
) -> Decision:
    """Uphold or overturn an appealed decision. Whoever made it may not."""
    return desk.review(live.store, actor, number, request)
