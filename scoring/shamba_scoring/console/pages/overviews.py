"""The pages about everyone: portfolio, watch list, search, fleet, models and audit log."""

from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Request, Response

from shamba_models.evaluation.names import FIGURES
from shamba_models.registry import Registry
from shamba_models.registry.card import card_tables, card_warnings
from shamba_scoring import audit
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import Filter, Paging, Slice
from shamba_scoring.console import charts, words
from shamba_scoring.console.rendering import THE_BOOK, render
from shamba_scoring.console.session import User
from shamba_scoring.portfolio.accounts import Account
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.conditions import CONDITIONS
from shamba_scoring.portfolio.devices import Device, Gateway
from shamba_scoring.portfolio.lists import SEGMENTS, Segment, matching
from shamba_scoring.roles import Right

router = APIRouter()

_FIRST_CALLS = Slice(limit=5, offset=0)
_HEADLINE_FIGURES = ("auc", "gain_over_payments", "average_precision", "brier")
_CHANGES_SHOWN = 20


@router.get("/")
def show_portfolio(request: Request, user: User, live: LiveView, region: Filter = None) -> Response:
    book = live.book()
    accounts = book.accounts.select(["region", "band", "status"]).filter(matching(region=region))
    weeks = book.loans.weekly_collections
    return render(
        request,
        "portfolio.html",
        follows=THE_BOOK,
        portfolio=book.portfolio(region),
        customers=len(accounts),
        bands=_counts(accounts["band"]),
        statuses=_counts(accounts["status"]),
        weeks=weeks,
        weeks_top=charts.round_up(max((float(week.amount) for week in weeks), default=0)),
        calls=_FIRST_CALLS.of_table(Account, book.watch_list(user, "all", region)),
        policy=live.policy,
        region=region,
        regions=_regions(book),
    )


@router.get("/watchlist")
def show_watch_list(
    request: Request,
    user: User,
    live: LiveView,
    paging: Paging,
    segment: Segment = "all",
    region: Filter = None,
) -> Response:
    book = live.book()
    watched = book.watch_list(user, segment, region)
    sizes = book.segment_sizes(region)
    return render(
        request,
        "watchlist.html",
        follows=THE_BOOK,
        page=paging.of_table(Account, watched),
        paging=paging,
        at_risk=pc.sum(watched["money_at_risk"]).as_py(),
        tabs=[(name, title, sizes[name]) for name, (title, _) in SEGMENTS.items()],
        segment=segment,
        region=region,
        regions=_regions(book),
    )


@router.get("/customers")
def show_customers(
    request: Request,
    user: User,
    live: LiveView,
    paging: Paging,
    q: Annotated[str, Query(max_length=256)] = "",
    band: Filter = None,
    status: Filter = None,
    region: Filter = None,
) -> Response:
    book = live.book()
    wanted = {"band": band, "status": status, "region": region}
    return render(
        request,
        "customers.html",
        follows=THE_BOOK,
        page=paging.of_table(Account, book.search(user, q, **wanted)),
        paging=paging,
        q=q,
        wanted=wanted,
        regions=_regions(book),
    )


@router.get("/fleet")
def show_fleet(
    request: Request, _: User, live: LiveView, paging: Paging, show: Filter = None
) -> Response:
    """`show` is a condition, `visit` or `gateways`."""
    book = live.book()
    if show == "gateways":
        rows: object = paging.of_table(Gateway, book.gateways)
    else:
        where = pc.field("visit") if show == "visit" else matching(condition=show)
        rows = paging.of_table(Device, book.devices.filter(where))
    counts = _counts(book.devices["condition"])
    return render(
        request,
        "fleet.html",
        follows=THE_BOOK,
        page=rows,
        paging=paging,
        show=show,
        devices=len(book.devices),
        conditions={name: counts.get(name, 0) for name in CONDITIONS},
        visits=pc.sum(book.devices["visit"], min_count=0).as_py(),
        gateways=len(book.gateways),
        troubled=pc.count(book.gateways["problem"]).as_py(),
    )


@router.get("/models")
def show_models(request: Request, _: User, live: LiveView, model: Filter = None) -> Response:
    registry, entries = Registry(live.store), live.scores.models[::-1]
    shown = model or live.scores.scale.live or next((e.manifest.id for e in entries), None)
    bundle = registry.load(shown) if shown else None
    metrics = bundle.manifest.metrics if bundle else {}
    return render(
        request,
        "models.html",
        follows=THE_BOOK,
        entries=entries,
        shown=shown,
        headline={FIGURES[key]: metrics[key] for key in _HEADLINE_FIGURES if key in metrics},
        tables=card_tables(bundle) if bundle else {},
        warnings=card_warnings(bundle) if bundle else [],
        changes=registry.history()[::-1][:_CHANGES_SHOWN],
    )


@router.get("/audit")
def show_audit_log(
    request: Request, user: User, live: LiveView, paging: Paging, action: Filter = None
) -> Response:
    user.require(Right.OVERSEE)
    chosen = action if action in words.ACTIONS else None
    found = audit.read_log(live.store, action=chosen, limit=paging.limit, offset=paging.offset)
    return render(
        request,
        "audit.html",
        follows=THE_BOOK,
        page=paging.page(*found),
        paging=paging,
        action=chosen,
        actions=words.ACTIONS,
    )


def _counts(column: pa.ChunkedArray) -> dict[str | None, int]:
    return {row["values"]: row["counts"] for row in pc.value_counts(column).to_pylist()}


def _regions(book: Book) -> list[str]:
    return sorted(pc.unique(book.accounts["region"]).drop_null().to_pylist())
