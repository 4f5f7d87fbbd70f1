"""The outbox's running totals and bookmarks, which commit together with its readings."""

from __future__ import annotations

import json
from collections import Counter

from shamba_edge_agent.clock import Boot
from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.outbox.batching import new_id
from shamba_edge_agent.wire.health import Account

FORMAT = 1


class Ledger:
    """Counts of readings by device, and of bad input and positions by source."""

    def __init__(self) -> None:
        self.id = new_id()
        self.sampled: Counter[str] = Counter()
        self.delivered: Counter[str] = Counter()
        self.pending: Counter[str] = Counter()
        self.bad: Counter[str] = Counter()
        self.positions: dict[str, str] = {}
        self.boot: Boot | None = None
        self.damaged = 0
        self.wire_bytes = 0

    def accounts(self) -> dict[str, Account]:
        """Return each device's account. Lost is the remainder, so no loss can go uncounted."""
        accounts = {}
        for device, sampled in self.sampled.items():
            delivered, pending = self.delivered[device], self.pending[device]
            accounts[device] = Account(sampled, delivered, pending, sampled - delivered - pending)
        return accounts

    def dump(self) -> bytes:
        return json.dumps({"format": FORMAT, **vars(self)}, separators=(",", ":")).encode()

    @classmethod
    def parse(cls, data: bytes) -> Ledger:
        fields = json.loads(data)
        if fields["format"] != FORMAT:
            raise AgentError(
                f"The outbox has format {fields['format']}, and this agent reads {FORMAT}. "
                "Install the version that wrote it."
            )
        ledger = cls()
        ledger.id = fields["id"]
        ledger.sampled.update(fields["sampled"])
        ledger.delivered.update(fields["delivered"])
        ledger.pending.update(fields["pending"])
        ledger.bad.update(fields["bad"])
        ledger.positions = fields["positions"]
        ledger.boot = Boot(*fields["boot"]) if fields["boot"] else None
        ledger.damaged = fields["damaged"]
        ledger.wire_bytes = fields["wire_bytes"]
        return ledger
