"""The pages about everyone: portfolio, watch list, search, fleet, models and audit log."""

from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Request, Response

from shamba_models.registry import Registry
from shamba_models.registry.card import card_tables, card_warnings
from shamba_scoring import audit
from shamba_scoring.api.access import LiveView
from shamba_scoring.api.parameters import Filter, Paging, Slice
from shamba_scoring.console.rendering import render
from shamba_scoring.console.session import User
from shamba_scoring.portfolio.accounts import Account
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.devices import Device, Gateway
from shamba_scoring.portfolio.lists import SEGMENTS, Segment, matching
from shamba_scoring.roles import Right

router = APIRouter()

_FIRST_CALLS = Slice(limit=6, offset=0)


@router.get("/")
def show_portfolio(request: Request, user: User, live: LiveView, region: Filter = None) -> Response:
    book = live.book()
    accounts = book.accounts.select(["region", "band", "status"]).filter(matching(region=region))
    return render(
        request,
        "portfolio.html",
        portfolio=book.portfolio(region),
        customers=len(accounts),
        bands=_counts(accounts["band"]),
        statuses=_counts(accounts["status"]),
        weeks=book.loans.weekly_collections,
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
    found = book.search(user, q, band=band, status=status, region=region)
    return render(
        request,
        "customers.html",
        page=paging.of_table(Account, found),
        paging=paging,
        q=q,
        band=band,
        status_shown=status,
        region=region,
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
    return render(
        request,
        "fleet.html",
        page=rows,
        paging=paging,
        show=show,
        devices=len(book.devices),
        conditions=_counts(book.devices["condition"]),
        visits=pc.sum(book.devices["visit"], min_count=0).as_py(),
        gateways=len(book.gateways),
    )


@router.get("/models")
def show_models(request: Request, _: User, live: LiveView, model: Filter = None) -> Response:
    registry, entries = Registry(live.store), live.scores.models[::-1]
    shown = model or live.scores.scale.live or next((e.manifest.id for e in entries), None)
    bundle = registry.load(shown) if shown else None
    return render(
        request,
        "models.html",
        entries=entries,
        shown=shown,
        tables=card_tables(bundle) if bundle else {},
        warnings=card_warnings(bundle) if bundle else [],
        events=registry.history()[::-1][:20],
    )


@router.get("/audit")
def show_audit_log(request: Request, user: User, live: LiveView, paging: Paging) -> Response:
    user.require(Right.OVERSEE)
    found = audit.read_log(live.store, limit=paging.limit, offset=paging.offset)
    return render(request, "audit.html", page=paging.page(*found), paging=paging)


def _counts(column: pa.ChunkedArray) -> dict[str | None, int]:
    return {row["values"]: row["counts"] for row in pc.value_counts(column).to_pylist()}


def _regions(book: Book) -> list[str]:
    return sorted(pc.unique(book.accounts["region"]).drop_null().to_pylist())
