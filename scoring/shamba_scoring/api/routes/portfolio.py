"""The portfolio, the watch list, and their exports."""

from dataclasses import asdict, fields
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Query, Response

from shamba_featurestore.book.facts import with_values
from shamba_scoring import audit
from shamba_scoring.api.access import LiveView, Reader
from shamba_scoring.api.parameters import Filter, Page, Paging
from shamba_scoring.api.transfers import attachment
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.accounts import Account
from shamba_scoring.portfolio.export import as_csv
from shamba_scoring.portfolio.figures import Portfolio
from shamba_scoring.portfolio.lists import Segment
from shamba_scoring.roles import Actor

router = APIRouter(tags=["portfolio"])

_ACCOUNT_COLUMNS = [field.name for field in fields(Account)]
_CSV: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
}


@router.get("/portfolio")
def get_portfolio(
    _: Reader, live: LiveView, region: Filter = None, cohort: Filter = None
) -> Portfolio:
    """Portfolio at risk, collection rate and expected loss, in all and by region and cohort."""
    return live.book().portfolio(region, cohort)


@router.get("/watchlist")
def list_watched(
    actor: Reader, live: LiveView, paging: Paging, segment: Segment = "all", region: Filter = None
) -> Page[Account]:
    """Accounts to call, by money at risk.

    `early` is a medium or high risk that is not yet in arrears, and `silent` a lone silent device
    among reporting neighbours. `all` joins those with `arrears` and `fault`, and leaves out
    accounts already in `default`.
    """
    return paging.of_table(Account, live.book().watch_list(actor, segment, region))


@router.get("/watchlist.csv", **_CSV)
def export_watched(
    actor: Reader,
    live: LiveView,
    segment: Segment = "all",
    region: Filter = None,
    limit: Annotated[int | None, Query(ge=1, lt=2**31, description="By default, all.")] = None,
) -> Response:
    """The watch list for a spreadsheet. The export is audited."""
    rows = live.book().watch_list(actor, segment, region).slice(0, limit)
    return _export(live, actor, "watchlist", rows.select(_ACCOUNT_COLUMNS))


@router.get("/customers.csv", **_CSV)
def export_customers(actor: Reader, live: LiveView, region: Filter = None) -> Response:
    """Every customer's account and score for a spreadsheet. The export is audited."""
    rows = live.book().search(actor, "", region=region)
    return _export(live, actor, "customers", rows.select(_ACCOUNT_COLUMNS))


@router.get("/portfolio.csv", **_CSV)
def export_portfolio(
    actor: Reader, live: LiveView, region: Filter = None, cohort: Filter = None
) -> Response:
    """The portfolio's figures for a spreadsheet. The export is audited."""
    found = live.book().portfolio(region, cohort)
    groups = {"total": [found.total], "region": found.regions, "cohort": found.cohorts}
    rows = [{"by": by, **asdict(figures)} for by, group in groups.items() for figures in group]
    return _export(live, actor, "portfolio", pa.Table.from_pylist(rows))


def _export(live: Live, actor: Actor, name: str, rows: pa.Table) -> Response:
    book = live.book()
    # A file travels without the console's banner.
    content = as_csv(with_values(rows, simulated=book.simulated))
    audit.record(live.store, actor, "export", f"{name}.csv, {len(rows)} rows")
    return Response(content, headers=attachment(f"{name}-{book.day}.csv"), media_type="text/csv")
