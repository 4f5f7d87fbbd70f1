"""Reach the Kafka cluster, and create the topics."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.settings import GatewaySettings
from shamba_stream.kafka import records
from shamba_stream.kafka.settings import KafkaSettings

# A receipt that nobody took at once is of no use: its batch is sent again and gets another.
_RECEIPT_RETENTION_HOURS = 1
_HOUR_MS = 3_600_000


class Cluster:
    """The settings, checked, with everything that a client needs in order to connect."""

    def __init__(self, store: Store) -> None:
        self.settings = store.settings.section("kafka", KafkaSettings)
        self.security = self.settings.security()
        self.connection = {"bootstrap_servers": self.settings.servers, **self.security._asdict()}
        limits = store.settings.section("gateways", GatewaySettings)
        self.max_record_bytes = limits.max_message_bytes + records.OVERHEAD_BYTES

    def trouble(self, error: BaseException) -> str:
        """Put a client's error in words."""
        said = str(error) or type(error).__name__
        return f"no link to Kafka at {', '.join(self.settings.servers)}: {said}"

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn a failure to connect into a message for the operator."""
        try:
            yield
        except (KafkaError, OSError) as error:
            raise ShambaError(
                f"There is {self.trouble(error)}. Check that it runs, and check servers, tls "
                "and the credentials under [kafka] in shamba.toml."
            ) from error

    async def create_topics(self) -> None:
        """Create the topics that are not there. One that exists is left as it is."""
        admin = AIOKafkaAdminClient(**self.connection)
        try:
            await admin.start()
            existing = await admin.list_topics()
            if missing := [topic for topic in self._topics() if topic.name not in existing]:
                for name, code, *why in (await admin.create_topics(missing)).topic_errors:
                    _check_created(name, code, *why)
        finally:
            await admin.close()

    def _topics(self) -> list[NewTopic]:
        settings = self.settings
        return [
            self._topic(settings.batches_topic, settings.partitions, settings.retention_hours),
            self._topic(settings.receipts_topic, 1, _RECEIPT_RETENTION_HOURS),
        ]

    def _topic(self, name: str, partitions: int, retention_hours: float) -> NewTopic:
        retention_ms = round(retention_hours * _HOUR_MS)
        options = {
            "cleanup.policy": "delete",
            "retention.ms": retention_ms,
            # Only whole segments expire, so a quiet topic would keep an erased person's data.
            "segment.ms": min(retention_ms, 24 * _HOUR_MS),
            "max.message.bytes": self.max_record_bytes,
            "min.insync.replicas": min(2, self.settings.replicas),
        }
        texts = {option: str(value) for option, value in options.items()}
        return NewTopic(name, partitions, self.settings.replicas, topic_configs=texts)


def _check_created(topic: str, code: int, why: str | None = None) -> None:
    if code not in (0, TopicAlreadyExistsError.errno):
        raise ShambaError(
            f"Kafka refused to create {topic}: {why or for_code(code).__name__}. Set replicas "
            "under [kafka] to no more than the number of brokers, or create the topic yourself."
        )
