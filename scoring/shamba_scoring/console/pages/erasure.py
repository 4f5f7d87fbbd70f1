"""Erasing a customer: first the question, then the receipt."""

from fastapi import APIRouter, Request, Response

from shamba_featurestore.errors import ShambaError
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import PathId
from shamba_scoring.api.problems import Problem, problem_of
from shamba_scoring.console.rendering import render
from shamba_scoring.console.session import Posted, User
from shamba_scoring.erasing import erase_customer
from shamba_scoring.live.view import Live
from shamba_scoring.profiles import read_profile
from shamba_scoring.roles import Actor, Right

router = APIRouter()

_NOT_CONFIRMED = Problem(422, "That is not this customer's id. Nothing was erased.")


@router.get("/erase/{customer:path}")
def show_erasure(request: Request, user: User, live: LiveView, customer: PathId) -> Response:
    user.require(Right.ERASE)
    return _question(request, user, live, customer)


@router.post("/erase/{customer:path}")
def submit_erasure(
    request: Request, user: User, live: LiveView, customer: PathId, fields: Posted
) -> Response:
    user.require(Right.ERASE)
    if fields.get("confirm", "").strip() != customer.strip():
        return _question(request, user, live, customer, _NOT_CONFIRMED)
    try:
        receipt = erase_customer(live, user, customer)
    except ShambaError as error:
        return _question(request, user, live, customer, problem_of(error))
    return render(request, "erased.html", receipt=receipt)


def _question(
    request: Request, user: Actor, live: Live, customer: str, problem: Problem | None = None
) -> Response:
    live.scores.require(customer)
    profile = read_profile(live.book(including=customer), user, customer)
    return render(request, "erase.html", problem, profile=profile)
