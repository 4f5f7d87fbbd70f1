"""The worker: a Faust app that feeds intake from the batches topic."""

import asyncio
import logging
import tempfile
import threading
import time
from collections.abc import AsyncIterable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import uvloop
from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError
from faust.types import TP
from prometheus_client import Gauge

from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_stream.enrolment import Gateway, Roster
from shamba_stream.enrolment.roster import REFRESH_S
from shamba_stream.intake import Intake
from shamba_stream.kafka import faust_app, records
from shamba_stream.kafka.cluster import Cluster
from shamba_stream.kafka.progress import Progress
from shamba_stream.kafka.records import Envelope
from shamba_stream.messages import Message

log = logging.getLogger(__name__)

LAG = Gauge("shamba_kafka_lag_messages", "Messages in this worker's partitions not yet stored")

# The sender of a record that no bridge wrote. No gateway can have this name.
NOBODY = "unknown@kafka"

_TICK_S = 0.05
_SURVEY_S = 2.0
_ANSWER_TIMEOUT_S = 10
_FINISH_S = 4
_JOINING = "joining the workers' group"


@dataclass
class _Fetch:
    """Neighbouring records of one partition, on their way through intake."""

    partition: TP
    end: int
    envelopes: list[Envelope]
    on_stored: Callable[[_Fetch], object]
    receipts: list[Receipt] = field(default_factory=list)

    def reply(self, receipts: Sequence[Receipt]) -> None:
        # Intake answers in the order of submission, with one receipt for each message.
        self.receipts += receipts
        if len(self.receipts) == len(self.envelopes):
            self.on_stored(self)


async def _announce(_app: object, assigned: set[TP], **_: object) -> None:
    log.info("Reading partitions %s.", sorted(each.partition for each in assigned))


