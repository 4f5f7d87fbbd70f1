"""The enrolled gateways, held in memory by whatever takes their messages."""

import threading
from collections.abc import Iterator

import sqlalchemy as sa

from shamba_featurestore import Store
from shamba_featurestore.fleet.tables import GATEWAYS, fleet_engine
from shamba_stream.enrolment.gateway import Gateway

# How often a service looks for changes, and so how long a revoked connection can last.
REFRESH_S = 0.2

_CHANGED_SINCE = sa.select(
    GATEWAYS.c.gateway,
    GATEWAYS.c.devices,
    GATEWAYS.c.password_hash,
    GATEWAYS.c.openpaygo_key,
    GATEWAYS.c.revoked_at.is_not(None),
    GATEWAYS.c.revision,
).where(GATEWAYS.c.revision > sa.bindparam("seen"))


class Roster:
    """The gateways that may log in, as of the last `refresh`. Safe to share between threads."""

    def __init__(self, store: Store) -> None:
        self._engine = fleet_engine(store)
        self._gateways: dict[str, Gateway] = {}
        self._revision = 0
        self._refreshing = threading.Lock()
        self.refresh()

    def __iter__(self) -> Iterator[Gateway]:
        return iter(list(self._gateways.values()))

    def get(self, name: str) -> Gateway | None:
        """Return a gateway, unless it is unknown or revoked."""
        return self._gateways.get(name)

    def log_in(self, name: str, password: str) -> Gateway | None:
        """Return the gateway that has this name and password, if any does."""
        gateway = self.get(name)
        return gateway if gateway and gateway.accepts(password) else None

    def refresh(self) -> list[str]:
        """Catch up with the database, and name the gateways that changed."""
        with self._refreshing, self._engine.connect() as connection:
            rows = connection.execute(_CHANGED_SINCE, {"seen": self._revision}).all()
            for name, devices, password_hash, key, revoked, revision in rows:
                if revoked:
                    self._gateways.pop(name, None)
                else:
                    self._gateways[name] = Gateway(name, tuple(devices), password_hash, key)
                self._revision = max(self._revision, revision)
        return [row.gateway for row in rows]
