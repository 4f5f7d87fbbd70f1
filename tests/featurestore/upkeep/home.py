"""A home with something in every place, in which one person's data is easy to recognise."""

import io
import json
import threading
from contextlib import contextmanager
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shamba_featurestore import Store, imports
from shamba_featurestore.features.backfill import backfill
from shamba_scoring.decisions import desk
from shamba_scoring.decisions.requests import AppealRequest, DecisionRequest
from shamba_scoring.keys import create_key
from shamba_scoring.live.view import Live
from shamba_scoring.roles import Actor, Role
from shamba_scoring.scorer import Scorer
from shamba_stream.acceptance import accept
from shamba_stream.day_keeper import DayKeeper
from shamba_stream.enrolment import Gateway
from shamba_stream.messages import Message
from tests.featurestore.snapshots.farm import asks, march, on, report
from tests.support.models import simple_model

GONE, STAYS = "cust-gone", "cust-stays"
FLOW = 777.125
TRACES = [
    *(GONE, "Zawadi Erasable", "+254000999111", "amaranth", "pump-gone", "loan-gone"),
    *("ACC-GONE", "RCPT-GONE", "RCPT-BY-PHONE", "her harvest failed", str(FLOW)),
]
SETTINGS = 'slot_minutes = 60\n[features]\nfiles = ["mine.py"]\n'
FEATURE = '''
from shamba_featurestore.features import day_feature

@day_feature(unit="L/min")
def peak(days):
    """The highest flow."""
    return days["flow_lpm_max"]
'''
OFFICER = Actor("officer", Role.OFFICER)


def table(**columns):
    return pa.table(columns)


def import_book(store):
    """Give the report of each import."""
    both = [GONE, STAYS]
    people = table(
        customer=both,
        name=["Zawadi Erasable", "Baraka Remaining"],
        phone=["+254000999111", "+254000999222"],
        crop=["amaranth", "kale"],
    )
    loans = table(
        loan=["loan-gone", "loan-stays"],
        customer=both,
        account=["ACC-GONE", "ACC-STAYS"],
        kind=["paygo"] * 2,
        start=[on(1)] * 2,
        instalment=[100] * 2,
        financed=[36_000] * 2,
    )
    payments = table(
        receipt=["RCPT-GONE", "RCPT-BY-PHONE", "RCPT-STAYS"],
        account=["acc gone", "+254000999111", "ACC-STAYS"],
        paid_at=[march(1)] * 3,
        amount=[30_000] * 3,
    )
    return [
        imports.import_customers(store, people),
        imports.import_assignments(store, table(device=["pump-gone", "pump-stays"], customer=both)),
        imports.import_loans(store, loans),
        imports.import_payments(store, payments),
        imports.import_labels(store, table(customer=both, label=[1, 0])),
    ]


def fill(store):
    """Give an API key of the home."""
    (store.home / "mine.py").write_text(FEATURE)
    import_book(store)
    report(store, "pump-gone", range(1, 9), flow=FLOW)
    report(store, "pump-stays", range(1, 9))
    report(store, "pump-gone", [2], flow=FLOW - 1, arrived=march(9))
    send(store, batch("pump-gone", march(3), soil_moisture_pct=FLOW), b'{"device": "pump-gone", ')
    send(store, batch("pump-stays", march(3), soil_moisture_pct=101))
    simple_model(store)
    Scorer(store).refresh()
    backfill(store)
    live = Live(store)
    for customer, reason in ((STAYS, "too soon"), (GONE, "her harvest failed")):
        request = DecisionRequest(customer=customer, outcome="decline", reason=reason)
        decision = desk.decide(live, OFFICER, request)
    desk.appeal(store, OFFICER, decision.id, AppealRequest(reason="her harvest failed"))
    store.snapshots.create("fleet")
    store.snapshots.create("asked", requests=asks((GONE, march(6)), (STAYS, march(7))))
    return create_key(store, "officer", Role.OFFICER)


def batch(device, t, **values):
    return {"id": f"{device} {t}", "device": device, "readings": [{"t": t.isoformat(), **values}]}


def send(store, *bodies):
    """Pass messages through intake, and give their receipts."""
    gateway = Gateway("gw-1", ("pump-*",), password_hash="")
    payloads = [body if isinstance(body, bytes) else json.dumps(body).encode() for body in bodies]
    return accept(store, [Message(gateway, "readings", p, store.now(), print) for p in payloads])


@contextmanager
def other_writers(store):
    """Keep intake, windows and scoring busy. Give the times stored for `pump-stays`."""
    stop, stored, failures = threading.Event(), [], []
    intake, follower = (Store(store.home, clock=store.now) for _ in range(2))
    minutes, keeper, scorer = count(), DayKeeper(follower), Scorer(follower)

    def take_in():
        t = march(10, next(minutes) / 60)
        send(intake, batch("pump-gone", t, flow_lpm=FLOW), batch("pump-stays", t, flow_lpm=1))
        stored.append(t)

    def follow():
        keeper.refresh()
        scorer.refresh()

    def repeat(step):
        while not stop.wait(1):
            try:
                step()
            except OSError:
                pass  # Swept away in mid-scan. The service takes such a step again.
            except Exception as error:
                failures.append(error)

    threads = [threading.Thread(target=repeat, args=[step]) for step in (take_in, follow)]
    for thread in threads:
        thread.start()
    try:
        yield stored
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]


def traces_in(content):
    """Search bytes and, as Parquet is compressed, all that a Parquet file decodes to."""
    if content.startswith(b"PAR1"):
        rows = pq.read_table(io.BytesIO(content)).to_pylist()
        blobs = [value for row in rows for value in row.values() if isinstance(value, bytes)]
        content += repr(rows).encode() + b"".join(blobs)
    found = {trace for trace in TRACES if trace.encode() in content}
    return found | ({str(FLOW)} if np.float32(FLOW).tobytes() * 2 in content else set())


def traces(store, postgres=None):
    """Give the files, used or not, in which each trace of the person is found."""
    files = {str(path): path.read_bytes() for path in store.home.rglob("*") if path.is_file()}
    if postgres:
        files |= {name: store.files.read(name) for name in store.files.list()}
        files |= postgres.files_of(store.control.engine)
    found = {}
    for name, content in files.items():
        for trace in traces_in(content):
            found.setdefault(trace, []).append(name)
    return found
