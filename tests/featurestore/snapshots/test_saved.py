"""Snapshots on disk and on S3: loading, listing, verifying, rebuilding and comparing them."""

import io
import json
import shutil
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shamba_featurestore import ShambaError
from shamba_featurestore.imports import import_customers, import_labels
from shamba_featurestore.snapshots import compare, open_snapshot, pulls, take
from tests.featurestore.snapshots.farm import asks, assign, march, report
from tests.support.homes import make_store


def fill(store):
    people = {"customer": ["a", "b"], "name": ["Test Name One", "Test Name Two"]}
    people |= {"phone": ["+254000000001", "+254000000002"], "crop": ["kale", None]}
    import_customers(store, pa.table(people))
    for customer in "ab":
        assign(store, f"pump-{customer}", customer)
        report(store, f"pump-{customer}", [1, 2, 4], locked=0.0)
    report(store, "pump-b", [5], locked=1.0)
    import_labels(store, pa.table({"customer": ["a", "b"], "label": [0, 1]}))
    return store


@pytest.fixture
def farm(store):
    return fill(store)


def test_the_folder_has_the_days_of_the_view_and_no_names_or_phones(farm, shamba, tmp_path):
    out = tmp_path / "out"
    made = shamba("snapshot", "create", "first", "--out", out, "--json").json
    assert json.loads((out / "manifest.json").read_text())["hash"] == made["hash"]

    days, view = pd.read_parquet(out / "days.parquet"), farm.sql("from device_days order by all")
    assert list(days.columns) == [*view.columns, "customer"]
    assert days.flow_lpm_mean.tolist() == view.flow_lpm_mean.tolist()
    assert pd.read_parquet(out / "customers.parquet").crop.fillna("").tolist() == ["kale", ""]
    text = repr([pq.read_table(path).to_pylist() for path in out.glob("*.parquet")])
    text += (out / "manifest.json").read_text()
    assert "Test Name" not in text
    assert "254000" not in text
    assert shamba("snapshot", "verify", out, "--json").json["hash"] == made["hash"]


def test_the_hash_is_of_the_content_alone(farm, tmp_path, clock):
    first = farm.snapshots.create("one", march(10)).manifest.hash
    clock.advance(days=3)
    twin = fill(make_store(tmp_path / "twin", clock=clock))
    assert twin.snapshots.create("two", march(10, 5)).manifest.hash == first
    assert take(twin, march(10)).manifest.hash == first
    report(twin, "pump-a", [4], hours=[3], flow=4.5, arrived=march(9))
    assert take(twin, march(10)).manifest.hash != first


def test_it_loads_into_numpy_with_masks_whole_or_in_batches(farm, monkeypatch):
    monkeypatch.setattr(pulls, "DAYS_AT_ONCE", 5)
    snapshot = farm.snapshots.create("s")
    arrays = snapshot.to_numpy()
    assert arrays.tensor.shape == (7, 7, 96)
    assert arrays.mask[0, 0].tolist() == [True, False, False, False] * 24
    assert arrays.features[:, arrays.feature_names.index("flow_lpm_mean")].sum() == 19
    assert "locked_share" not in arrays.feature_names
    assert arrays.label.tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert arrays.usable.tolist() == [True] * 6 + [False]
    assert snapshot.to_arrow("tensors")["mask"][0].as_py() == arrays.mask[0].ravel().tolist()
    batches = [batch.tensor for batch in snapshot.stream_numpy()]
    assert len(batches) == 2
    np.testing.assert_array_equal(np.concatenate(batches), arrays.tensor)


def test_torch_gets_each_usable_day_once_and_nothing_that_restates_lock_out(farm, monkeypatch):
    data = pytest.importorskip("torch.utils.data")
    monkeypatch.setattr(pulls, "DAYS_AT_ONCE", 5)
    snapshot = farm.snapshots.create("s")
    [batch] = data.DataLoader(snapshot.to_torch(), batch_size=100)
    assert batch["tensor"].shape == batch["mask"].shape == (6, 5, 96)
    assert batch["tensor"].isfinite().all()
    assert batch["label"].tolist() == [0, 0, 0, 1, 1, 1]
    streamed = data.DataLoader(snapshot.stream_torch(), batch_size=None, num_workers=2)
    assert sorted(item["tensor"][0, 0].item() for item in streamed) == [1, 1, 2, 2, 4, 4]


