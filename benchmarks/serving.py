"""Serving scores, beside Feast: refreshing them for serving, and the route that gives one.

Feast gets five columns of the same simulated scores ready-made, and checks no key. Shamba checks a
key on each request, and adds status, band, trend and reasons. Each server is one process, asked
over eight connections for customers drawn at random.
"""

import argparse
import json
import os
import random
import re
import selectors
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow.parquet as pq

from benchmarks.big_home import CUSTOMERS, big_home, new_key
from benchmarks.measure import Run, report, side_by_side, watching
from benchmarks.peers import FEAST_ENVIRONMENT, feast_python
from shamba_featurestore import Store
from shamba_featurestore.scores import latest_scores
from shamba_scoring.live.score_index import ScoreIndex
from shamba_scoring.policy import Policy
from tests.support.service import Service, eventually, free_port

_COLUMNS = ["probability", "low", "high", "days_used", "model"]
_CONNECTIONS = 8
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


@contextmanager
def feast_store(store: Store, folder: Path) -> Iterator[Callable[[], Run]]:
    """Give a function that has Feast load the home's scores into its online store."""
    pq.write_table(
        latest_scores(store).select(["customer", "stored_at", *_COLUMNS]), folder / "scores.parquet"
    )
    with subprocess.Popen(
        [feast_python(), Path(__file__).parent / "rivals/feast_online.py", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | FEAST_ENVIRONMENT,
    ) as peer:

        def materialize() -> Run:
            with watching(peer.pid) as run:
                print(file=peer.stdin, flush=True)
                assert "done\n" in peer.stdout, "Feast has ended"
            return run

        assert "ready\n" in peer.stdout, "Feast did not start"
        yield materialize


def refreshing(folder: Path, customers: int, repeats: int) -> None:
    store = Store(big_home(customers))

    def ours() -> Run:
        with watching() as run:
            index = ScoreIndex(store, Policy())
            index.refresh()
        assert len(index.table) == customers
        return run

    with feast_store(store, folder) as materialize:
        runs = side_by_side({"Shamba": ours, "Feast materialize": materialize}, repeats)
    report("From stored scores to being served", customers, "customers", runs)


@contextmanager
def feast_server(folder: Path) -> Iterator[tuple[int, int]]:
    """Give the port and the worker's process id."""
    port = free_port()
    tuned = ["--max-requests", "0", "--gc-freeze", "--no-access-log"]
    with subprocess.Popen(
        [feast_python().with_name("feast"), "serve", "--port", str(port), *tuned],
        cwd=folder,
        env=os.environ | FEAST_ENVIRONMENT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:

        def answers() -> bool:
            assert server.poll() is None, "Feast did not start"
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
            return False

        try:
            eventually(answers)
            yield port, psutil.Process(server.pid).children()[0].pid
        finally:
            server.terminate()


def ask(port: int, requests: Sequence[bytes]) -> Iterator[tuple[int, float, bytes]]:
    """Keep every connection busy. Give each request's position, its seconds and its body."""
    waiting, open_requests = iter(enumerate(requests)), {}
    with selectors.DefaultSelector() as selector:

        def send_next(link: socket.socket) -> None:
            if following := next(waiting, None):
                open_requests[link] = following[0], time.perf_counter(), bytearray()
                link.sendall(following[1])
            else:
                selector.unregister(link)
                link.close()

        for _ in range(_CONNECTIONS):
            link = socket.create_connection(("127.0.0.1", port))
            selector.register(link, selectors.EVENT_READ)
            send_next(link)
        while selector.get_map():
            for key, _ in selector.select():
                position, sent, answer = open_requests[key.fileobj]
                answer += key.fileobj.recv(1 << 16)
                head, ended, body = answer.partition(b"\r\n\r\n")
                if ended and len(body) >= int(_LENGTH.search(head)[1]):
                    assert head.startswith(b"HTTP/1.1 200"), answer
                    yield position, time.perf_counter() - sent, body
                    send_next(key.fileobj)


def route(folder: Path, customers: int, count: int, repeats: int) -> None:
    home = Path(shutil.copytree(big_home(customers), folder / "home"))
    key, store = new_key(home), Store(home)
    everyone = latest_scores(store)["customer"].to_pylist()
    draws = [random.Random(n).choices(everyone, k=count) for n in range(repeats)]
    with feast_store(store, folder) as materialize:
        materialize()

    def of_shamba(customer: str) -> bytes:
        head = f"GET /v1/customers/{customer}/score HTTP/1.1\r\nHost: here\r\n"
        return f"{head}Authorization: Bearer {key}\r\n\r\n".encode()

    def of_feast(customer: str) -> bytes:
        features = [f"scores:{name}" for name in _COLUMNS]
        body = json.dumps({"features": features, "entities": {"customer": [customer]}})
        head = "POST /get-online-features HTTP/1.1\r\nHost: here\r\nContent-Type: application/json"
        return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    def in_feasts(answer: dict) -> float | None:
        column = answer["metadata"]["feature_names"].index("probability")
        return answer["results"][column]["values"][0]

    took, found = {}, {}

    def contender(name: str, port: int, pid: int, request, probability) -> Callable[[], Run]:
        turns = cycle(draws)

        def turn() -> Run:
            requests = list(map(request, next(turns)))
            with watching(pid) as run:
                answers = list(ask(port, requests))
            took.setdefault(name, []).extend(seconds for _, seconds, _ in answers)
            found[name] = [probability(json.loads(body)) for *_, body in sorted(answers)]
            return run

        list(ask(port, list(map(request, everyone[:200]))))
        return turn

    with Service(home) as service, feast_server(folder) as feast:
        ours = service.http_port, service.process.pid
        contenders = {
            "Shamba": contender("Shamba", *ours, of_shamba, lambda answer: answer["probability"]),
            "Feast": contender("Feast", *feast, of_feast, in_feasts),
        }
        runs = side_by_side(contenders, repeats)
    np.testing.assert_allclose(*(np.array(values, float) for values in found.values()))
    report(f"The score of one of {customers:,} customers", count, "requests", runs)
    print()
    for name, seconds in took.items():
        median, p99 = 1000 * np.quantile(seconds, [0.5, 0.99])
        print(f"{name}: median {median:.2f} ms, p99 {p99:.2f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that the outputs agree")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        refreshing(Path(scratch), *((2000, 1) if quick else (20_000, 5)))
    with tempfile.TemporaryDirectory() as scratch:
        route(Path(scratch), *((2000, 500, 1) if quick else (CUSTOMERS, 8000, 3)))


if __name__ == "__main__":
    main()