class Worker:
    """A part of the service. It fails, to be started again, rather than stand still."""

    def __init__(self, store: Store, cluster: Cluster, intake: Intake) -> None:
        self._store, self._cluster, self._intake = store, cluster, intake
        self._roster = Roster(store)
        self._roster_read_s = 0.0
        self._progress = Progress(time.monotonic())
        self._stored: asyncio.Queue[_Fetch] = asyncio.Queue()
        self._unsettled = 0
        self._taking = True
        self._problem: str | None = _JOINING
        LAG.set_function(self.lag)

    def run(self, stop: threading.Event) -> None:
        with tempfile.TemporaryDirectory(prefix="shamba-worker-") as scratch:
            uvloop.run(self._serve(stop, scratch))

    def problem(self) -> str | None:
        return self._problem

    def lag(self) -> int:
        return self._progress.lag()

    async def _serve(self, stop: threading.Event, scratch: str) -> None:
        with self._cluster.reaching():
            await self._cluster.create_topics()
        app = self._app = faust_app.create_app(self._cluster, scratch)
        app.agent(app.topic(self._cluster.settings.batches_topic, acks=False))(self._consume)
        app.on_partitions_assigned.connect(_announce)
        chores = [asyncio.create_task(chore) for chore in (self._start(), self._settle())]
        try:
            while not stop.is_set():
                self._check(chores)
                await asyncio.sleep(_TICK_S)
            await self._finish()
        finally:
            self._taking = False
            for task in chores:
                task.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _FINISH_S)

    async def _start(self) -> None:
        await self._app.start()
        await self._survey()

    async def _consume(self, fetches: AsyncIterable[list[ConsumerRecord]]) -> None:
        try:
            async for fetched in fetches:
                partition = TP(fetched[0].topic, fetched[0].partition)
                if self._taking and await self._follows_on(partition, fetched[0].offset):
                    await self._hand_over(partition, fetched)
        except Exception as error:
            # Left to itself, Faust would restart this agent and carry on after the lost records.
            await self._app.crash(error)

    async def _follows_on(self, partition: TP, first: int) -> bool:
        """Refuse what comes after records that a rebalance dropped. Both will be fetched again."""
        if self._progress.follows_on(partition, first, faust_app.committed(self._app, partition)):
            return True
        earliest = (await self._app.consumer.earliest_offsets(partition))[partition]
        if first > earliest:
            return False
        log.warning("Kafka no longer has partition %d below offset %d.", partition.partition, first)
        return True

    async def _hand_over(self, partition: TP, fetched: list[ConsumerRecord]) -> None:
        foreign = Envelope(NOBODY, "readings", self._store.now())
        envelopes = [records.envelope_in(record.headers) or foreign for record in fetched]
        senders = await self._senders({envelope.gateway for envelope in envelopes})
        loop = asyncio.get_running_loop()

        def on_stored(fetch: _Fetch) -> None:
            with suppress(RuntimeError):  # The app has stopped; the next owner repeats these.
                loop.call_soon_threadsafe(self._stored.put_nowait, fetch)

        fetch = _Fetch(partition, fetched[-1].offset + 1, envelopes, on_stored)
        self._unsettled += 1
        reply, submit = fetch.reply, self._intake.submit
        self._progress.take(partition, fetch.end, time.monotonic())
        for record, came in zip(fetched, envelopes, strict=True):
            payload = record.value or b""
            message = Message(senders[came.gateway], came.form, payload, came.known_at, reply)
            while not submit(message):
                await asyncio.sleep(_TICK_S)

    async def _senders(self, names: set[str]) -> dict[str, Gateway]:
        """One that is revoked by now may report no device, so what it sent goes to the rejects."""
        roster, now_s = self._roster, time.monotonic()
        if now_s - self._roster_read_s > REFRESH_S or not all(map(roster.get, names)):
            await asyncio.to_thread(roster.refresh)
            self._roster_read_s = now_s
        return {name: roster.get(name) or Gateway(name, (), "") for name in names}

    async def _settle(self) -> None:
        """The order of a commit's steps: the store, then the receipts, then the offsets."""
        topic = self._cluster.settings.receipts_topic
        while True:
            fetches = [await self._stored.get()]
            fetches += [self._stored.get_nowait() for _ in range(self._stored.qsize())]
            for fetch in fetches:
                self._progress.store(fetch.partition, fetch.end, time.monotonic())
            answers = [
                (envelope.gateway, envelope.ticket, receipt)
                for fetch in fetches
                for envelope, receipt in zip(fetch.envelopes, fetch.receipts, strict=True)
                if envelope.gateway != NOBODY
            ]
            sent = [
                await self._app.producer.send(topic, None, value, 0, None, None)
                for value in records.encode_answers(answers)
            ]
            await asyncio.gather(*sent)
            await faust_app.commit(self._app, {fetch.partition: fetch.end for fetch in fetches})
            self._unsettled -= len(fetches)

    async def _survey(self) -> None:
        """Ask Kafka how much is waiting. Faust's own figures stand still when Faust does."""
        app = self._app
        while True:
            if app.rebalancing:
                self._problem = _JOINING
                await asyncio.sleep(_TICK_S)
                continue
            try:
                async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                    self._progress.survey(await self._spans(), time.monotonic())
                self._problem = None
            except (KafkaError, TimeoutError) as error:
                self._problem = self._cluster.trouble(error)
            await asyncio.sleep(_SURVEY_S)

    async def _spans(self) -> dict[TP, tuple[int, int]]:
        consumer = self._app.consumer
        owned = consumer.assignment()
        starts, ends = await consumer.earliest_offsets(*owned), await consumer.highwaters(*owned)
        return {p: (max(starts[p], faust_app.committed(self._app, p)), ends[p]) for p in owned}

    def _check(self, tasks: Sequence[asyncio.Task[None]]) -> None:
        for task in tasks:
            if task.done():
                task.result()
        if self._app.crashed:
            raise RuntimeError(repr(self._app.crash_reason))
        stall_s = self._cluster.settings.stall_s
        if self._progress.stuck_s(time.monotonic()) > stall_s:
            why = self._intake.problem() or self._problem or "messages wait and none is stored"
            raise ShambaError(
                f"The worker has stalled for {stall_s:g} s ({why}). Its offsets have not moved, "
                "so nothing is lost. Mend the cause, and start it again."
            )

    async def _finish(self) -> None:
        """Settle what intake has, so that the partitions' next owner need not repeat it."""
        self._taking = False
        deadline_s = time.monotonic() + _FINISH_S
        while self._unsettled and time.monotonic() < deadline_s:
            await asyncio.sleep(_TICK_S)
