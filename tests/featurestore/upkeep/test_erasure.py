"""After an erasure nothing of the person is found, nothing of others is lost, and it stays so."""

import shutil
import threading

import pytest

from shamba_featurestore import ShambaError, imports, readings
from shamba_featurestore.backup import back_up, restore
from shamba_featurestore.erasure import erase as erasure
from shamba_featurestore.erasure.erase import erase
from shamba_featurestore.imports import ImportOptions
from shamba_featurestore.snapshots import open_snapshot
from shamba_featurestore.tables import Table
from tests.featurestore.snapshots.farm import assign, day_numbers, march, on, report
from tests.featurestore.upkeep.home import (
    FLOW,
    GONE,
    SETTINGS,
    STAYS,
    TRACES,
    batch,
    import_book,
    other_writers,
    send,
    table,
    traces,
    traces_in,
)
from tests.support.homes import make_store, steady
from tests.support.service import eventually

OF_THE_OTHER = [
    "from reading_history where device = 'pump-stays'",
    "from day_history where device = 'pump-stays'",
    "from user_features where device = 'pump-stays'",
    "from rejects where device = 'pump-stays'",
    *(
        f"from {view} where customer = '{STAYS}'"
        for view in ("score_history", "contacts", "customers", "loans", "payments", "labels")
    ),
]


def rows_of_the_other(store):
    return [store.arrow(f"{query} order by all").to_pylist() for query in OF_THE_OTHER]


def test_no_byte_of_the_person_is_left_and_the_other_loses_nothing(full, shamba, tmp_path):
    full.snapshots.create("elsewhere", at_labels=True, out=tmp_path / "out")
    shutil.copytree(tmp_path / "out", full.home / "a copy")
    before = rows_of_the_other(full)
    assert all(before)
    assert traces(full).keys() == set(TRACES)

    receipt = shamba("erase", GONE, "--yes", "--json").json

    assert traces(full) == {}
    assert not any(traces_in(path.read_bytes()) for path in (tmp_path / "out").iterdir())
    assert rows_of_the_other(full) == before
    counts = {name: receipt["rows"][name] for name in ("readings", "rejects", "decisions")}
    assert counts == {"readings": 9 * 24, "rejects": 2, "decisions": 1}
    assert full.files.exists(f"erasures/{receipt['id']}.json")
    open_snapshot(full.home / "a copy").verify()
    for name in ("fleet", "asked", "elsewhere"):
        snapshot = full.snapshots.open(name)
        snapshot.verify()
        assert snapshot.manifest.erasures == [receipt["id"]]
        assert set(snapshot.to_pandas().customer) == {STAYS}
        assert full.snapshots.rebuild(name).manifest.hash == snapshot.manifest.hash


def test_late_uploads_and_old_exports_do_not_bring_the_person_back(full):
    erase(full, GONE)

    receipts = send(
        full,
        batch("pump-gone", march(20), flow_lpm=FLOW),
        batch("pump-gone", full.now(), flow_lpm=FLOW),
        batch("pump-gone", march(4000), flow_lpm=FLOW),
        b'{"device": "pump-gone", "readings": [',
    )
    imported = imports.import_readings(full, steady("pump-gone", march(1), 5, flow_lpm=FLOW))
    reports = import_book(full)
    mistyped = table(receipt=["R-2"], account=["Acc.Gone"], paid_at=[march(30)], amount=[100])
    reports.append(imports.import_payments(full, mistyped))

    assert [receipt[1:3] for receipt in receipts[:3]] == [(0, 1)] * 3
    assert imported.counts == {"stored": 0, "rejected": 5}
    assert [done.counts["erased"] for done in reports] == [1, 1, 1, 2, 1, 1]
    assert traces(full) == {}


