"""The credentials in force, held in memory so that checking one is a look-up."""

import asyncio
import contextlib
import time

from sqlalchemy.exc import SQLAlchemyError

from shamba_featurestore import Store
from shamba_scoring.keys import LEASE_S, digest_of, read_credentials
from shamba_scoring.roles import Actor


class Keyring:
    """Never trusts a reading older than the lease. Belongs to one event loop."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._holders: dict[str, Actor] = {}
        self._read_at = -float("inf")
        self._reading = asyncio.Lock()
        self._renewal: asyncio.Task[None] | None = None

    async def holder(self, secret: str) -> Actor | None:
        """Say who holds a key or a session token, if anyone does."""
        digest, now = digest_of(secret), time.monotonic()
        age = now - self._read_at
        if digest not in self._holders:
            await self._read_after(now)  # It may have been made a moment ago.
        elif age >= LEASE_S:
            await self._read_after(now - LEASE_S)
        elif age >= LEASE_S / 2 and (self._renewal is None or self._renewal.done()):
            # Renewing early means that under load no request waits for the database.
            self._renewal = asyncio.create_task(self._renew(now))
        return self._holders.get(digest)

    async def _renew(self, now: float) -> None:
        with contextlib.suppress(SQLAlchemyError):  # The lease runs out, and a request reports it.
            await self._read_after(now)

    async def _read_after(self, moment: float) -> None:
        # One read serves all who wait, so a flood of bad keys costs one query at a time.
        async with self._reading:
            if self._read_at <= moment:
                began = time.monotonic()
                self._holders = await asyncio.to_thread(read_credentials, self._store)
                self._read_at = began
