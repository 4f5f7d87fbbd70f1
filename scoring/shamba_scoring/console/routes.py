"""Every route of the console, and its answer when one fails."""

from fastapi import APIRouter, Request, Response

from shamba_scoring.api.problems import problem_of
from shamba_scoring.console.pages import customer, decisions, entrance, erasure, overviews
from shamba_scoring.console.rendering import render_problem

PARTS = (entrance, overviews, customer, decisions, erasure)

router = APIRouter(include_in_schema=False)
for _part in PARTS:
    router.include_router(_part.router)


def explain(request: Request, error: Exception) -> Response:
    """Give a failure as a page to someone reading the console, and as JSON to everyone else."""
    problem, is_api = problem_of(error), request.scope["path"].startswith("/v1/")
    if not is_api and "text/html" in request.headers.get("accept", ""):
        return render_problem(request, problem)
    return problem.as_json()
