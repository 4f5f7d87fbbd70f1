"""The audit log, keys and erasure."""

from typing import Annotated

from fastapi import APIRouter, Body

from shamba_featurestore.erasure.erase import Receipt
from shamba_scoring import audit, keys
from shamba_scoring.api.access import Eraser, LiveView, Overseer
from shamba_scoring.api.parameters import Filter, Page, Paging
from shamba_scoring.decisions.requests import Id
from shamba_scoring.erasing import erase_customer

router = APIRouter(tags=["oversight"])


@router.get("/audit")
def list_audit_entries(
    _: Overseer,
    live: LiveView,
    paging: Paging,
    action: audit.Action | None = None,
    actor: Filter = None,
    customer: Filter = None,
) -> Page[audit.AuditEntry]:
    """Who decided, exported or erased what, newest first."""
    found = audit.read_log(
        live.store,
        action=action,
        actor=actor,
        customer=customer,
        limit=paging.limit,
        offset=paging.offset,
    )
    return paging.page(*found)


@router.post("/erasures", status_code=201)
def erase(actor: Eraser, live: LiveView, customer: Annotated[Id, Body(embed=True)]) -> Receipt:
    """Remove a person from every table, database and snapshot, for good.

    Someone with an open loan takes an admin. The receipt names nobody: file it with their request.
    """
    return erase_customer(live, actor, customer)


@router.get("/keys")
def list_keys(_: Overseer, live: LiveView, paging: Paging) -> Page[keys.KeyRecord]:
    """Every key's name, role and dates. Keys are made only on the command line."""
    return paging.of_list(keys.list_keys(live.store))


@router.post("/keys/revoke", status_code=204)
def revoke_key(actor: Overseer, live: LiveView, name: Annotated[Id, Body(embed=True)]) -> None:
    """End a key and its console sessions. Once this returns, no replica accepts them."""
    keys.revoke_key(live.store, name, by=actor)
