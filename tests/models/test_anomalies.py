from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import window
from shamba_models.anomalies.autoencoder import splits
from shamba_models.anomalies.customers import unusual_customers
from shamba_models.anomalies.days import unusual_days
from shamba_models.anomalies.report import customers_report, days_report
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.roles import Roles
from tests.support.homes import steady


def test_only_good_customers_train_and_nobody_is_scored_by_a_model_that_saw_them():
    owners, normal = np.arange(200) // 4, np.arange(200) >= 40
    found = list(splits(owners, normal, seed=0))
    assert sorted(np.concatenate([split.held_out for split in found])) == list(range(200))
    for split in found:
        assert normal[split.train].all()
        assert normal[split.validation].all()
        parts = [set(owners[rows]) for rows in (split.train, split.validation, split.held_out)]
        assert len(set.union(*parts)) == sum(map(len, parts))


def test_the_german_applicant_who_wants_14555_for_six_months_stands_out(public_data):
    frame = pd.read_csv(public_data / "credit/german_readable.csv")
    table = LoanTable.of(frame, Roles(outcome="creditability"))
    ranked = unusual_customers(table)
    (row,) = frame.query("credit_amount == 14555").index
    assert ranked.index.get_loc(row) < 20
    assert "credit amount: 14,555 (usually " in ranked.stands_out[row]
    assert ranked.unusual[ranked.defaulted == 0].mean() == pytest.approx(0.05, abs=0.025)
    assert "never a verdict" in customers_report(table, ranked).html()


def test_pumping_at_night_is_unusual_but_a_gap_or_a_lock_out_is_not():
    random, hours = np.random.default_rng(0), np.arange(24)
    parts = []
    for device in range(12):
        for day in range(8):
            flow = random.uniform(10, 20) * ((hours > 8) & (hours < 16)) + random.random(24)
            locked = (device, day) == (5, 5)
            if (device, day) == (3, 2) or locked:
                flow[2] = 25
            values = [None if (device, day) == (4, 4) and h > 11 else f for h, f in enumerate(flow)]
            start = f"2026-03-0{day + 1}T00:00+03:00"
            parts.append(
                steady(f"p-{device}", start, 24, 60, flow_lpm=values, locked=float(locked))
            )
    readings = pa.concat_tables(parts)
    readings = readings.append_column("known_at", readings["t"])
    settings = Settings(channels={"flow_lpm": {}, "locked": {"kind": "state"}})

    found = unusual_days(window(readings, settings), settings)
    first, scores = found.ranked.iloc[0], found.ranked.set_index(["device", "day"]).score
    assert (first.device, first.day, first.unusual) == ("p-3", date(2026, 3, 3), True)
    assert first.stands_out.startswith("flow_lpm 25.0 at 02:00")
    assert scores["p-4", date(2026, 3, 1) + timedelta(4)] < first.score / 10
    assert ("p-5", date(2026, 3, 6)) not in scores
    assert "p-3, 2026-03-03" in days_report(found, simulated=False).html()


def test_too_few_good_customers_are_refused():
    with pytest.raises(ShambaError, match="too few to learn what is normal"):
        unusual_customers(LoanTable.of(pd.DataFrame({"acres": [1.5, 2, 4, 8]})))
