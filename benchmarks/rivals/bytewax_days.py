"""Daily windows from a topic in Bytewax: state in memory, with recovery off."""

from datetime import UTC, datetime, timedelta
from operator import itemgetter

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
from bytewax.testing import run_main
from kafka_days import CONSUMER, SERVER, TOPIC, Days, merge, row, summarise

EPOCH, DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)


def keyed(messages):
    return [(batch[0], batch) for batch in (summarise(message.value) for message in messages)]


def closed(_step, item):
    device, (number, summary) = item
    days.add(row(device, (EPOCH + number * DAY).date(), summary))


days, flow = Days(), Dataflow("days")
source = KafkaSource([SERVER], [TOPIC], add_config=CONSUMER, batch_size=5000)
batches = op.flat_map_batch("summarise", op.input("topic", flow, source), keyed)
# With the system's clock held still, only a later reading closes a window.
clock = EventClock(itemgetter(1), timedelta(0), lambda: EPOCH, lambda _: None)
windows = fold_window(
    "day",
    batches,
    clock,
    TumblingWindower(DAY, EPOCH),
    builder=lambda: None,
    folder=lambda day, batch: merge(day, batch[2]),
    merger=merge,
    ordered=False,
)
op.inspect("keep", windows.down, closed)
run_main(flow)
