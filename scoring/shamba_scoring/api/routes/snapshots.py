"""Snapshots and point-in-time pulls, for data scientists. None holds a name or a phone number."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import IO, Annotated

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import APIRouter, Query, Response

from shamba_featurestore import Store
from shamba_featurestore.snapshots import Manifest, days_at, features_at
from shamba_scoring import audit
from shamba_scoring.api.access import Downloader, LiveView, Reader
from shamba_scoring.api.parameters import Moment, Page, Paging, PathId
from shamba_scoring.api.transfers import PARQUET, UPLOAD, ZIP, Upload, download, gives
from shamba_scoring.documented import documented
from shamba_scoring.errors import NotFoundError
from shamba_scoring.roles import Actor

router = APIRouter(tags=["snapshots"])
uploads = APIRouter(tags=["snapshots"])

AsOf = Annotated[Moment | None, Query(description="Leave out all that was not known before it.")]


@documented
@dataclass(frozen=True)
class Features:
    """A customer's rolling and payment features, as training and scoring define them."""

    customer: str
    as_of: datetime
    features: dict[str, float | None]


@router.get("/customers/{customer:path}/features")
def get_features(_: Reader, live: LiveView, customer: PathId, as_of: AsOf = None) -> Features:
    """A customer's features over 7, 30 and 90 days, as known now or at a past moment."""
    live.scores.require(customer)
    as_of = as_of or live.store.now()
    found = features_at(live.store, pa.table({"customer": [customer], "as_of": [as_of]}))
    return Features(customer, as_of, found.drop_columns(["customer", "as_of"]).to_pylist()[0])


@router.get("/snapshots")
def list_snapshots(_: Downloader, live: LiveView, paging: Paging) -> Page[Manifest]:
    """The manifests of the saved snapshots, newest first."""
    return paging.of_list(live.store.snapshots.list()[::-1])


@router.get("/snapshots/{name}", **gives(ZIP))
async def download_snapshot(actor: Downloader, live: LiveView, name: PathId) -> Response:
    """A saved snapshot as a zip. `NAME@HASH` gives an earlier one of that name."""

    def write(file: IO[bytes]) -> None:
        wanted, _, start = name.partition("@")
        saved = live.store.snapshots.list()
        if not any(one.name == wanted and one.hash.startswith(start) for one in saved):
            raise NotFoundError(f'There is no snapshot "{name}". See /v1/snapshots.')
        live.store.snapshots.write_archive(name, file)

    return await _export(live.store, actor, write, "snapshot.zip", f"saved as {name}")


@router.get("/snapshot", **gives(ZIP))
async def take_snapshot(actor: Downloader, live: LiveView, as_of: AsOf = None) -> Response:
    """A new snapshot of every customer as a zip. It is not saved."""
    write = partial(live.store.snapshots.export, as_of=as_of)
    return await _export(live.store, actor, write, "snapshot.zip", f"as of {as_of or 'now'}")


@uploads.post("/pulls/snapshot", openapi_extra=UPLOAD, **gives(ZIP))
async def pull_snapshot(actor: Downloader, live: LiveView, requests: Upload) -> Response:
    """A snapshot with a moment for each row. Send `customer` and `as_of` as CSV or Parquet."""
    write = partial(live.store.snapshots.export, requests=requests)
    return await _export(live.store, actor, write, "snapshot.zip", "by request")


@uploads.post("/pulls/features", openapi_extra=UPLOAD, **gives(PARQUET))
async def pull_features(actor: Downloader, live: LiveView, requests: Upload) -> Response:
    """For each row of `customer` and `as_of`, the customer's features as known then."""
    write = _as_parquet(lambda: features_at(live.store, requests))
    return await _export(live.store, actor, write, "features.parquet", "by request")


@uploads.post("/pulls/days", openapi_extra=UPLOAD, **gives(PARQUET))
async def pull_days(
    actor: Downloader,
    live: LiveView,
    requests: Upload,
    feature: Annotated[list[str] | None, Query(description="Repeat it. By default, all.")] = None,
) -> Response:
    """For each row of `device` and `as_of`, the last day that had closed, as known then."""
    write = _as_parquet(lambda: days_at(live.store, requests, feature))
    return await _export(live.store, actor, write, "days.parquet", "by request")


def _as_parquet(rows: Callable[[], pa.Table]) -> Callable[[IO[bytes]], None]:
    return lambda file: pq.write_table(rows(), file, compression="zstd")


async def _export(
    store: Store, actor: Actor, write: Callable[[IO[bytes]], None], name: str, detail: str
) -> Response:
    def audited(file: IO[bytes]) -> None:
        write(file)
        audit.record(store, actor, "export", f"{name}, {detail}")

    return await download(audited, name, ZIP if name.endswith(".zip") else PARQUET)
