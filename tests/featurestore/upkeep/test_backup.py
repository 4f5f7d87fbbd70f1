"""A backup, taken at any time, gives back a home that works."""

import stat
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from zipfile import ZipFile

import pytest

from shamba_featurestore import ShambaError, Store
from shamba_featurestore.backup import back_up, restore
from shamba_featurestore.storage import Storage
from shamba_featurestore.views import VIEWS
from shamba_models.registry import Registry
from shamba_scoring import audit
from shamba_scoring.decisions import desk
from shamba_scoring.decisions.records import read_decision
from shamba_scoring.decisions.requests import DecisionRequest
from shamba_scoring.keys import digest_of, read_credentials
from shamba_scoring.live.view import Live
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from shamba_stream.enrolment import enrol
from tests.featurestore.snapshots.farm import march, report
from tests.featurestore.upkeep.home import (
    FEATURE,
    FLOW,
    GONE,
    OFFICER,
    SETTINGS,
    STAYS,
    batch,
    traces,
)
from tests.support.homes import make_store
from tests.support.service import Publisher, Service, eventually


def everything(store):
    views = {name: store.arrow(f"from {name} order by all").to_pylist() for name in VIEWS}
    return views | {
        "audit": audit.read_log(store),
        "decision": read_decision(store, 2),
        "keys": read_credentials(store),
        "model": Registry(store).live("day"),
        "snapshots": store.snapshots.list(),
    }


def check_it_carries_on(store):
    assert (DayKeeper(store).refresh(), Scorer(store).refresh()) == (0, 0)
    report(store, "pump-stays", [9])
    assert Scorer(store).refresh() == 1
    request = DecisionRequest(customer=STAYS, outcome="decline", reason="still too soon")
    assert desk.decide(Live(store), OFFICER, request).id == 3
    enrol(store, "gw-2", ["pump-*"])


def test_a_restored_home_is_the_same_and_carries_on(full, filled_once, shamba, tmp_path, clock):
    before = everything(full)
    file = shamba("backup", tmp_path, "--json").json["file"]
    assert "is whole" in shamba("restore", file, "--check").out
    shamba("restore", file, "--home", tmp_path / "new")

    restored = Store(tmp_path / "new", clock=clock)
    assert everything(restored) == before
    assert digest_of(filled_once[1]) in before["keys"]
    assert stat.S_IMODE((tmp_path / file).stat().st_mode) == 0o600
    check_it_carries_on(restored)
    restored.snapshots.rebuild("asked")


@pytest.mark.scaleout
def test_a_home_moves_to_s3_and_postgresql_and_back(full, tmp_path, remote_storage, clock):
    enrol(full, "gw-1", ["pump-*"])
    back_up(full, tmp_path / "embedded.zip")
    remote = make_store(tmp_path / "remote", SETTINGS + remote_storage(), clock)
    restore(tmp_path / "embedded.zip", remote.home)
    assert sorted(path.name for path in remote.home.iterdir()) == ["mine.py", "shamba.toml"]

    assert everything(remote) == everything(full)
    check_it_carries_on(remote)

    back_up(remote, tmp_path / "remote.zip")
    with pytest.raises(ShambaError, match="holds data already"):
        restore(tmp_path / "remote.zip", tmp_path / "same-bucket")
    local = make_store(tmp_path / "local", SETTINGS, clock)
    restore(tmp_path / "remote.zip", local.home)
    assert (local.home / "mine.py").read_text() == FEATURE
    assert everything(local) == everything(remote)


def test_backup_and_erasure_work_beside_a_running_service(full, shamba, tmp_path):
    with Service(full.home) as service, ThreadPoolExecutor() as pool:
        password, receipts, finished = service.enrol(), [], []

        def publish():
            with Publisher(service.mqtt_port, "gw-1", password) as gateway:
                for minute in count():
                    t = march(20, minute / 60)
                    gateway.send(batch("pump-gone", t, flow_lpm=FLOW))
                    receipts.append(gateway.send(batch("pump-stays", t, flow_lpm=0.5)))
                    if finished:
                        return

        publishing = pool.submit(publish)
        try:
            eventually(lambda: len(receipts) > 2)
            acknowledged = len(receipts)
            shamba("backup", tmp_path / "live.zip")
            shamba("erase", GONE, "--yes")
            so_far = len(receipts)
            eventually(lambda: len(receipts) > so_far + 1)
        finally:
            finished.append(True)
        publishing.result()
        eventually(service.is_ready)
        assert service.stop() == 0

    assert traces(full) == {}
    assert len(full.sql("from readings where flow_lpm = 0.5")) == len(receipts)
    restore(tmp_path / "live.zip", tmp_path / "new")
    restored = Store(tmp_path / "new")
    saved = len(restored.sql("from readings where flow_lpm = 0.5"))
    assert acknowledged <= saved < len(receipts)
    DayKeeper(restored).refresh()
    day = restored.sql("from device_days where device = 'pump-stays' and day = '2026-03-20'")
    assert day.n_readings.tolist() == [saved]


def test_a_damaged_backup_is_refused_before_anything_is_written(full, tmp_path):
    file = tmp_path / "backup.zip"
    back_up(full, file)
    whole = file.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(b"PAR1") + 20] ^= 1
    for content, cause in ((flipped, "is damaged at"), (whole[:-100], "not a whole backup")):
        file.write_bytes(content)
        with pytest.raises(ShambaError, match=cause):
            restore(file, tmp_path / "new")
    file.write_bytes(whole)
    with ZipFile(file, "a") as archive:
        archive.writestr("files/../outside", "x")
    with pytest.raises(ShambaError, match="is damaged at"):
        restore(file, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_nothing_is_overwritten(full, shamba, tmp_path):
    shamba("backup", tmp_path / "backup.zip")
    for arguments, cause in (
        (["backup", tmp_path / "backup.zip"], "exists already"),
        (["backup", full.home / "backup.zip"], "inside the home"),
        (["restore", tmp_path / "backup.zip"], "holds data already"),
    ):
        assert cause in shamba(*arguments, check=False).err


def test_an_interrupted_restore_can_be_run_again(full, tmp_path, monkeypatch, clock):
    back_up(full, tmp_path / "backup.zip")
    write = Storage.write

    def fill_the_disk(self, name, data):
        if "readings/_delta_log" in name:
            raise OSError("No space left on device")
        write(self, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(Storage, "write", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            restore(tmp_path / "backup.zip", tmp_path / "new")
    restore(tmp_path / "backup.zip", tmp_path / "new")
    assert everything(Store(tmp_path / "new", clock=clock)) == everything(full)
