"""Enrolling and revoking gateways."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.tables import GATEWAYS, SIGNED_REQUESTS, fleet_engine
from shamba_stream.enrolment.application import Application
from shamba_stream.enrolment.passwords import hash_password, new_password

_ACTIVE = GATEWAYS.c.revoked_at.is_(None)


def enrol(store: Store, name: str, devices: Sequence[str], *, replace: bool = False) -> str:
    """Let a gateway report the devices that match these globs, and return its password."""
    return enrol_all(store, [Application(name, tuple(devices))], replace=replace)[name]


def enrol_all(
    store: Store,
    applications: Sequence[Application],
    *,
    replace: bool = False,
    keep_passwords: Callable[[dict[str, str]], None] | None = None,
) -> dict[str, str]:
    """Enrol all of these gateways or none, and return their passwords.

    Passwords cannot be read back, so `keep_passwords` gets them before the commit: if it cannot
    save them, nothing is enrolled.
    """
    if not applications:
        return {}
    passwords = {application.name: new_password() for application in applications}
    rows = [
        {
            "gateway": application.name,
            "devices": application.devices,
            "password_hash": hash_password(passwords[application.name]),
            "openpaygo_key": application.key_bytes,
        }
        for application in applications
    ]
    with _change(store) as (connection, revision):
        if not replace:
            _refuse_enrolled(connection, list(passwords))
        if keep_passwords:
            keep_passwords(passwords)
        for table in (GATEWAYS, SIGNED_REQUESTS):
            delete = table.delete().where(table.c.gateway == sa.bindparam("name"))
            connection.execute(delete, [{"name": name} for name in passwords])
        insert = GATEWAYS.insert().values(enrolled_at=store.now(), revision=revision)
        connection.execute(insert, rows)
    return passwords


def amend(store: Store, application: Application) -> None:
    """Replace a gateway's devices, and its key if one is given. Password and connections stay."""
    name, key = application.name, application.key_bytes
    changes = {"devices": application.devices} | ({"openpaygo_key": key} if key else {})
    with _change(store) as (connection, revision):
        update = GATEWAYS.update().where(GATEWAYS.c.gateway == name, _ACTIVE)
        if not connection.execute(update.values(**changes, revision=revision)).rowcount:
            raise _not_enrolled(name)


def revoke(store: Store, name: str) -> None:
    """End a gateway's access. Its readings stay, and revoking it again does no harm."""
    store.require_home()
    with _change(store) as (connection, revision):
        first_time = sa.func.coalesce(
            GATEWAYS.c.revoked_at, sa.literal(store.now(), GATEWAYS.c.revoked_at.type)
        )
        update = GATEWAYS.update().where(GATEWAYS.c.gateway == name)
        if not connection.execute(update.values(revoked_at=first_time, revision=revision)).rowcount:
            raise _not_enrolled(name)


@contextmanager
def _change(store: Store) -> Iterator[tuple[sa.Connection, int]]:
    engine = fleet_engine(store)
    # Under the lock, revisions become visible in order, so a roster never skips one.
    with store.lock("enrolment"), engine.begin() as connection:
        yield connection, (connection.scalar(sa.select(sa.func.max(GATEWAYS.c.revision))) or 0) + 1


def _refuse_enrolled(connection: sa.Connection, names: list[str]) -> None:
    enrolled = sa.select(GATEWAYS.c.gateway).where(_ACTIVE)
    if len(names) == 1:
        enrolled = enrolled.where(GATEWAYS.c.gateway == names[0])
    if taken := set(names).intersection(connection.scalars(enrolled)):
        raise ShambaError(
            f"{min(taken)} is already enrolled. Pass --keep-password to change only its devices, "
            "or --new-password to cut off the gateway that has the old one."
        )


def _not_enrolled(name: str) -> ShambaError:
    return ShambaError(f"{name!r} is not enrolled. `shamba fleet --gateways` lists those that are.")
