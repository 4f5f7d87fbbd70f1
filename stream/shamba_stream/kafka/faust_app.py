"""Faust, set up as a partitioned consumer whose offsets only the worker moves.

Faust's own acknowledgements are off: `take` acknowledges a batch whose write raised, and
`noack_take` can commit past one. All that reaches into Faust's private parts is in this file.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import faust
from aiokafka import ConsumerRecord
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP

from shamba_stream.kafka.cluster import Cluster

_HEARTBEATS_PER_SESSION = 6
_FETCH_BYTES = 1 << 20
_FETCHES_BUFFERED = 8


class _WholeFetches(DefaultSchedulingStrategy):  # type: ignore[misc]
    """Makes one event of all the records that a fetch brought from a partition.

    Faust spends more on passing an event along than intake does on storing a message.
    """

    def iterate(self, records: Mapping[TP, list[ConsumerRecord]]) -> Iterator[tuple[TP, Any]]:
        for partition, fetched in records.items():
            yield partition, replace(fetched[-1], value=fetched)


def create_app(cluster: Cluster, scratch: str) -> faust.App:
    """Make an app with no web server, tables or topics of its own."""
    settings = cluster.settings
    return faust.App(
        settings.workers_group,
        broker=[f"kafka://{server}" for server in settings.servers],
        broker_credentials=_credentials(cluster),
        broker_session_timeout=settings.session_timeout_s,
        broker_rebalance_timeout=settings.session_timeout_s,
        broker_heartbeat_interval=settings.session_timeout_s / _HEARTBEATS_PER_SESSION,
        broker_request_timeout=max(30, 2 * settings.session_timeout_s),
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=_FETCH_BYTES,
        ConsumerScheduler=_WholeFetches,
        stream_buffer_maxsize=_FETCHES_BUFFERED,
        producer_max_request_size=cluster.max_record_bytes,
        key_serializer="raw",
        value_serializer="raw",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        datadir=scratch,
    )


def committed(app: faust.App, partition: TP) -> int:
    """Give the group's offset, as it was when the partition came to this app."""
    return app.consumer._committed_offset.get(partition) or 0


async def commit(app: faust.App, offsets: Mapping[TP, int]) -> None:
    """Move the group's offsets. A rebalance may undo this, which only causes a repeat.

    Faust's own commit crashes the app if a rebalance has just taken the partitions away.
    """
    thread = app.consumer._thread

    async def on_its_thread() -> None:
        consumer = thread._ensure_consumer()
        if ours := {p: offsets[TP(*p)] for p in consumer.assignment() if TP(*p) in offsets}:
            with suppress(CommitFailedError, IllegalStateError):
                await consumer.commit(ours)

    if not app.rebalancing:
        await thread.call_thread(on_its_thread)


def _credentials(cluster: Cluster) -> faust.SASLCredentials | faust.SSLCredentials | None:
    security = cluster.security
    if security.sasl_plain_username is None:
        return security.ssl_context and faust.SSLCredentials(security.ssl_context)
    return faust.SASLCredentials(
        username=security.sasl_plain_username,
        password=security.sasl_plain_password,
        mechanism=security.sasl_mechanism,
        ssl_context=security.ssl_context,
    )
