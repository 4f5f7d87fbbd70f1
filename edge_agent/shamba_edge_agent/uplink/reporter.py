"""Health reports, and when one is worth its bytes."""

from collections.abc import Sequence
from math import inf

from shamba_edge_agent.clock import Timekeeper
from shamba_edge_agent.config import Config
from shamba_edge_agent.outbox.outbox import Outbox
from shamba_edge_agent.sampler import Sampler
from shamba_edge_agent.version import VERSION
from shamba_edge_agent.wire.health import MAX_PROBLEM_CHARACTERS, Health, SourceHealth


class Reporter:
    """Reports every `health_every_s`, and as often as batches go while there is news."""

    def __init__(
        self, config: Config, outbox: Outbox, keeper: Timekeeper, samplers: Sequence[Sampler]
    ) -> None:
        self._config = config
        self._outbox = outbox
        self._keeper = keeper
        self._samplers = samplers
        self._last: Health | None = None
        self._sent_at = self._looked_at = -inf

    def health(self) -> Health:
        """Return the state of things now."""
        ledger = self._outbox.ledger()
        sources = {}
        for sampler in self._samplers:
            name = sampler.source.name
            unchanged = self._last is not None and self._last.sources[name].bad == ledger.bad[name]
            problem = None if unchanged else sampler.problem
            sources[name] = SourceHealth(
                ledger.bad[name], problem and problem[:MAX_PROBLEM_CHARACTERS]
            )
        return Health(
            version=VERSION,
            outbox=ledger.id,
            clock=self._keeper.state,
            outbox_bytes=self._outbox.used_bytes(),
            damaged=ledger.damaged,
            wire_bytes=ledger.wire_bytes,
            devices=ledger.accounts(),
            sources=sources,
        )

    def due(self, now: float, *, caught_up: bool) -> Health | None:
        """Return a report if one should go now. News waits until the backlog has gone."""
        overdue = self._last is not None and now - self._sent_at >= self._config.health_every_s
        if not overdue and (not caught_up or now - self._looked_at < self._config.send_every_s):
            return None
        self._looked_at = now
        health = self.health()
        if not overdue and self._last is not None and _news(health) == _news(self._last):
            return None
        self._last, self._sent_at = health, now
        return health

    def repeat(self) -> None:
        """Report again at the next chance: the last may have gone down with the link."""
        self._last = None


def _news(health: Health) -> object:
    """Return the parts of a report that should not wait when they change."""
    return (
        health.clock,
        health.damaged,
        {device: account.lost for device, account in health.devices.items()},
        {name: source.bad for name, source in health.sources.items()},
    )
