"""The bridge: messages into Kafka, and their receipts back to whoever waits for them."""

import asyncio
import itertools
import logging
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from prometheus_client import Gauge

from shamba_stream.http.desk import COMMIT_TIMEOUT_S
from shamba_stream.kafka import records
from shamba_stream.kafka.cluster import Cluster
from shamba_stream.messages import Message, Reply
from shamba_stream.reception import Submitter

log = logging.getLogger(__name__)

WAITING = Gauge("shamba_bridge_waiting_messages", "Messages taken that Kafka does not have yet")

_LOAD_BYTES = 32 << 20
_MESSAGE_OVERHEAD_BYTES = 256
_PRODUCER_BATCH_BYTES = 256 << 10
_TIMEOUT_S = 10
_RETRY_S = 1.0
_PROBE_S = 2.0
_STOP_CHECK_S = 0.1


class _Parcel(NamedTuple):
    message: Message
    ticket: str


@dataclass
class _Load:
    """Messages that go to Kafka together."""

    parcels: list[_Parcel] = field(default_factory=list)
    size: int = 0
    delivered: threading.Event = field(default_factory=threading.Event)


class Bridge:
    """A part of the service, and a `Submitter` for requests that wait for their receipts.

    `mqtt` is a second `Submitter`, whose receipts go to `reply_for(gateway)`. Nothing is remembered
    for those, so neither a long backlog nor a restart keeps them from their gateways.
    """

    def __init__(self, cluster: Cluster, reply_for: Callable[[str], Reply] | None = None) -> None:
        self._cluster, self._reply_for = cluster, reply_for
        self.mqtt: Submitter = SimpleNamespace(submit=self._forward)
        self._tickets = map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count())
        self._requests: OrderedDict[str, tuple[Reply, float]] = OrderedDict()
        self._lock = threading.Lock()
        self._filling, self._leaving = _Load(), _Load()
        self._leaving.delivered.set()
        self._wake: Callable[[], object] = lambda: None
        self._link_problem: str | None = "not yet connected to Kafka"
        self._send_problem: str | None = None
        WAITING.set_function(lambda: len(self._filling.parcels) + len(self._leaving.parcels))

    def submit(self, message: Message) -> bool:
        """Take a message whose `reply` is to be called, or return False for want of room."""
        with self._lock:
            ticket, now_s = next(self._tickets), time.monotonic()
            while self._requests and next(iter(self._requests.values()))[1] < now_s:
                self._requests.popitem(last=False)
            if taken := self._load(_Parcel(message, ticket)):
                self._requests[ticket] = message.reply, now_s + COMMIT_TIMEOUT_S
            return taken

    def _forward(self, message: Message) -> bool:
        with self._lock:
            return self._load(_Parcel(message, ""))

    def custody(self) -> threading.Event:
        """Give an event that is set once Kafka has every message taken so far."""
        with self._lock:
            return (self._filling if self._filling.parcels else self._leaving).delivered

    def run(self, stop: threading.Event) -> None:
        uvloop.run(self._serve(stop))

    def problem(self) -> str | None:
        return self._send_problem or self._link_problem

    def _load(self, parcel: _Parcel) -> bool:
        if self._filling.size >= _LOAD_BYTES:
            return False
        self._filling.parcels.append(parcel)
        self._filling.size += len(parcel.message.payload) + _MESSAGE_OVERHEAD_BYTES
        if len(self._filling.parcels) == 1:
            self._wake()
        return True

    async def _serve(self, stop: threading.Event) -> None:
        cluster = self._cluster
        options = {**cluster.connection, "request_timeout_ms": _TIMEOUT_S * 1000}
        producer = AIOKafkaProducer(
            **options,
            acks="all",
            max_request_size=cluster.max_record_bytes,
            max_batch_size=_PRODUCER_BATCH_BYTES,
        )
        consumer = AIOKafkaConsumer(**options, enable_auto_commit=False)
        receipts = TopicPartition(cluster.settings.receipts_topic, 0)
        async with AsyncExitStack() as clients:
            with cluster.reaching():
                for client in (producer, consumer):
                    clients.push_async_callback(_stop, client)
                await cluster.create_topics()
                await asyncio.gather(producer.start(), consumer.start())
                # Before anything is sent, so that no receipt can come ahead of its reader.
                consumer.assign([receipts])
                await consumer.seek_to_end(receipts)
            async with asyncio.TaskGroup() as group:
                chores = self._carry(producer), self._answer(consumer), self._probe(consumer)
                tasks = [group.create_task(chore) for chore in chores]
                # What is left unsent was never acknowledged, so its sender still has it.
                while not stop.is_set():
                    await asyncio.sleep(_STOP_CHECK_S)
                for task in tasks:
                    task.cancel()

    async def _carry(self, producer: AIOKafkaProducer) -> None:
        loop, waiting = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.is_closed() or loop.call_soon_threadsafe(waiting.set)
        while True:
            with self._lock:
                load = self._leaving = self._filling
                self._filling = _Load()
                waiting.clear()
            while load.parcels:
                load.parcels = await self._send(producer, load.parcels)
                if load.parcels:
                    await asyncio.sleep(_RETRY_S)
            self._send_problem = None
            load.delivered.set()
            await waiting.wait()

    async def _send(self, producer: AIOKafkaProducer, parcels: list[_Parcel]) -> list[_Parcel]:
        """Give the parcels that Kafka has not confirmed."""
        topic, sent = self._cluster.settings.batches_topic, []
        try:
            for message, ticket in parcels:
                key, headers = records.key_of(message), records.headers_of(message, ticket)
                sent.append(await producer.send(topic, message.payload, key, headers=headers))
        except KafkaError as error:
            self._note_failure(error)
        outcomes, again = await asyncio.gather(*sent, return_exceptions=True), []
        for parcel, outcome in zip(parcels, outcomes, strict=False):
            if isinstance(outcome, MessageSizeTooLargeError):
                # It can never pass, and must not hold up the rest. It gets no receipt.
                sender = parcel.message.sender.name
                log.error("%s refuses a message of %s: raise max.message.bytes.", topic, sender)
            elif isinstance(outcome, BaseException):
                self._note_failure(outcome)
                again.append(parcel)
        return again + parcels[len(sent) :]

    def _note_failure(self, error: BaseException) -> None:
        problem = self._cluster.trouble(error)
        if self._send_problem is None:
            log.warning("There is %s. Nothing is acknowledged until it is back.", problem)
        self._send_problem = problem

    async def _answer(self, consumer: AIOKafkaConsumer) -> None:
        async for record in consumer:
            for gateway, ticket, receipt in records.decode_answers(record.value):
                if not ticket and self._reply_for:
                    self._reply_for(gateway)([receipt])
                elif request := self._claim(ticket):
                    request([receipt])

    def _claim(self, ticket: str) -> Reply | None:
        with self._lock:
            return self._requests.pop(ticket, (None, 0.0))[0]

    async def _probe(self, consumer: AIOKafkaConsumer) -> None:
        """Ask Kafka something now and then: a client with nothing to send hides a dead link."""
        while True:
            try:
                await consumer.end_offsets(list(consumer.assignment()))
                self._link_problem = None
            except KafkaError as error:
                self._link_problem = self._cluster.trouble(error)
            await asyncio.sleep(_PROBE_S)


async def _stop(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    # While Kafka is away, aiokafka lets the cancellation of its own fetches escape from `stop`.
    with suppress(asyncio.CancelledError):
        await client.stop()
