"""Sending batches until each has the store's receipt. The broker's word counts for nothing."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from shamba_edge_agent.backoff import Backoff
from shamba_edge_agent.clock import TOLERANCE_S, Timekeeper
from shamba_edge_agent.config import Config
from shamba_edge_agent.outbox.batching import new_id
from shamba_edge_agent.outbox.outbox import Outbox
from shamba_edge_agent.uplink.connection import Connection, LinkError, RefusedError, tls_context
from shamba_edge_agent.uplink.reporter import Reporter
from shamba_edge_agent.uplink.window import Window
from shamba_edge_agent.wire import compact, health, topics
from shamba_edge_agent.wire.receipts import Receipt

log = logging.getLogger(__name__)

_ASK_THE_TIME_EVERY_S = 24 * 3600
_GOODBYE_S = 5


class Sender:
    """Keeps a connection up, and the outbox draining through it."""

    def __init__(
        self, config: Config, outbox: Outbox, keeper: Timekeeper, reporter: Reporter
    ) -> None:
        self._config = config
        self._outbox = outbox
        self._keeper = keeper
        self._reporter = reporter
        self._tls = tls_context(config.broker)
        self._backoff = Backoff(config.retry_min_s, config.retry_max_s)
        self._window = Window(config.window)
        self._patience_s = config.receipt_timeout_s
        self._seal_at = self._ask_time_at = time.monotonic()
        # Whoever has just installed the gateway should not wait an hour for its first readings.
        self._eager_until = self._seal_at + min(60, config.send_every_s / 60)
        self._question = new_id()

    def run(self, stop: threading.Event, sources_ended: Callable[[], bool] | None = None) -> None:
        """Send until `stop` or, if `sources_ended` is given, until there is no more to send."""
        gateway, broker = self._config.gateway, self._config.broker
        while not stop.is_set():
            try:
                with closing(Connection(gateway, broker, client_id=gateway)) as link:
                    self._use(link, stop, sources_ended)
                return
            except LinkError as error:
                if sources_ended and isinstance(error, RefusedError):
                    raise
                wait_s = self._backoff.next_wait_s()
                log.warning("%s Trying again in %.0f s.", error, wait_s)
            if sources_ended and sources_ended() and self._outbox.is_empty():
                return
            stop.wait(wait_s)

    def _use(
        self, link: Connection, stop: threading.Event, sources_ended: Callable[[], bool] | None
    ) -> None:
        status = topics.status(self._config.gateway)
        link.open(self._tls, will=topics.OFFLINE)
        link.publish(status, topics.ONLINE, retain=True)
        log.info("Connected to %s.", self._config.broker)
        self._start_over()
        tick_s = 0.05 if sources_ended else min(0.5, max(0.02, self._config.send_every_s / 50))
        counted = 0
        while not stop.is_set():
            ended = sources_ended is not None and sources_ended()
            if ended and self._outbox.is_empty():
                break
            self._send(link, time.monotonic(), at_once=sources_ended is not None)
            self._take(link.poll(tick_s), time.monotonic())
            self._check_patience(link, time.monotonic())
            self._outbox.note(wire_bytes=link.wire_bytes - counted)
            counted = link.wire_bytes
        link.publish(topics.health(self._config.gateway), health.encode(self._reporter.health()))
        link.publish(status, topics.OFFLINE, retain=True)
        link.flush(_GOODBYE_S)
        link.say_goodbye()

    def _send(self, link: Connection, now: float, *, at_once: bool) -> None:
        gateway = self._config.gateway
        if self._should_ask_the_time(now):
            self._question = new_id()
            link.publish(topics.compact(gateway), compact.encode(self._question, []))
            self._window.sent(self._question, now)
        # Sealing while the window is full would only make batches small.
        due = (at_once or now >= self._seal_at) and self._window.room > 0
        if due and self._outbox.seal() and now >= self._eager_until:
            self._seal_at = now + self._config.send_every_s
        for block in self._outbox.ready(self._window.room, but_not=self._window.in_flight):
            link.publish(topics.compact(gateway), block.payload)
            self._window.sent(block.id, now)
        if report := self._reporter.due(now, caught_up=not self._window.in_flight):
            link.publish(topics.health(gateway), health.encode(report))

    def _should_ask_the_time(self, now: float) -> bool:
        asking = self._question in self._window.in_flight
        return now >= self._ask_time_at and not asking and not self._keeper.synced

    def _take(self, receipts: Sequence[Receipt], now: float) -> None:
        if not receipts:
            return
        self._outbox.forget(receipt.id for receipt in receipts if receipt.id != self._question)
        self._backoff.reset()
        self._patience_s = self._config.receipt_timeout_s
        for receipt in receipts:
            round_trip_s = self._window.answered(receipt.id, now)
            if receipt.id == self._question:
                self._learn_the_time(receipt.now, round_trip_s, now)
            elif receipt.rejected or receipt.error:
                reason = repr(receipt.error) if receipt.error else "see its rejects table"
                log.warning("The store set %d readings aside: %s.", receipt.rejected, reason)

    def _learn_the_time(self, store_s: int | None, round_trip_s: float | None, now: float) -> None:
        if round_trip_s is None or round_trip_s > TOLERANCE_S:
            self._ask_time_at = now + 2 * TOLERANCE_S
            return
        self._ask_time_at = now + _ASK_THE_TIME_EVERY_S
        if store_s is not None:
            self._keeper.learn(store_s + round_trip_s / 2)

    def _check_patience(self, link: Connection, now: float) -> None:
        if min(self._window.waited_s(now), now - link.heard_at) < self._patience_s:
            return
        self._patience_s = self._config.receipt_timeout_s + self._backoff.next_wait_s()
        if link.unacknowledged:
            raise LinkError(f"{self._config.broker} has gone silent.")
        # The link is sound and the store is not. A new handshake would only cost data.
        log.warning("The broker has the batches, but no receipt came. Sending them again.")
        self._start_over()

    def _start_over(self) -> None:
        self._window = Window(self._config.window)
        self._reporter.repeat()
