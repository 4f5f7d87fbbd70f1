"""Snapshots and point-in-time pulls over HTTP give what Python gives."""

import io
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from shamba_featurestore.snapshots import open_snapshot
from tests.support.lender import DEVICES

ASKED = "customer,as_of\nfading,2026-05-30\nnobody,2026-05-30\nfading,2026-05-01\n"


def unpacked(response, folder):
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(folder)
    snapshot = open_snapshot(folder)
    snapshot.verify()
    return snapshot


def test_a_saved_snapshot_downloads_whole_and_the_download_is_audited(shared, tmp_path):
    (listed,) = shared.get("/snapshots", "scientist")["items"]
    response = shared.send("GET", f"/snapshots/june@{listed['hash'][:6]}", "scientist")

    assert unpacked(response, tmp_path).manifest.hash == listed["hash"]
    entry = shared.get("/audit", "admin")["items"][0]
    assert (entry["actor"], entry["action"]) == ("scientist", "export")
    shared.send("GET", "/snapshots/june@x", "scientist", 404)


def test_a_new_snapshot_holds_nothing_from_after_its_moment(shared, tmp_path):
    query = {"as_of": "2026-05-10T12:00+03:00"}
    days = unpacked(
        shared.send("GET", "/snapshot", "scientist", params=query), tmp_path
    ).to_pandas()

    assert days["day"].max() == pd.Timestamp("2026-05-09")
    assert not {"name", "phone"} & set(days)


def test_a_pulled_snapshot_has_a_moment_for_each_row(shared, tmp_path):
    snapshot = unpacked(shared.send("POST", "/pulls/snapshot", "admin", content=ASKED), tmp_path)
    last_days = snapshot.to_pandas().groupby("request")["day"].max()

    assert len(snapshot.requests()) == 3
    assert last_days.dt.strftime("%m-%d").to_dict() == {0: "05-28", 2: "04-29"}


@pytest.mark.parametrize("as_parquet", [False, True])
def test_pulled_features_equal_those_in_python_row_for_row(shared, as_parquet):
    requests = pd.read_csv(io.StringIO(ASKED))
    body = requests.to_parquet() if as_parquet else ASKED
    pulled = shared.send("POST", "/pulls/features", "scientist", content=body).content

    expected = shared.store.features_at(requests)
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(pulled)), expected)
    one = shared.about("fading", "features", as_of="2026-05-30T00:00+03:00")["features"]
    assert one == pa.Table.from_pandas(expected.iloc[:1, 2:]).to_pylist()[0]
    assert any(one.values())


def test_pulled_days_are_the_last_that_had_closed(shared):
    body = f"device;as_of\n{DEVICES['silent']};2026-05-30\n{DEVICES['steady']};2026-05-30 12:00\n"
    query = {"feature": "flow_lpm_mean"}
    pulled = shared.send("POST", "/pulls/days", "scientist", content=body, params=query).content

    days = pd.read_parquet(io.BytesIO(pulled))
    assert [f"{day:%m-%d}" for day in days["day"]] == ["05-02", "05-29"]
    assert list(days["flow_lpm_mean"]) == [7, 7]


@pytest.mark.parametrize(
    ("body", "cause"),
    [("", "requests"), ("customer\nsteady\n", "as_of"), ("customer,as_of\nsteady,soon\n", "row 2")],
)
def test_a_bad_table_of_requests_is_refused_with_its_cause(shared, body, cause):
    refused = shared.send("POST", "/pulls/features", "scientist", 422, content=body).text
    assert cause in refused
    assert "shamba-upload" not in refused