def test_a_batch_that_was_checked_just_before_an_erasure_does_not_outlive_it(full, monkeypatch):
    eraser = threading.Thread(target=erase, args=(make_store(full.home, clock=full.now), GONE))
    append = Table.append

    def append_late(self, rows, **marks):
        if self.spec.name == readings.NAME:
            eraser.start()
            eraser.join(timeout=3)  # It must wait for this batch, so this times out.
        append(self, rows, **marks)

    monkeypatch.setattr(Table, "append", append_late)
    send(full, batch("pump-gone", march(20), flow_lpm=FLOW))
    eraser.join()
    assert traces(full) == {}


@pytest.mark.scaleout
def test_on_s3_and_postgresql_while_others_write(full, tmp_path, remote_storage, postgres, clock):
    home = tmp_path / "remote"
    make_store(home, SETTINGS + remote_storage())
    back_up(full, tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", home)
    store = make_store(home, clock=clock)
    found = traces(store, postgres)
    assert found.keys() == set(TRACES)
    assert any(name.startswith("base/") for name in found["her harvest failed"])

    with other_writers(store) as stored:
        eventually(lambda: stored)
        erase(store, GONE)
        so_far = len(stored)
        eventually(lambda: len(stored) > so_far)

    assert traces(store, postgres) == {}
    kept = store.arrow("select t from readings where day = '2026-03-10' order by t")
    assert kept["t"].to_pylist() == stored
    store.snapshots.open("fleet").verify()


def test_a_resold_pump_keeps_the_days_of_its_other_owners(store, clock):
    for customer, start in (("first", 1), ("second", 4), ("third", 7)):
        assign(store, "p", customer, start=start)
    assign(store, "spare", "second", start=1)
    report(store, "p", [1, 3, 4, 6, 7])

    erase(store, "second")
    report(store, "p", [2, 5, 8], arrived=clock.now)

    days = store.snapshots.create("after").to_arrow()
    assert day_numbers(days) == [1, 2, 3, 7, 8]
    assert days["customer"].to_pylist() == ["first"] * 3 + ["third"] * 2
    assert store.arrow("from assignments")["end"].to_pylist() == [on(4), None]

    clock.now = march(110)
    assert report(store, "spare", [100]).stored == 0
    assign(store, "spare", "fourth", start=101)
    assert report(store, "spare", [100, 101]).stored == 24


def test_an_assignment_that_was_corrected_to_the_person_does_not_revert(store, clock):
    assign(store, "p", "mistaken", start=1)
    right = table(device=["p"], customer=["right"], start=[on(1)])
    imports.import_assignments(store, right, ImportOptions(correct=True))

    erase(store, "right")
    clock.now = march(110)

    assert store.sql("from assignments").empty
    assert report(store, "p", [100]).stored == 0


def test_an_interrupted_erasure_is_finished_by_running_it_again(full, monkeypatch):
    holds_any = erasure._holds_any

    def die_at_the_loans(table, person):
        if table.spec.name == "loan_history":
            raise KeyboardInterrupt
        return holds_any(table, person)

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "_holds_any", die_at_the_loans)
        with pytest.raises(KeyboardInterrupt):
            erase(full, GONE)
    erase(full, GONE)
    assert traces(full) == {}


def test_what_it_cannot_clean_is_named(full, shamba, tmp_path):
    full.snapshots.create("moved", out=tmp_path / "out")
    (tmp_path / "out").rename(tmp_path / "moved")
    (full.home / "calls.csv").write_text("name,phone\nZ. E.,+254000999111\n")

    said = shamba("erase", GONE, "--yes").out

    assert f"the snapshot saved to {tmp_path / 'out'}" in said
    assert "calls.csv" in said
    assert traces(full) == {"+254000999111": [str(full.home / "calls.csv")]}


def test_it_takes_a_known_id_and_a_yes(store, shamba):
    imports.import_customers(store, table(customer=["without-a-pump"]))
    with pytest.raises(ShambaError, match="no customer 'typo'"):
        erase(store, "typo")
    assert "--yes" in shamba("erase", "without-a-pump", check=False).err
    assert len(store.sql("from customers")) == 1
    assert erase(store, "without-a-pump").rows == {"customer_ids": 1}
    assert store.sql("from customers").empty
