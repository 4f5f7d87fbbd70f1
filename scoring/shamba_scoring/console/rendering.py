"""Turn a template into a page, with what every page shows around its content."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from importlib.resources import files
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from shamba_models.evaluation.names import SIMULATED
from shamba_scoring.api.problems import Problem
from shamba_scoring.console import formats
from shamba_scoring.console.session import form_token
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.conditions import CONDITIONS
from shamba_scoring.roles import Right

ASSETS = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SIMULATED_DATA = "This home holds simulated data. None of these customers is real."
_STATUSES = {
    "ok": "Current",
    "stale": "Stale",
    "not_enough_data": "Too few days",
    "no_model": "No model",
}
_FILTERS = ("whole", "money", "short", "percent", "points", "day", "month", "counted", "segment")

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("shamba_scoring.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({name: getattr(formats, name) for name in _FILTERS}, ago=formats.ago)
_templates.globals.update(
    CONDITIONS=CONDITIONS,
    STATUSES=_STATUSES,
    DASH=formats.DASH,
    Right=Right,
    # In every asset's address, so that a browser may keep them for good.
    release=hashlib.sha256(b"".join(sorted(ASSETS.values()))).hexdigest()[:10],
)


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Give a page."""
    live: Live = request.app.state.live

    def moment(value: datetime) -> str:
        local = value.astimezone(live.store.calendar.zone)
        return f"{formats.day(local)}, {local:%H:%M}"

    def link(path: str = "", **changes: object) -> str:
        """Give an address with this page's query changed. Any change returns to the first rows."""
        query: Mapping[str, object] = {**request.query_params, "offset": None, **changes}
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"

    html = _templates.get_template(template).render(
        user=getattr(request.state, "actor", None),
        token=form_token(request),
        banner=_banner(live),
        currency=live.policy.currency,
        now=live.store.now(),
        moment=moment,
        link=link,
        **values,
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": _SECURITY_POLICY})


def render_problem(request: Request, problem: Problem) -> HTMLResponse:
    """Give a failure as a page."""
    page = render(request, "problem.html", problem.status, problem=problem)
    page.headers.update(problem.headers)
    return page


def _banner(live: Live) -> str | None:
    scale, book = live.scores.scale, live.books.book
    if scale.live and scale.models[scale.live].simulated:
        return SIMULATED
    return _SIMULATED_DATA if book and book.simulated else None
