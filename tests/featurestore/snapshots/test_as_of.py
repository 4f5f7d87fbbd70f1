"""A snapshot shows what was known at its moment, and nothing later."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from shamba_featurestore import ShambaError
from shamba_featurestore.days import read_days
from shamba_featurestore.imports import (
    import_customers,
    import_labels,
    import_loans,
    import_payments,
)
from shamba_featurestore.snapshots import days_at, features_at, pulls, take
from shamba_featurestore.upkeep import compact
from tests.featurestore.snapshots.farm import asks, assign, day_numbers, march, on, report


def test_a_day_that_arrived_later_is_left_out_and_the_rest_is_what_was_served(store, clock):
    clock.now = march(15, 9)
    report(store, "p", [8, 9, 11, 12, 13, 14])
    report(store, "p", [15], hours=range(9))
    served = read_days(store)

    clock.now = march(20, 9)
    report(store, "p", [10], arrived=clock.now)
    report(store, "p", [12], arrived=clock.now, flow=99)
    report(store, "p", [15], arrived=clock.now, hours=range(9, 24))

    then = take(store, march(15, 9)).days()
    assert day_numbers(then.table) == [8, 9, 11, 12, 13, 14]
    assert then.table.drop_columns("customer") == served.table
    np.testing.assert_array_equal(then.tensor, served.tensor)
    assert take(store).to_pandas().flow_lpm_mean.tolist() == [8, 9, 10, 11, 99, 13, 14, 15]


def test_a_day_that_had_half_arrived_is_that_half(store):
    report(store, "p", [10], hours=range(6), flow=1)
    report(store, "p", [10], hours=range(6, 24), flow=5, arrived=march(20))
    half = take(store, "2026-03-15").to_pandas().iloc[0]
    assert (half.n_readings, half.coverage, half.flow_lpm_max) == (6, 0.25, 1)


def test_a_day_is_there_once_its_device_or_the_clock_has_closed_it(store):
    report(store, "steady", [1, 2])
    report(store, "silent", [1])

    def devices_at(moment):
        return take(store, moment).to_pandas().device.tolist()

    assert devices_at(date(2026, 3, 2)) == []
    assert devices_at("2026-03-02T00:01") == ["steady"]
    assert devices_at("2026-03-02T02:00") == ["silent", "steady"]


def test_late_data_and_compaction_leave_the_hash_of_a_moment_alone(store, clock):
    assign(store, "p", "c")
    report(store, "p", [1, 2, 4])
    before = take(store, march(10)).manifest.hash
    clock.advance(days=1)
    report(store, "p", [3], arrived=clock.now)
    report(store, "p", [1], arrived=clock.now)
    report(store, "p", [2], arrived=clock.now, flow=50)
    assert compact(store) > 0
    assert take(store, march(10)).manifest.hash == before
    assert take(store).manifest.hash != before


def test_rows_out_equal_rows_in(store):
    assign(store, "p", "c")
    report(store, "p", range(1, 11))
    moments = [march(9, 12), march(4, 12), march(9, 12), march(9, 12), march(-30)]

    by_device = days_at(store, asks(*zip("pppxp", moments, strict=True), key="device"))
    assert by_device["device"].to_pylist() == list("pppxp")
    assert by_device["flow_lpm_mean"].to_pylist() == [8, 3, 8, None, None]

    requests = asks(*zip("cccxc", moments, strict=True))
    features = features_at(store, requests)
    assert features["as_of"].to_pylist() == moments
    assert features["flow_lpm_mean_7d"].to_pylist() == [5, 2, 5, None, None]
    assert features["days_30d"].to_pylist() == [8, 3, 8, 0, 0]

    snapshot = take(store, requests=requests)
    assert snapshot.features().select(features.column_names) == features
    assert snapshot.to_pandas().request.value_counts().to_dict() == {0: 8, 1: 3, 2: 8}


def test_a_home_without_days_gives_empty_parts_and_keeps_the_rows(store):
    assert len(take(store).to_numpy().tensor) == 0
    assert len(take(store, at_labels=True).days()) == 0
    assert store.days_at(asks(("p", march(1)), key="device")).day.isna().all()
    assert store.features_at(asks(("c", march(1)))).days_7d.tolist() == [0]


def test_each_day_goes_to_whoever_had_the_device_then(store):
    assign(store, "resold", "first", start=1)
    assign(store, "resold", "second", start=6)
    assign(store, "extra", "second", start=7)
    report(store, "resold", [1, 2, 6, 7])
    report(store, "extra", [6, 7])
    report(store, "resold", [3], arrived=march(20))

    days = take(store).to_pandas().fillna({"customer": "nobody"})
    assert days.groupby("customer").flow_lpm_mean.agg(list).to_dict() == {
        "first": [1, 2, 3],
        "second": [7, 6, 7],
        "nobody": [6],
    }
    rows = asks(("first", march(10)), ("first", march(21)), ("second", march(21)))
    assert features_at(store, rows)["days_30d"].to_pylist() == [2, 3, 3]


def test_a_sale_that_was_recorded_late_is_unknown_until_then(store):
    assign(store, "p", "first", start=1)
    assign(store, "p", "second", start=4, known_at=march(20))
    report(store, "p", range(1, 7))
    rows = asks(*((who, march(day)) for day in (10, 21) for who in ("first", "second")))
    assert features_at(store, rows)["days_30d"].to_pylist() == [6, 0, 3, 3]
    assert set(take(store, march(10)).to_pandas().customer) == {"first"}


def test_survey_answers_and_payments_are_those_known_at_each_row(store):
    answers = {"customer": ["c", "c"], "acres": [1, 4], "known_at": [march(1), march(15)]}
    import_customers(store, pa.table(answers))
    loan = {"loan": "l", "customer": "c", "kind": "paygo", "start": on(1), "financed": 36000}
    import_loans(store, pa.Table.from_pylist([loan | {"instalment": 100}]))
    payment = {"receipt": "r", "loan": "l", "paid_at": march(1, 8), "amount": 3000}
    import_payments(store, pa.Table.from_pylist([payment | {"known_at": march(15)}]))

    snapshot = take(store, requests=asks(("c", march(20)), ("c", march(11))))
    assert snapshot.customers()["acres"].to_pylist() == [4, 1]
    assert snapshot.features()["days_unpaid"].to_pylist() == [0, 10]


@pytest.fixture
def labelled(store):
    for customer in "abc":
        assign(store, f"pump-{customer}", customer)
        report(store, f"pump-{customer}", [1, 2, 5, 6, 9])
    report(store, "pump-a", [3], arrived=march(30))
    labels = {"customer": ["a", "a", "c"], "label": [0, 1, 0], "as_of": [on(5), on(8), None]}
    import_labels(store, pa.table(labels | {"horizon_days": [30, 30, 30]}))
    return store


def test_a_label_is_unknown_until_its_horizon_ends_and_covers_the_days_before_it(labelled):
    assert len(take(labelled, march(20)).labels()) == 0
    days = take(labelled).to_pandas("tensors").fillna({"label": -1})
    assert days.groupby("customer").label.agg(list).to_dict() == {
        "a": [0, 0, 0, 1, 1, -1],
        "b": [-1] * 5,
        "c": [0] * 5,
    }
    rows = asks(("a", march(8, 10)), ("a", march(9)), ("c", march(2)))
    assert take(labelled, requests=rows).requests()["label"].to_pylist() == [1, None, 0]


def test_each_label_sees_the_days_known_on_its_date(labelled):
    def seen(**options):
        snapshot = take(labelled, at_labels=True, **options)
        assert snapshot.requests()["customer"].to_pylist() == list("aacb")
        return snapshot.to_pandas().groupby("request").flow_lpm_mean.agg(list).tolist()

    assert seen() == [[1, 2], [1, 2, 5, 6], [1, 2, 5, 6, 9], [1, 2, 5, 6, 9]]
    assert seen(hindsight=True)[:2] == [[1, 2, 3], [1, 2, 3, 5, 6]]
    assert seen(history_days=3) == [[2], [5, 6]]


@pytest.mark.parametrize("at_labels", [False, True])
def test_the_size_of_the_batches_changes_nothing(labelled, monkeypatch, at_labels):
    whole = take(labelled, at_labels=at_labels)
    monkeypatch.setattr(pulls, "DAYS_AT_ONCE", 4)
    pieces = take(labelled, at_labels=at_labels)
    assert len(list(pieces.batches())) > len(list(whole.batches()))
    assert pieces.manifest.digests == whole.manifest.digests


def test_a_bad_request_is_named(store, tmp_path):
    path = tmp_path / "requests.csv"
    path.write_text("Customer;As of\nc;2026-03-01\nd;soon\n")
    with pytest.raises(ShambaError, match="row 3"):
        take(store, requests=path)
    with pytest.raises(ShambaError, match="is not a time"):
        take(store, "03/04/2026")
    with pytest.raises(ShambaError, match="no day feature"):
        days_at(store, asks(("p", march(1)), key="device"), ["flow"])
