"""API keys and the console sessions opened with them. Only their hashes are kept.

A server trusts what it has read here for `LEASE_S`, and whatever ends a credential waits that
long before it returns. So from then on no process accepts it, at no cost to any request.
"""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from shamba_featurestore import Store
from shamba_featurestore.clock import wall_clock
from shamba_featurestore.control import UtcDateTime
from shamba_featurestore.errors import ShambaError
from shamba_scoring import audit
from shamba_scoring.errors import ConflictError, NotFoundError
from shamba_scoring.roles import Actor, Role

LEASE_S = 0.5
SESSION_LIFE = timedelta(hours=12)

_NAME = re.compile(r"\w[\w .@'-]{0,63}")

METADATA = sa.MetaData()
KEYS = sa.Table(
    "api_keys",
    METADATA,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("revoked_at", UtcDateTime),
)
SESSIONS = sa.Table(
    "console_sessions",
    METADATA,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("key_digest", sa.String, nullable=False),
    sa.Column("expires_at", UtcDateTime, nullable=False),
)
_IN_FORCE = KEYS.c.revoked_at.is_(None)


@dataclass(frozen=True)
class KeyRecord:
    """What is known of a key, which is everything but the key."""

    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


def digest_of(secret: str) -> str:
    """Hash a key or session token. They hold 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_key(store: Store, name: str, role: str, *, by: Actor | None = None) -> str:
    """Make a key. This is the only time that it can be seen."""
    if not _NAME.fullmatch(name):
        raise ShambaError(
            f"{name!r} cannot name a key. Use up to 64 letters, digits, spaces and . @ ' - _"
        )
    key, now = f"shamba_{secrets.token_hex(32)}", store.now()
    with store.lock("keys"), _engine(store).begin() as connection:
        if connection.scalar(sa.select(KEYS.c.name).where(KEYS.c.name == name, _IN_FORCE)):
            raise ConflictError(
                f'There is already a key named "{name}". Choose another name, '
                "or end that key first with `shamba key revoke`."
            )
        row = {"digest": digest_of(key), "name": name, "role": Role(role), "created_at": now}
        connection.execute(KEYS.insert().values(row))
        audit.record_in(
            connection, now, by or audit.command_line(), "create_key", f"{name}, as {role}"
        )
    return key


def revoke_key(store: Store, name: str, *, by: Actor | None = None) -> None:
    """End a key and its sessions, in every process."""
    now = store.now()
    with _engine(store).begin() as connection:
        change = KEYS.update().where(KEYS.c.name == name, _IN_FORCE).values(revoked_at=now)
        if not connection.execute(change).rowcount:
            raise NotFoundError(f'No key in force is named "{name}". See `shamba key list`.')
        audit.record_in(connection, now, by or audit.command_line(), "revoke_key", name)
    time.sleep(LEASE_S)


def list_keys(store: Store) -> list[KeyRecord]:
    """Give every key that was ever made, oldest first."""
    with _engine(store).connect() as connection:
        rows = connection.execute(sa.select(KEYS).order_by(KEYS.c.created_at, KEYS.c.name)).all()
    return [KeyRecord(row.name, Role(row.role), row.created_at, row.revoked_at) for row in rows]


def open_session(store: Store, key: str) -> str | None:
    """Trade a key for a token that expires, so that no browser keeps the key. None if it is bad."""
    # The wall clock: a home's own may run fast, as the demo's does.
    token, now = secrets.token_hex(32), wall_clock()
    with _engine(store).begin() as connection:
        query = sa.select(KEYS).where(KEYS.c.digest == digest_of(key), _IN_FORCE)
        if (found := connection.execute(query).first()) is None:
            return None
        connection.execute(SESSIONS.delete().where(SESSIONS.c.expires_at <= now))
        connection.execute(
            SESSIONS.insert().values(
                digest=digest_of(token), key_digest=found.digest, expires_at=now + SESSION_LIFE
            )
        )
        actor = Actor(found.name, Role(found.role))
        audit.record_in(connection, store.now(), actor, "sign_in", "console")
    return token


def close_session(store: Store, token: str) -> None:
    """End a session, in every process."""
    with _engine(store).begin() as connection:
        connection.execute(SESSIONS.delete().where(SESSIONS.c.digest == digest_of(token)))
    time.sleep(LEASE_S)


def read_credentials(store: Store) -> dict[str, Actor]:
    """Give the holder of every key and session in force, by digest."""
    keys = sa.select(KEYS.c.digest, KEYS.c.name, KEYS.c.role).where(_IN_FORCE)
    sessions = sa.select(SESSIONS.c.digest, KEYS.c.name, KEYS.c.role).where(
        SESSIONS.c.key_digest == KEYS.c.digest, SESSIONS.c.expires_at > wall_clock(), _IN_FORCE
    )
    with _engine(store).connect() as connection:
        rows = connection.execute(keys.union_all(sessions))
        return {digest: Actor(name, Role(role)) for digest, name, role in rows}


def _engine(store: Store) -> sa.Engine:
    store.control.ensure(METADATA)
    return audit.engine(store)
