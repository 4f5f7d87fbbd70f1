"""Which gateway carries each device's readings."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

import sqlalchemy as sa

from shamba_featurestore.fleet.tables import ACCOUNTS, GATEWAYS, fleet_engine
from shamba_featurestore.store import Store

_WILDCARD = re.compile(r"[*?\[]")


def is_glob(pattern: str) -> bool:
    """Say whether a pattern can match more than the one device that it spells."""
    return _WILDCARD.search(pattern) is not None


class Carriers:
    """The gateway that last accounted for a device, or else the one enrolled most narrowly."""

    def __init__(self, store: Store) -> None:
        self.named: dict[str, str] = {}
        # Globs are filed under their fixed beginning, so a device is tried against only a few.
        self._globs: dict[str, list[tuple[str, str]]] = defaultdict(list)
        enrolled = sa.select(GATEWAYS.c.gateway, GATEWAYS.c.devices)
        reported = sa.select(ACCOUNTS.c.device, ACCOUNTS.c.gateway).order_by(ACCOUNTS.c.reported_at)
        with fleet_engine(store).connect() as connection:
            active = enrolled.where(GATEWAYS.c.revoked_at.is_(None))
            for gateway, patterns in connection.execute(active):
                self._file(gateway, patterns)
            self.named |= {row.device: row.gateway for row in connection.execute(reported)}
        self._lengths = sorted({len(start) for start in self._globs}, reverse=True)

    def of(self, device: str) -> str | None:
        """Name a device's gateway, or None if it has none or several could be it."""
        if device in self.named:
            return self.named[device]
        for length in self._lengths:
            globs = self._globs.get(device[:length], ())
            matches = (gateway for glob, gateway in globs if fnmatchcase(device, glob))
            if first := next(matches, None):
                return None if any(other != first for other in matches) else first
        return None

    def _file(self, gateway: str, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            if is_glob(pattern):
                self._globs[_WILDCARD.split(pattern)[0]].append((pattern, gateway))
            else:
                self.named[pattern] = gateway
