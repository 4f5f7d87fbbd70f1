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
from shamba_scoring.console import formats, words
from shamba_scoring.console.session import form_token
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.conditions import CONDITIONS
from shamba_scoring.roles import Right

ASSETS = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
THE_BOOK = {"only": "book"}

_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECTIONS = [
    ("/", "Portfolio", Right.READ),
    ("/watchlist", "Watch list", Right.READ),
    ("/customers", "Customers", Right.READ),
    ("/decisions", "Decisions", Right.IDENTIFY),
    ("/fleet", "Fleet", Right.READ),
    ("/models", "Models", Right.READ),
    ("/audit", "Audit", Right.OVERSEE),
]
_FILTERS = (
    *(formats.whole, formats.money, formats.short, formats.percent, formats.points),
    *(formats.day, formats.month, formats.ago, formats.counted, formats.dialled, formats.segment),
)
_RETRY_S = 3

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("shamba_scoring.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({each.__name__: each for each in _FILTERS})
_templates.globals.update(
    CONDITIONS=CONDITIONS,
    MEANINGS=words.MEANINGS,
    SECTIONS=_SECTIONS,
    STATUSES=words.STATUSES,
    DASH=formats.DASH,
    Right=Right,
    # In every asset's address, so that a browser may keep them for good.
    release=hashlib.sha256(b"".join(sorted(ASSETS.values()))).hexdigest()[:10],
)


def render(
    request: Request,
    template: str,
    problem: Problem | None = None,
    *,
    follows: Mapping[str, str] | None = None,
    **values: object,
) -> HTMLResponse:
    """Give a page. `follows` is the query of the event stream that keeps it current, if any."""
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
        section="/" + request.scope["path"].split("/")[1],
        # A refused form is at an address that cannot be fetched again.
        events=f"/v1/events?{urlencode(follows)}" if follows and not problem else None,
        problem=problem,
        token=form_token(request),
        banner=_banner(live),
        currency=live.policy.currency,
        now=live.store.now(),
        moment=moment,
        link=link,
        **values,
    )
    status = problem.status if problem else 200
    return HTMLResponse(html, status, {"Content-Security-Policy": _SECURITY_POLICY})


def render_problem(request: Request, problem: Problem) -> HTMLResponse:
    """Give a failure as a page."""
    title = words.PROBLEMS.get(problem.status, "That did not work")
    page = render(request, "problem.html", problem, title=title)
    page.headers.update(problem.headers)
    if problem.status == 503 and request.method == "GET":
        page.headers["Refresh"] = str(_RETRY_S)
    return page


def _banner(live: Live) -> str | None:
    scale, book = live.scores.scale, live.books.book
    if scale.live and scale.models[scale.live].simulated:
        return SIMULATED
    return words.SIMULATED_DATA if book and book.simulated else None
