"""`shamba-agent check`: what an engineer needs to see on site. It stores and sends no reading."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from shamba_edge_agent.clock import TOLERANCE_S, system_clock
from shamba_edge_agent.config import Config
from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.outbox import database
from shamba_edge_agent.outbox.batching import new_id
from shamba_edge_agent.sources.source import Chunk, Source
from shamba_edge_agent.uplink.connection import Connection, tls_context
from shamba_edge_agent.wire import compact, topics
from shamba_edge_agent.wire.reading import MICROSECONDS

_SHOWN = 5
_SOURCE_PATIENCE_S = 30


def check(config: Config, show: Callable[[str], None]) -> None:
    """Show each part in turn, and raise AgentError at the end if any has a fault."""
    parts: dict[str, Callable[[], Iterator[str]]] = {
        **{f"source {source.name}": partial(_source, source) for source in config.sources},
        "clock": partial(_clock, config),
        "disk": partial(_disk, config),
        "link": partial(_link, config),
    }
    faulty = []
    for title, part in parts.items():
        show(title)
        try:
            for line in part():
                show(f"  {line}")
        except AgentError as error:
            show(f"  FAULT    {error}")
            faulty.append(title)
    if faulty:
        raise AgentError(f"Faults in: {', '.join(faulty)}. Mend them, and check again.")
    show("All is well.")


def _source(source: Source) -> Iterator[str]:
    chunk = _first_chunk(source)
    yield from (f"raw      {line}" for line in chunk.raw)
    for reading in chunk.readings[:_SHOWN]:
        at = _iso(reading.t_us / MICROSECONDS)
        yield f"decoded  {reading.device} at {at}: {dict(reading.values)}"
    yield from (f"decoded  {sample.device}: {dict(sample.values)}" for sample in chunk.samples)
    yield from (f"bad      {problem}" for problem in chunk.problems[:_SHOWN])
    if chunk.problems:
        raise AgentError(f"Bad lines or polls: {len(chunk.problems)}.")
    if not (chunk.readings or chunk.samples):
        raise AgentError("It gave no reading.")


def _first_chunk(source: Source) -> Chunk:
    """Return all that a source gives up to its first reading."""
    stop, deadline = threading.Event(), time.monotonic() + _SOURCE_PATIENCE_S
    found = Chunk()
    for chunk in source.read(None, follow=False, stop=stop):
        if not stop.is_set():
            found = chunk._replace(
                raw=[*found.raw[-_SHOWN:], *chunk.raw],
                problems=[*found.problems[-_SHOWN:], *chunk.problems],
            )
        if chunk.readings or chunk.samples or time.monotonic() > deadline:
            stop.set()
    return found


def _clock(config: Config) -> Iterator[str]:
    moment = system_clock()
    yield f"time     {_iso(moment.wall_s)}, {moment.uptime_s / 3600:.1f} h after boot"
    if moment.synced or config.trust_clock:
        yield f"state    {'synchronised' if moment.synced else 'trusted, as the settings say'}"
    else:
        yield "state    not synchronised: the agent will ask the store, and repair its readings"


def _disk(config: Config) -> Iterator[str]:
    path = config.outbox
    folder = next(parent for parent in path.parents if parent.exists())
    free_bytes = shutil.disk_usage(folder).free
    yield f"free     {free_bytes / 1e6:,.0f} MB in {folder}"
    if path.exists():
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
                ledger = database.read_ledger(connection)
        except database.ERRORS as error:
            raise AgentError(f"{path} cannot be read ({error}). The agent mends damage.") from error
        lost = sum(account.lost for account in ledger.accounts().values())
        yield f"outbox   {ledger.pending.total():,} readings pending, {lost:,} lost"
        yield f"data     {ledger.wire_bytes / 1e3:,.0f} KB sent and received"
    else:
        yield "outbox   not made yet"
    if not os.access(folder, os.W_OK):
        raise AgentError(f"{folder} is not writable. Check its permissions.")
    if free_bytes < database.RESERVE_BYTES:
        raise AgentError("The disk is full, so the outbox cannot grow. Free some space.")


def _link(config: Config) -> Iterator[str]:
    gateway, broker = config.gateway, config.broker
    # Under the gateway's own client id, this would cut off an agent that is running.
    with closing(Connection(gateway, broker, client_id=f"{gateway}-check")) as link:
        link.open(tls_context(broker))
        yield f"login    accepted by {broker}, {'with' if broker.uses_tls else 'WITHOUT'} TLS"
        question, asked_at = new_id(), time.monotonic()
        link.publish(topics.compact(gateway), compact.encode(question, []))
        while not (answers := [receipt for receipt in link.poll(0.5) if receipt.id == question]):
            if time.monotonic() - asked_at > config.receipt_timeout_s:
                raise AgentError("The broker answers, but the store does not. Check the service.")
        link.say_goodbye()
    yield f"receipt  from the store in {time.monotonic() - asked_at:.2f} s"
    if (store_s := answers[0].now) is not None:
        ahead_s = time.time() - store_s
        verdict = "agrees with" if abs(ahead_s) <= TOLERANCE_S else f"is {ahead_s:+,.0f} s from"
        yield f"clock    {verdict} the store's"


def _iso(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat(timespec="seconds")
