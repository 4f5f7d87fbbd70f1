"""A bridge and a worker in this process."""

import asyncio
import queue
from contextlib import contextmanager

from shamba_stream.enrolment import Gateway
from shamba_stream.intake import Intake
from shamba_stream.kafka.cluster import Cluster
from shamba_stream.kafka.poison import accept_or_set_aside
from shamba_stream.kafka.records import headers_of
from shamba_stream.kafka.worker import Worker
from shamba_stream.messages import Message
from tests.support.brokers import running
from tests.support.service import PATIENCE_S


@contextmanager
def working(store):
    with (
        running(Intake(store, accept_or_set_aside)) as intake,
        running(Worker(store, Cluster(store), intake)) as worker,
    ):
        yield worker


def message(store, payload, *, gateway="gw-1", form="readings", reply=lambda _: None):
    return Message(Gateway(gateway, ("*",), ""), form, payload, store.now(), reply)


def record(store, payload, **how):
    """Make what a bridge would write. All go to one partition."""
    return payload, b"key", headers_of(message(store, payload, **how))


def topics_of(store):
    """Create the topics, and give the settings that name them."""
    cluster = Cluster(store)
    asyncio.run(cluster.create_topics())
    return cluster.settings


def receipt_through(bridge, store, payload):
    receipts = queue.Queue()
    assert bridge.submit(message(store, payload, reply=receipts.put))
    [receipt] = receipts.get(timeout=PATIENCE_S)
    return receipt