def test_it_is_rebuilt_the_same_after_backdated_history_is_imported(farm, shamba, tmp_path):
    requests = tmp_path / "requests.csv"
    requests.write_text("customer,as_of\nb,15/03/2026 09:00\na,03/03/2026 09:00\n")
    out = tmp_path / "out"
    made = shamba("snapshot", "create", "s", "--requests", requests, "--out", out, "--json").json
    report(farm, "pump-b", [3])
    assign(farm, "pump-a", "c", start=2)
    import_customers(farm, pa.table({"customer": ["b"], "acres": [2]}))
    shutil.rmtree(out)
    requests.unlink()

    assert "is missing" in shamba("snapshot", "verify", "s", check=False).err
    assert shamba("snapshot", "rebuild", "s", "--json").json["hash"] == made["hash"]
    shamba("snapshot", "verify", "s")


def test_a_rebuild_under_other_settings_says_which(farm, clock):
    farm.snapshots.create("s")
    changed = make_store(farm.home, "slot_minutes = 60", clock)
    with pytest.raises(ShambaError, match="slot_minutes"):
        changed.snapshots.rebuild("s")
    assert len(changed.snapshots.list()) == 1
    changed.snapshots.open("s").verify()


def test_verify_finds_one_changed_value(farm, tmp_path):
    snapshot = farm.snapshots.create("s", out=tmp_path / "out")
    labels = snapshot.labels()
    flipped = labels.set_column(1, "label", pa.array([1, 1], pa.int8()))
    pq.write_table(flipped, tmp_path / "out/labels.parquet")
    with pytest.raises(ShambaError, match="labels.parquet changed"):
        snapshot.verify()


def test_diff_counts_what_late_data_changed(farm, shamba):
    old = farm.snapshots.create("s")
    report(farm, "pump-a", [3])
    report(farm, "pump-b", [1], hours=[3], flow=9, arrived=march(20))
    new = farm.snapshots.create("s")

    days = compare(old, new)["days"]
    assert (days.added, days.removed, days.changed) == (1, 0, 1)
    assert days.columns["flow_lpm_max"] == 1
    assert "flow_lpm_min" not in days.columns
    found = shamba("snapshot", "diff", "s", f"s@{old.manifest.hash[:8]}", "--json").json
    assert found["parts"].keys() == {"days", "tensors", "features"}
    assert found["parts"]["tensors"]["removed"] == found["parts"]["tensors"]["changed"] == 1
    assert shamba("snapshot", "diff", "s", "s").out == "They are the same.\n"
    assert shamba("snapshot", "list").out.count("\ns ") == 2
    shamba("snapshot", "delete", "s")
    assert farm.files.list("snapshots") == []


def test_a_folder_in_use_and_a_name_that_is_a_path_are_refused(farm, tmp_path):
    first = farm.snapshots.create("s", out=tmp_path / "out")
    with pytest.raises(ShambaError, match="exists already"):
        farm.snapshots.create("t", march(2), out=tmp_path / "out")
    first.verify()
    with pytest.raises(ShambaError, match="cannot name"):
        farm.snapshots.create("../x")
    with pytest.raises(ShambaError, match="no snapshot"):
        farm.snapshots.open("../tables")


class Pipe(io.RawIOBase):
    """Takes bytes and cannot seek, as a response cannot."""

    data = b""

    def write(self, data):
        self.data += bytes(data)
        return len(data)


def test_an_archive_unpacks_to_a_snapshot(farm, tmp_path):
    requests = asks(("a", march(10)))
    saved, on_demand = Pipe(), Pipe()
    made = farm.snapshots.create("s", requests=requests)
    farm.snapshots.write_archive("s", saved)
    farm.snapshots.export(on_demand, requests=requests)
    for number, pipe in enumerate([saved, on_demand]):
        ZipFile(io.BytesIO(pipe.data)).extractall(tmp_path / str(number))
        unpacked = open_snapshot(tmp_path / str(number))
        unpacked.verify()
        assert unpacked.manifest.hash == made.manifest.hash


def test_it_is_written_to_s3_and_read_from_there(farm, shamba, s3):
    url = f"s3://{s3.bucket()}/march"
    shamba(
        "snapshot", "create", "s", "--as-of", "2026-03-10", "--out", url, "--endpoint", s3.endpoint
    )
    assert not any(name.endswith(".parquet") for name in farm.files.list("snapshots"))
    shamba("snapshot", "verify", "s")
    assert open_snapshot(url, s3.endpoint).to_arrow() == take(farm, march(10)).to_arrow()
