import json
import random
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing

import pytest

from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.outbox import batching
from shamba_edge_agent.outbox.outbox import Entry, Outbox
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.health import Account
from shamba_edge_agent.wire.reading import Reading
from tests.edge_agent.gateway import pump_readings

SMALL = 250_000
READINGS = pump_readings(4000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "outbox.db"


def opened(path, max_bytes=SMALL):
    return closing(Outbox(path, max_bytes))


def add(outbox, readings, position=None):
    return outbox.add(Entry("source", {None: readings}, position=position))


def contents(outbox):
    outbox.seal()
    blocks = outbox.ready(10**6, but_not=())
    return [reading for block in blocks for reading in compact.decode(block.payload)]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The bytes of an outbox with ten batches, which lie in its first 40 KB or so."""
    path = tmp_path_factory.mktemp("filled") / "outbox.db"
    with opened(path) as outbox:
        for start in range(0, len(READINGS), 400):
            add(outbox, READINGS[start : start + 400], position="end")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")
    return path.read_bytes()


def test_readings_leave_only_on_their_receipt(path):
    with opened(path) as outbox:
        add(outbox, READINGS[:500])
        add(outbox, READINGS[500:503], position="line 503")
        first, *_ = outbox.ready(5, but_not=())
        outbox.forget([first.id, first.id, "unknown"])
    with opened(path) as outbox:
        assert contents(outbox) == READINGS[500:503]
        assert outbox.ledger().accounts() == {"pump-1": Account(503, 500, 3, 0)}
        assert outbox.ledger().positions == {"source": "line 503"}


def test_single_samples_are_merged_and_keep_their_order(path):
    with opened(path) as outbox:
        for reading in READINGS[:300]:
            add(outbox, [reading])
        add(outbox, READINGS[300:900])
        assert contents(outbox) == READINGS[:900]
        assert len(outbox.ready(100, but_not=())) == 3


def test_batches_stay_within_what_the_store_accepts():
    readings = [Reading(f"d{i}", i, {f"c{i // 2000}-{i % 50}": 1.0}) for i in range(6000)]
    batches = [compact.decode(compact.encode("b", batch)) for batch in batching.split(readings)]
    assert [reading for batch in batches for reading in batch] == readings


def test_a_full_outbox_drops_its_oldest_readings_and_counts_them(path):
    with opened(path) as outbox:
        for pump in range(16):
            add(outbox, [reading._replace(device=f"pump-{pump}") for reading in READINGS])
        accounts, kept = outbox.ledger().accounts(), contents(outbox)
    assert path.stat().st_size <= SMALL
    assert accounts["pump-0"] == Account(4000, 0, 0, 4000)
    assert accounts["pump-15"] == Account(4000, 0, 4000, 0)
    assert sum(account.pending for account in accounts.values()) == len(kept) > 30_000


def test_a_file_that_can_be_read_again_waits_instead(path):
    with opened(path) as outbox:
        taken = sum(add(outbox, READINGS, position=str(attempt)) for attempt in range(16))
        assert 0 < taken < 16
        assert outbox.ledger().accounts()["pump-1"] == Account(4000 * taken, 0, 4000 * taken, 0)
        assert outbox.ledger().positions == {"source": str(taken - 1)}


FILL_A_DISK = """
import pathlib, random, resource, sys
from shamba_edge_agent.outbox.outbox import Entry, Outbox
from shamba_edge_agent.wire.reading import Reading
path = pathlib.Path(sys.argv[1])
outbox = Outbox(path, 64_000_000)
resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size,) * 2)
for n in range(40):
    values = [{f"c{c}": random.random() for c in range(12)} for _ in range(500)]
    outbox.add(Entry("s", {None: [Reading(f"d{n}", t, v) for t, v in enumerate(values)]}))
"""


def test_when_the_disk_takes_no_more_sampling_goes_on_in_the_reserve(path):
    subprocess.run([sys.executable, "-c", FILL_A_DISK, path], check=True, capture_output=True)
    with opened(path) as outbox:
        ledger = outbox.ledger()
    assert ledger.damaged == 0
    assert ledger.accounts()["d0"] == Account(500, 0, 0, 500)
    assert ledger.accounts()["d39"] == Account(500, 0, 500, 0)


@pytest.mark.parametrize("harm", ["truncate", "flip"])
def test_damage_is_set_aside_and_the_rest_is_saved(path, filled, harm):
    damaged = bytearray(filled)
    if harm == "truncate":
        del damaged[-10_000:]
    else:
        damaged[-500] ^= 0x10
    path.write_bytes(damaged)
    with opened(path) as outbox:
        kept, ledger = contents(outbox), outbox.ledger()
    assert 2000 <= len(kept) < 4000
    assert ledger.accounts() == {"pump-1": Account(4000, 0, len(kept), 4000 - len(kept))}
    assert (ledger.damaged, ledger.positions) == (1, {})
    assert path.with_name("outbox.db.damaged").read_bytes() == damaged


def test_no_damage_anywhere_stops_the_outbox_or_changes_a_value(tmp_path, filled):
    draw = random.Random(0)
    truth = {reading.t_us: reading for reading in READINGS}
    # The file's header, its schema, its ledger and the heads of pages do the most harm.
    places = [*range(16, 108, 4), *range(3850, 4104, 24), 8150, 8192, 8196, 8203, 12288, 12292]
    for case, place in enumerate([*places, *draw.sample(range(len(filled)), 8)]):
        damaged = bytearray(filled)
        if case % 8 == 7:
            del damaged[place:]
        else:
            damaged[place] ^= 1 << draw.randrange(8)
        (path := tmp_path / f"{case}.db").write_bytes(damaged)
        with opened(path) as outbox:
            add(outbox, READINGS[:1])
            kept, ledger = contents(outbox), outbox.ledger()
        assert all(reading == truth[reading.t_us] for reading in kept), place
        assert ledger.pending.total() == len(kept), place
        assert len(kept) == 4001 or ledger.damaged == 1, place


def test_damage_while_running_is_survived(path, filled):
    path.write_bytes(filled)
    with opened(path) as outbox:
        damaged = bytearray(filled)
        damaged[-500] ^= 0x10
        damaged[27] ^= 1  # The change counter, so that SQLite does not answer from its cache.
        path.write_bytes(damaged)
        assert len(contents(outbox)) == 3600
        assert outbox.ledger().accounts()["pump-1"].lost == 400


def test_a_power_cut_during_a_rescue_only_repeats_it(path, filled):
    path.with_name("outbox.db.rescue").write_bytes(filled)
    path.with_name("outbox.db.new").write_bytes(filled[:5000])
    with opened(path) as outbox:
        assert contents(outbox) == READINGS


def test_a_second_agent_is_turned_away(path):
    with opened(path), pytest.raises(AgentError, match="in use by another agent"):
        Outbox(path, SMALL)


def test_an_outbox_of_another_format_is_left_untouched(path, filled):
    path.write_bytes(filled)
    data = json.dumps({"format": 2}).encode()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE ledger SET data = ?, checksum = ?", [data, zlib.crc32(data)])
    before = path.read_bytes()
    with pytest.raises(AgentError, match="format 2"):
        Outbox(path, SMALL)
    assert path.read_bytes() == before
