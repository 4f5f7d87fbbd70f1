"""The agent: a thread for each source, one for the uplink, and the outbox between them."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from shamba_edge_agent.clock import Clock, Timekeeper, system_clock
from shamba_edge_agent.config import Config
from shamba_edge_agent.outbox.outbox import Outbox
from shamba_edge_agent.sampler import Sampler
from shamba_edge_agent.uplink.reporter import Reporter
from shamba_edge_agent.uplink.sender import Sender
from shamba_edge_agent.wire.health import Health

_TICK_S = 0.1
_STOPPING_S = 10


class Agent:
    """Reads a gateway's sources, and keeps their readings until the store has them."""

    def __init__(self, config: Config, clock: Clock = system_clock) -> None:
        self._config = config
        self._clock = clock

    def run(self, stop: threading.Event | None = None, *, until_drained: bool = False) -> Health:
        """Work until `stop` is set or, if asked, until all is read and has its receipt.

        Returns the final health report. `stop` is only read, so agents can share one.
        """
        config, stop = self._config, stop or threading.Event()
        with closing(Outbox(config.outbox, int(config.outbox_max_mb * 1e6))) as outbox:
            keeper = Timekeeper(self._clock, trusted=config.trust_clock, known=outbox.ledger().boot)
            samplers = [Sampler(source, outbox, keeper, config) for source in config.sources]
            reporter = Reporter(config, outbox, keeper, samplers)
            sender = Sender(config, outbox, keeper, reporter)
            sampling, sending = _Crew(), _Crew()
            try:
                for sampler in samplers:
                    sampling.start(
                        partial(sampler.run, follow=not until_drained, stop=sampling.stop)
                    )
                sending.start(
                    partial(sender.run, sending.stop, sampling.is_done if until_drained else None)
                )
                while not (sampling.error or sending.is_done() or stop.wait(_TICK_S)):
                    _release_dated(outbox, keeper)
            finally:
                sampling.finish()
                _release_dated(outbox, keeper)
                sending.finish()
            for error in (sampling.error, sending.error, *(each.failure for each in samplers)):
                if error is not None:
                    raise error
            return reporter.health()


def _release_dated(outbox: Outbox, keeper: Timekeeper) -> None:
    """Let go of held readings whose time is now known, or never will be."""
    outbox.note(boot=keeper.known)
    for hold in outbox.holds():
        if verdict := keeper.verdict(hold):
            outbox.release(hold, *verdict)


class _Crew:
    """Threads that stop together, and whose first error is kept for whoever started them."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.error: Exception | None = None
        self._threads: list[threading.Thread] = []

    def start(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.error = self.error or error

        # A daemon, so that a thread stuck in a driver or a DNS look-up cannot hold up an exit.
        thread = threading.Thread(target=guarded, daemon=True)
        self._threads.append(thread)
        thread.start()

    def is_done(self) -> bool:
        return not any(thread.is_alive() for thread in self._threads)

    def finish(self) -> None:
        self.stop.set()
        deadline = time.monotonic() + _STOPPING_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
