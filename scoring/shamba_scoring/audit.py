"""The log of who decided, exported or erased what. Entries are only ever added."""

import getpass
import os
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from shamba_featurestore import Store
from shamba_featurestore.control import UtcDateTime
from shamba_scoring.roles import Actor, Role

Action = Literal[
    "decide", "appeal", "review", "export", "erase", "create_key", "revoke_key", "sign_in"
]

METADATA = sa.MetaData()
ENTRIES = sa.Table(
    "audit_log",
    METADATA,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("at", UtcDateTime, nullable=False),
    sa.Column("actor", sa.String, nullable=False),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("action", sa.String, nullable=False),
    sa.Column("detail", sa.String, nullable=False),
)
# Kept apart, so that erasing a customer removes whom an entry was about and leaves who did what.
SUBJECTS = sa.Table(
    "audit_subjects",
    METADATA,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("customer", sa.String, nullable=False, index=True),
)


@dataclass(frozen=True)
class AuditEntry:
    """One thing that somebody did."""

    number: int
    at: datetime
    actor: str
    role: Role
    action: Action
    detail: str
    customer: str | None


def command_line() -> Actor:
    """Name whoever runs a command. With the home's files in reach, they can do anything."""
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # A container may run under a number that has no name.
        user = str(os.getuid())
    return Actor(f"{user} (command line)", Role.ADMIN)


def record(store: Store, actor: Actor, action: Action, detail: str) -> None:
    """Add an entry. `detail` outlives erasure, so it must name no customer."""
    with engine(store).begin() as connection:
        record_in(connection, store.now(), actor, action, detail)


def record_in(
    connection: sa.Connection,
    at: datetime,
    actor: Actor,
    action: Action,
    detail: str,
    customer: str | None = None,
) -> None:
    """Add an entry in the transaction of the deed itself, so that neither is kept alone."""
    entry = {"at": at, "actor": actor.name, "role": actor.role, "action": action, "detail": detail}
    number = connection.scalar(ENTRIES.insert().values(entry).returning(ENTRIES.c.number))
    if customer is not None:
        connection.execute(SUBJECTS.insert().values(number=number, customer=customer))


def read_log(
    store: Store,
    *,
    action: Action | None = None,
    actor: str | None = None,
    customer: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> tuple[list[AuditEntry], int]:
    """Give matching entries, newest first, and how many match in all."""
    joined = ENTRIES.outerjoin(SUBJECTS, ENTRIES.c.number == SUBJECTS.c.number)
    wanted = {ENTRIES.c.action: action, ENTRIES.c.actor: actor, SUBJECTS.c.customer: customer}
    query = sa.select(ENTRIES, SUBJECTS.c.customer).select_from(joined)
    query = query.where(*(column == value for column, value in wanted.items() if value))
    with engine(store).connect() as connection:
        total = connection.scalar(sa.select(sa.func.count()).select_from(query.subquery()))
        page = query.order_by(ENTRIES.c.number.desc()).limit(limit).offset(offset)
        rows = connection.execute(page).mappings().all()
    return [AuditEntry(**{**row, "role": Role(row["role"])}) for row in rows], total or 0


def engine(store: Store) -> sa.Engine:
    """Give the control database, with the log in it."""
    store.control.ensure(METADATA)
    return store.control.engine
