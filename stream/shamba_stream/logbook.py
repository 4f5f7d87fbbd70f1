"""What gateways do besides sending readings: contact, data use, refusals and health reports.

It is noted in memory and written every few seconds. A crash forgets those seconds, which costs no
reading, and the next health report restates every count.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime

import sqlalchemy as sa

from shamba_edge_agent.wire.health import Health
from shamba_featurestore import Store
from shamba_featurestore.fleet.tables import ACCOUNTS, CONTACTS, DATA_USE, HEALTH, fleet_engine
from shamba_featurestore.parts import Repeating
from shamba_featurestore.upsert import upsert

log = logging.getLogger(__name__)

_WRITE_EVERY_S = 2.0


@dataclass(slots=True)
class _Page:
    bytes: int = 0
    last_seen: datetime | None = None
    link: str | None = None
    refusals: int = 0
    last_refusal: str | None = None
    reports: dict[str, tuple[datetime, Health]] = field(default_factory=dict)


class Logbook:
    """Takes notes from any thread, cheaply."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._engine = fleet_engine(store)
        self._lock = threading.Lock()
        self._pages: defaultdict[str, _Page] = defaultdict(_Page)
        self._unwritten: dict[str, _Page] = {}

    def traffic(self, gateway: str, size: int, seen_at: datetime | None = None) -> None:
        """Count bytes in either direction. Those from the gateway say when it was seen."""
        with self._lock:
            page = self._pages[gateway]
            page.bytes += size
            page.last_seen = seen_at or page.last_seen

    def link(self, gateway: str, state: str) -> None:
        """Note the gateway's own word, or its will's, on whether it is online."""
        with self._lock:
            self._pages[gateway].link = state

    def refusal(self, gateway: str, reason: str) -> None:
        """Note something that was turned away before intake, and so is not in `rejects`."""
        with self._lock:
            page = self._pages[gateway]
            page.refusals += 1
            page.last_refusal = reason

    def health(self, gateway: str, report: Health, at: datetime) -> None:
        """Keep the latest report of each outbox."""
        with self._lock:
            self._pages[gateway].reports[report.outbox] = at, report

    def write(self) -> None:
        """Put the notes in the control database. If that fails they wait for the next try."""
        self._write_unwritten()
        with self._lock:
            self._unwritten, self._pages = self._pages, defaultdict(_Page)
        for gateway, page in self._unwritten.items():
            if page.last_refusal:
                log.warning("%s: %s (%d refused)", gateway, page.last_refusal, page.refusals)
        self._write_unwritten()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Write the notes regularly while the block runs, and once more at its end."""
        stop = threading.Event()
        writer = Repeating("The gateways' logbook", self.write, pause_s=_WRITE_EVERY_S)
        thread = threading.Thread(target=writer.run, args=(stop,), name="logbook", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.write()

    def _write_unwritten(self) -> None:
        if self._unwritten:
            # One order of rows, so that two processes on PostgreSQL cannot deadlock.
            pages = dict(sorted(self._unwritten.items()))
            with self._engine.begin() as connection:
                _write_contacts(connection, pages, self._store.today().replace(day=1))
                _write_reports(connection, pages)
            self._unwritten = {}


def _write_contacts(connection: sa.Connection, pages: dict[str, _Page], month: date) -> None:
    contacts = [
        {
            "gateway": gateway,
            "last_seen": page.last_seen,
            "link": page.link,
            "refusals": page.refusals,
            "last_refusal": page.last_refusal,
        }
        for gateway, page in pages.items()
    ]
    use = [{"gateway": name, "month": month, "bytes": page.bytes} for name, page in pages.items()]
    upsert(connection, CONTACTS, contacts, add=["refusals"])
    upsert(connection, DATA_USE, use, add=["bytes"])


def _write_reports(connection: sa.Connection, pages: dict[str, _Page]) -> None:
    latest: dict[str, dict[str, object]] = {}
    accounts: list[dict[str, object]] = []
    for gateway, page in pages.items():
        for at, report in page.reports.values():
            origin = {"gateway": gateway, "outbox": report.outbox, "reported_at": at}
            latest[gateway] = origin | {
                "version": report.version,
                "clock": report.clock,
                "outbox_bytes": report.outbox_bytes,
                "damaged": report.damaged,
                "wire_bytes": report.wire_bytes,
                "source_problems": {n: s.problem for n, s in report.sources.items() if s.problem},
            }
            accounts += [
                origin | {"device": device, "delivered": delivered, "pending": left, "lost": lost}
                for device, (_, delivered, left, lost) in report.devices.items()
            ]
    upsert(connection, HEALTH, list(latest.values()))
    upsert(connection, ACCOUNTS, accounts)
