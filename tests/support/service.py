"""A real `shamba up` in a process of its own, and a gateway that talks to it."""

import json
import os
import queue
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import paho.mqtt.client as mqtt

from shamba_featurestore import Store
from shamba_stream.enrolment import enrol

PATIENCE_S = 120


def free_ports(count):
    with ExitStack() as held:
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [held.enter_context(listener).getsockname()[1] for listener in listeners]


def free_port():
    return free_ports(1)[0]


def eventually(check, timeout_s=PATIENCE_S):
    """Wait until check() gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.05)
    return result


class Service:
    """Use it in a `with` block. It keeps its ports when it is killed and started again."""

    def __init__(self, home, *, command=None, env=None):
        self.home = home
        self.mqtt_port, self.http_port = free_ports(2)
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.log = home.with_name(f"{home.name}-{self.http_port}.log")
        self.process = None
        self._command = command or ["up", "--mqtt-port", self.mqtt_port]
        self._env = {**os.environ, "SHAMBA_HOME": str(home), **(env or {})}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    @property
    def store(self):
        return Store(self.home)

    def start(self, wait=True):
        arguments = map(str, [*self._command, "--http-port", self.http_port])
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "shamba_deploy", *arguments],
                env=self._env,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        try:
            eventually(self.is_ready)
        except BaseException:
            self.kill()
            raise

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def get(self, path, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.get(
            self.url + path, headers=headers, timeout=60, trust_env=False, verify=False
        )

    def kill(self):
        """As `kill -9`."""
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Ask it to stop, and give its exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_S)

    def enrol(self, gateway="gw-1", devices=("*",)):
        """Enrol a gateway, and give its password."""
        return enrol(self.store, gateway, list(devices))


class Publisher:
    """A gateway that sends JSON batches with paho, and collects its receipts."""

    def __init__(self, port, gateway, password):
        self._gateway, self._receipts = gateway, queue.Queue()
        subscribed = queue.Queue()
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id=gateway)
        self._client.username_pw_set(gateway, password)
        self._client.on_connect = lambda client, *_: client.subscribe(f"shamba/v1/{gateway}/ack", 1)
        self._client.on_subscribe = lambda *_: subscribed.put(True)
        self._client.on_message = self._collect
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        subscribed.get(timeout=PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, batch):
        payload = batch if isinstance(batch, bytes) else json.dumps(batch)
        self._client.publish(f"shamba/v1/{self._gateway}/readings", payload, qos=1)

    def receipt(self, timeout_s=PATIENCE_S):
        """Give the next receipt, or raise queue.Empty."""
        return self._receipts.get(timeout=timeout_s)

    def send(self, batch):
        self.publish(batch)
        return self.receipt()

    def _collect(self, _client, _data, message):
        for line in message.payload.splitlines():
            self._receipts.put(json.loads(line))
