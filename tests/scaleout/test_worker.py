import pytest

from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore.readings import readings_table
from shamba_stream.enrolment import enrol
from shamba_stream.kafka.poison import accept_or_set_aside
from shamba_stream.kafka.progress import Progress
from shamba_stream.kafka.records import HEADER, decode_answers
from tests.scaleout.runners import message, record, topics_of, working
from tests.support.brokers import batch
from tests.support.homes import make_store
from tests.support.service import PATIENCE_S, Service, eventually

pytestmark = pytest.mark.scaleout


def devices_in(store):
    return store.sql("select distinct device from readings order by all")["device"].tolist()


def receipts_in(kafka, names):
    answers = [a for r in kafka.records(names.receipts_topic) for a in decode_answers(r.value)]
    return {answer.receipt.id: answer.receipt for answer in answers}


def test_records_that_cannot_be_used_are_set_aside_and_the_rest_go_on(tmp_path, kafka):
    store = make_store(tmp_path / "home", kafka.toml())
    enrol(store, "gw-1", ["*"])
    names = topics_of(store)
    unusable = [
        (b"\xff\x00 no header", b"key", []),
        (None, b"key", []),
        (batch("x", "no-envelope"), b"key", [(HEADER, b"{")]),
        record(store, b"{not JSON"),
        record(store, batch("y", "unknown-form"), form="from-a-later-release"),
        record(store, batch("z", "not-enrolled"), gateway="gw-revoked"),
    ]
    first, last = record(store, batch("a", "first", 2)), record(store, batch("b", "last", 3))
    kafka.produce(names.batches_topic, [first, *unusable, last])

    with working(store):
        eventually(lambda: kafka.committed(names.workers_group, names.batches_topic) == 8)

    assert devices_in(store) == ["first", "last"]
    kept = store.arrow("select payload from rejects")["payload"].to_pylist()
    assert len(kept) == len(unusable)
    assert {b"\xff\x00 no header", b"{not JSON", unusable[4][0]} < set(kept)
    receipts = receipts_in(kafka, names)
    assert [receipts[name] for name in "ab"] == [Receipt("a", 2, 0), Receipt("b", 3, 0)]
    assert "not enrolled" in receipts["z"].error
    assert "x" not in receipts


def test_a_stalled_worker_exits_with_no_offset_moved_and_no_receipt_sent(tmp_path, kafka):
    settings = kafka.toml(stall_s=10)
    store = make_store(tmp_path / "home", settings)
    enrol(store, "gw-1", ["*"])
    names = topics_of(store)
    kafka.produce(names.batches_topic, [record(store, batch("a", "pump-1", 5))])

    with readings_table(store).paused():
        worker = Service(store.home, command=["worker"]).start(wait=False)
        try:
            assert worker.process.wait(PATIENCE_S) == 1
        finally:
            worker.kill()
    assert "has stalled for 10 s" in worker.log.read_text()
    assert kafka.committed(names.workers_group, names.batches_topic) == 0
    assert receipts_in(kafka, names) == {}

    with working(make_store(store.home, settings.replace("stall_s = 10", ""))):
        eventually(lambda: receipts_in(kafka, names) == {"a": Receipt("a", 5, 0)})
    assert len(store.sql("select * from readings")) == 5


class Tripwire:
    """A sender whose messages fail after they have been decoded."""

    name = "gw-2"

    def __init__(self, error):
        self._error = error

    def may_report(self, device):
        raise self._error


def test_a_message_that_breaks_the_commit_is_set_aside_whole_and_alone(store):
    messages = [message(store, batch(f"b-{n}", f"pump-{n}", 2)) for n in range(5)]
    messages[3] = messages[3]._replace(sender=Tripwire(ValueError("poison")))

    receipts = accept_or_set_aside(store, messages)

    assert [receipt.stored for receipt in receipts] == [2, 2, 2, 0, 2]
    assert receipts[3][:3] == ("b-3", 0, 2)
    assert devices_in(store) == ["pump-0", "pump-1", "pump-2", "pump-4"]
    [reject] = store.arrow("select gateway, payload, reason from rejects").to_pylist()
    assert (reject["gateway"], reject["payload"]) == ("gw-2", messages[3].payload)
    assert "poison" in reject["reason"]


def test_a_failure_of_the_store_is_blamed_on_no_message(store):
    failing = message(store, batch("a", "pump-1"))._replace(sender=Tripwire(OSError("no route")))
    with pytest.raises(OSError, match="no route"):
        accept_or_set_aside(store, [failing])
    assert not store.tables()


def test_records_after_a_gap_are_not_taken():
    progress = Progress(0)
    assert not progress.follows_on("p", first=15, done_below=10)
    assert progress.follows_on("p", first=10, done_below=10)
    progress.take("p", 20, now_s=0)
    assert progress.follows_on("p", first=20, done_below=10)
    assert progress.follows_on("p", first=12, done_below=10)
    assert not progress.follows_on("p", first=21, done_below=10)


def test_one_stuck_partition_is_a_stall_and_an_idle_one_is_not():
    progress = Progress(0)
    progress.survey({"idle": (7, 7), "busy": (0, 90), "stuck": (0, 5)}, now_s=0)
    progress.take("busy", 50, now_s=99)
    progress.store("busy", 50, now_s=99)
    progress.survey({"idle": (7, 7), "busy": (0, 90), "stuck": (0, 5)}, now_s=100)
    assert (progress.lag(), progress.stuck_s(100)) == (45, 100)

    progress.survey({"idle": (7, 7), "busy": (0, 90)}, now_s=100)
    assert (progress.lag(), progress.stuck_s(100)) == (40, 1)

    progress.survey({"idle": (7, 7), "stuck": (0, 5)}, now_s=200)
    assert progress.stuck_s(200) == 0, "a partition that has just come back gets its full time"
    assert progress.stuck_s(500) == 300
