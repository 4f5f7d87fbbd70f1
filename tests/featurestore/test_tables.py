"""Tables under several writers, upkeep, a full disk and kill -9."""

import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from shamba_featurestore import Store, upkeep
from shamba_featurestore.tables import TableSpec
from tests.support.service import eventually

NUMBERS = TableSpec("numbers", pa.schema({"n": pa.int64()}), ("n",), rows_per_group=8)

WRITER = """
import itertools, sys
from shamba_featurestore import Store, upkeep
from tests.featurestore.test_tables import NUMBERS, append, numbers

store = Store(sys.argv[1])
for n in itertools.count(len(numbers(store))):
    append(store, n)
    upkeep.compact(store)
"""


def append(store, *values):
    store.table(NUMBERS).append(pa.table({"n": values}))


def numbers(store):
    return sorted(store.table(NUMBERS).read()["n"].to_pylist())


def test_any_delta_reader_opens_a_table(store):
    append(store, 1, 2)
    append(store, 3)
    upkeep.compact(store)
    found = DeltaTable(store.home / "tables/numbers").to_pyarrow_table(engine="datafusion")
    assert found["n"].to_pylist() == [1, 2, 3]


def test_versions_rise_even_when_the_clock_stands_or_goes_back(store, clock):
    table, versions = store.table(NUMBERS), []
    for n, step in enumerate([0, 0, -60]):
        clock.advance(minutes=step)
        append(store, n)
        versions.append(table.version())
    assert versions == [versions[0] + timedelta(microseconds=n) for n in range(3)]
    assert table.added_since(versions[1])["n"].to_pylist() == [2]


def test_compaction_does_not_look_like_new_data(store):
    for n in range(3):
        append(store, n)
    version = store.table(NUMBERS).version()
    upkeep.compact(store)
    reopened = Store(store.home).table(NUMBERS)
    assert (len(reopened.files()), reopened.version()) == (1, version)
    assert len(reopened.added_since(version)) == 0


def test_writers_a_reader_and_compaction_run_together(store):
    finished = threading.Event()

    def write(first):
        own = Store(store.home)
        for n in range(first, 45, 3):
            append(own, n)

    def repeat(step):
        own, results = Store(store.home), []
        while not finished.wait(0.01):
            results.append(step(own))
        return results

    with ThreadPoolExecutor(5) as pool:
        reads, merges = (pool.submit(repeat, step) for step in (numbers, upkeep.compact))
        try:
            list(pool.map(write, range(3)))
        finally:
            finished.set()
    assert numbers(store) == list(range(45))
    assert sum(merges.result()) > 0
    assert all(len(read) == len(set(read)) for read in reads.result())
    assert (sizes := list(map(len, reads.result()))) == sorted(sizes)


def test_a_trickle_leaves_few_files(store):
    for n in range(50):
        append(store, n)
        upkeep.tidy(store)
    table = store.table(NUMBERS)
    table.sweep()
    assert numbers(store) == list(range(50))
    assert len(list(store.home.glob("tables/numbers/*.parquet"))) == len(table.files()) <= 14


def test_a_merged_file_outlives_its_readers(store):
    for n in range(8):
        append(store, n)
    opened = store.table(NUMBERS).dataset()
    assert upkeep.tidy(store) == 8
    assert opened.count_rows(filter=pa.compute.field("n") >= 0) == 8


def test_a_kill_in_mid_write_or_mid_compaction_leaves_a_whole_table(store):
    for _ in range(3):
        enough = len(numbers(store)) + 3
        with subprocess.Popen([sys.executable, "-c", WRITER, store.home]) as writer:
            try:
                eventually(lambda enough=enough: len(numbers(store)) >= enough)
            finally:
                writer.kill()
        found = numbers(Store(store.home))
        assert found == list(range(len(found)))


@pytest.mark.parametrize("beyond_data", [-100, 50], ids=["for the data", "for the log"])
@pytest.mark.parametrize("step", [lambda store: append(store, 3), upkeep.compact])
def test_a_write_without_room_changes_nothing(store, beyond_data, step):
    append(store, 1)
    append(store, 2)
    room_bytes = store.table(NUMBERS).files()[0].size + beyond_data
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            step(store)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert numbers(Store(store.home)) == [1, 2]
    append(store, 3)
    assert numbers(store) == [1, 2, 3]
