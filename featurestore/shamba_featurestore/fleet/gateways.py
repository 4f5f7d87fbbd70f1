"""The state of each gateway: contact, health, data use and refusals."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.fleet.tables import (
    ACCOUNTS,
    CONTACTS,
    DATA_USE,
    GATEWAYS,
    HEALTH,
    fleet_engine,
)
from shamba_featurestore.store import Store

_SCHEMA = pa.schema(
    {
        "gateway": pa.string(),
        "devices": pa.list_(pa.string()),
        "revoked": pa.bool_(),
        "last_seen": TIMESTAMP,
        "link": pa.string(),
        "version": pa.string(),
        "clock": pa.string(),
        "pending": pa.int64(),
        "lost": pa.int64(),
        "outbox_bytes": pa.int64(),
        "bytes_this_month": pa.int64(),
        "bytes_last_month": pa.int64(),
        "wire_bytes": pa.int64(),
        "refusals": pa.int64(),
        "last_refusal": pa.string(),
        "problem": pa.string(),
    }
)


def gateway_states(store: Store) -> pa.Table:
    """Give one row for each gateway ever enrolled, sorted by name.

    Monthly bytes are counted here, without TLS, TCP and IP. `wire_bytes` is the agent's own count
    with them, since its outbox was made.
    """
    store.require_home()
    this_month = store.today().replace(day=1)
    last_month = (this_month - timedelta(days=1)).replace(day=1)
    now_used, used_before = DATA_USE.alias(), DATA_USE.alias()
    name = GATEWAYS.c.gateway
    counts = (
        sa.select(ACCOUNTS.c.gateway, _total(ACCOUNTS.c.pending), _total(ACCOUNTS.c.lost))
        .group_by(ACCOUNTS.c.gateway)
        .subquery()
    )
    query = (
        sa.select(
            *GATEWAYS.c["gateway", "devices"],
            GATEWAYS.c.revoked_at.is_not(None).label("revoked"),
            *CONTACTS.c["last_seen", "link", "last_refusal"],
            *HEALTH.c["version", "clock", "outbox_bytes", "wire_bytes", "damaged"],
            HEALTH.c.source_problems,
            *counts.c["pending", "lost"],
            sa.func.coalesce(CONTACTS.c.refusals, 0).label("refusals"),
            sa.func.coalesce(now_used.c.bytes, 0).label("bytes_this_month"),
            sa.func.coalesce(used_before.c.bytes, 0).label("bytes_last_month"),
        )
        .select_from(GATEWAYS)
        .outerjoin(CONTACTS, CONTACTS.c.gateway == name)
        .outerjoin(HEALTH, HEALTH.c.gateway == name)
        .outerjoin(counts, counts.c.gateway == name)
        .outerjoin(now_used, (now_used.c.gateway == name) & (now_used.c.month == this_month))
        .outerjoin(
            used_before, (used_before.c.gateway == name) & (used_before.c.month == last_month)
        )
        .order_by(name)
    )
    with fleet_engine(store).connect() as connection:
        rows = [row._asdict() for row in connection.execute(query)]
    return pa.Table.from_pylist([row | {"problem": _problem(row)} for row in rows], _SCHEMA)


def _total(column: sa.ColumnClause[int]) -> sa.Label[int]:
    return sa.func.sum(column).cast(sa.BigInteger).label(column.name)


def _problem(row: Mapping[str, Any]) -> str | None:
    found = [f"{source}: {text}" for source, text in (row["source_problems"] or {}).items()]
    if row["clock"] == "unknown":
        found.append("its clock is not set")
    if row["damaged"]:
        found.append("its outbox has been damaged")
    if row["lost"]:
        found.append(f"it has lost {row['lost']:,} readings")
    return "; ".join(found) or None
