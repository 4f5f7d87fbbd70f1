"""Daily windows from a topic in Quix Streams: state in RocksDB, with no changelog topic."""

import uuid
from datetime import UTC, datetime, timedelta

from kafka_days import CONSUMER, FOLDER, SERVER, TOPIC, Days, merge, row, summarise
from quixstreams import Application


def closed(window, key, _timestamp, _headers):
    day = datetime.fromtimestamp(window["start"] / 1000, UTC).date()
    days.add(row(key.decode(), day, window["value"]))


days = Days()
app = Application(
    SERVER,
    consumer_group=f"quix-{uuid.uuid4().hex}",
    auto_offset_reset="earliest",
    consumer_extra_config={**CONSUMER, "session.timeout.ms": 6000, "heartbeat.interval.ms": 1000},
    state_dir=f"{FOLDER}/state",
    use_changelog_topics=False,
    auto_create_topics=False,
    loglevel="WARNING",
)
(
    app.dataframe(app.topic(TOPIC, value_deserializer="bytes"))
    .apply(summarise)
    .set_timestamp(lambda batch, *_: int(batch[1].timestamp() * 1000))
    .tumbling_window(timedelta(days=1))
    .reduce(lambda day, batch: merge(day, batch[2]), initializer=lambda batch: batch[2])
    .final()
    .update(closed, metadata=True)
)
app.run()
