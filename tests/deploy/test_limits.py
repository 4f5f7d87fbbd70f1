"""Past each limit, a real service refuses clearly, in bounded memory, while others carry on."""

import re
import socket
import zlib
from pathlib import Path

import httpx
import pytest

from shamba_deploy.broker import packets
from shamba_edge_agent.wire import packing
from tests.stream.payloads import T, encoded, nested
from tests.support.brokers import Client, batch
from tests.support.homes import make_store
from tests.support.service import PATIENCE_S, Service

MEMORY_CAP_MIB = 250


def bomb(readings, body):
    return b"\x81" + packing.name("b") + packing.varint(readings) + b"\1" + body


def gigabyte_of_zeros():
    deflater = zlib.compressobj()
    first, each = (
        deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return first + each * 1023


def within_itself(depth):
    request = {"sn": "a", "d": {"note": "x" * 4_000_000}}
    for _ in range(depth):
        request = {"sn": "a", "d": {}, "acc": [request]}
    return request


def rows(count):
    order = {"historical_data_order": ["fault"], "historical_data_interval": -1}
    return {"sn": "a", "dfo": order, "hd": [[0]] * count}


def daily(count):
    return {"device": "a", "readings": [{"t": T - 86_400 * n, "fault": 0} for n in range(count)]}


# The form, a maker of the message, and words of the refusal.
PAST_A_LIMIT = {
    "size": ("readings", lambda: bytes(4 * 2**20 + 1), "limit of 4,194,304 bytes"),
    "decompressed": ("compact", lambda: bomb(1, gigabyte_of_zeros()), "decompress to 1,048,576"),
    "declared readings": ("compact", lambda: bomb(10**12, b""), "10,000 readings"),
    "readings": ("readings", lambda: batch("b", "a", 50_001), "limit of 50,000"),
    "days": ("readings", lambda: daily(5001), "5,000 device-days"),
    "device id": ("flat", lambda: {"device": "a" * 10**6, "fault": 0}, "128 characters"),
    "batch id": ("readings", lambda: batch("b" * 10**6, "a"), "128 characters"),
    "nesting": ("flat", lambda: b'{"device": "a", "x": %s}' % nested(9), "8 deep"),
    "endless nesting": ("senml", lambda: nested(10**6), "not a SenML pack"),
    "fields": ("flat", lambda: {"device": "a", "x": [0] * 10**6}, "1,000 fields"),
    "records": ("senml", lambda: [{}] * 10**6, "limit of 100,000"),
    "name": ("senml", lambda: [{"bn": "a" * 10**6}] * 4, "256 characters"),
    "rows": ("openpaygo", lambda: rows(50_000) | {"acc": [rows(50_000)] * 15}, "50,000 rows"),
    "accessories": ("openpaygo", lambda: within_itself(100), "8 deep"),
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(make_store(tmp_path_factory.mktemp("limits") / "home").home) as started:
        yield started


@pytest.fixture(scope="module")
def bystander(service):
    with Client(service.mqtt_port, "bystander", service.enrol("bystander")) as client:
        client.send(batch("first", "pump-1"))
        yield client


@pytest.fixture
def login(service, bystander, request):
    """A gateway for one test, after which the service must be well and within its memory cap."""
    process = Path(f"/proc/{service.process.pid}")
    if not process.exists():
        pytest.skip("peak memory is read from /proc")

    def mib(name):
        return int(re.search(rf"{name}:\s*(\d+)", (process / "status").read_text())[1]) / 1024

    name = re.sub(r"\W", "-", request.node.name)[-60:].strip("-_")
    peak_before = mib("VmHWM")
    yield name, service.enrol(name)
    assert bystander.send(batch(name, "pump-1"))[:3] == (name, 1, 0)
    assert mib("VmHWM") - peak_before < MEMORY_CAP_MIB
    assert service.is_ready()
    assert "Traceback" not in service.log.read_text()


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_message_past_a_limit_is_refused_with_the_limit_named(service, login, limit):
    form, make, words = PAST_A_LIMIT[limit]
    url = f"{service.url}/v1/intake/{form}"
    answer = httpx.post(
        url, content=encoded(make()), auth=login, timeout=PATIENCE_S, trust_env=False
    )
    assert answer.status_code in (413, 422)
    assert words in answer.text


def test_a_huge_message_is_refused_before_it_is_sent(service, login):
    request = "POST /v1/openpaygo/dd HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000000\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.http_port), PATIENCE_S) as link:
        link.sendall(request.encode())
        assert link.recv(12) == b"HTTP/1.1 413"
    with socket.create_connection(("127.0.0.1", service.mqtt_port), PATIENCE_S) as link:
        link.sendall(packets.connect("c", *login, 0) + b"\x30\xff\xff\xff\x7f")
        with link.makefile("rb") as answers:
            assert answers.read() == packets.connack(0)
