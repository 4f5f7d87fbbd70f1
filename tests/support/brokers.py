"""A broker and intake in this process, and a paho client that records all that it is told."""

import json
import queue
import threading
from contextlib import ExitStack, contextmanager

import paho.mqtt.client as mqtt
from hypothesis import strategies as st

from shamba_deploy.broker import EmbeddedBroker, MqttSettings
from shamba_edge_agent.wire import receipts, topics
from shamba_stream.intake import Intake
from tests.support.service import PATIENCE_S, eventually

# Packets of a true length, with anything in them.
framed = st.builds(
    lambda first, body: bytes([first, len(body)]) + body,
    st.sampled_from([0x10, 0x20, 0x30, 0x32, 0x34, 0x36, 0x40, 0x62, 0x82, 0x90, 0xA2, 0xC0, 0xF0]),
    st.binary(max_size=20) | st.binary(max_size=30).map(b"\x00\x04MQTT\x04".__add__),
)


@contextmanager
def running(part):
    """Run a part in a thread, once it is ready, and raise whatever ends it."""
    stop, failures = threading.Event(), []

    def run():
        try:
            part.run(stop)
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        eventually(lambda: failures or part.problem() is None)
        yield part
    finally:
        stop.set()
        thread.join()
        if failures:
            raise failures[0]


@contextmanager
def embedded(store, **settings):
    """Run intake and the embedded broker on a free port, and give the broker."""
    with ExitStack() as stack:
        intake = stack.enter_context(running(Intake(store)))
        broker = EmbeddedBroker(store, intake, MqttSettings(port=0, **settings))
        yield stack.enter_context(running(broker))


def batch(batch_id, device, count=1, first_s=1_772_000_000):
    """Make a JSON batch of readings a minute apart."""
    readings = [{"t": first_s + 60 * n, "flow_lpm": 18.2} for n in range(count)]
    return json.dumps({"id": batch_id, "device": device, "readings": readings}).encode()


class Client:
    """Logs in and never reconnects. `accepted` is the answer; `closed` is set at the end."""

    def __init__(self, port, gateway, password, *, will=None, ca_file=None, **options):
        self.gateway, self.messages, self.closed = gateway, queue.Queue(), threading.Event()
        self._answers = queue.Queue()
        self.paho = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, reconnect_on_failure=False, **options
        )
        self.paho.username_pw_set(gateway, password)
        if will:
            self.paho.will_set(*will, qos=1)
        if ca_file:
            self.paho.tls_set(str(ca_file))
        self.paho.on_connect = lambda _c, _u, _f, code, _p: self._answers.put(code)
        self.paho.on_subscribe = lambda _c, _u, _m, codes, _p: self._answers.put(codes[0])
        self.paho.on_message = lambda _c, _u, message: self.messages.put(message)
        self.paho.on_disconnect = lambda *_: self.closed.set()
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        self.accepted = not self._answers.get(timeout=PATIENCE_S).is_failure
        if self.accepted:
            self.subscribe(topics.ack(gateway))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.paho.disconnect()
        self.paho.loop_stop()

    def subscribe(self, topic):
        """Say whether the subscription was granted."""
        self.paho.subscribe(topic, 1)
        return not self._answers.get(timeout=PATIENCE_S).is_failure

    def publish(self, payload, topic=None, qos=1):
        return self.paho.publish(topic or topics.readings(self.gateway), payload, qos)

    def receipts(self, count=1):
        """Wait for this many receipts, however they are packed."""
        found = []
        while len(found) < count:
            found += receipts.decode(self.messages.get(timeout=PATIENCE_S).payload)
        return found

    def send(self, payload, **options):
        self.publish(payload, **options)
        return self.receipts()[0]

    def is_cut_off(self):
        return self.closed.wait(PATIENCE_S)

    def vanish(self):
        """Lose the connection without a goodbye."""
        self.paho.socket().shutdown(2)
        assert self.is_cut_off()


@contextmanager
def writes_failing(store):
    """Put a file where the readings table's folder must be made, which stops even root."""
    obstacle = store.home / "tables" / "readings"
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.touch(exist_ok=False)
    try:
        yield
    finally:
        obstacle.unlink()
