import numpy as np
import pandas as pd
import pytest

from shamba_featurestore.errors import ShambaError
from shamba_models.buckets.grouping import find_buckets
from shamba_models.buckets.split_models import compare_split_models
from shamba_models.tabular.loan_table import LoanTable


@pytest.fixture(scope="module")
def farms():
    """Three kinds of farm. Rain is good for the first kind, and bad for the last."""
    random = np.random.default_rng(0)
    kind = np.arange(450) % 3
    frame = pd.DataFrame(
        {
            "acres": np.array([1, 1, 9])[kind] + random.normal(0, 0.4, 450),
            "amount": np.array([30_000, 90_000, 60_000])[kind] + random.normal(0, 3000, 450),
            "cows": np.array([8, 1, 1])[kind] + random.normal(0, 0.4, 450),
        }
    )
    return frame.assign(defaulted=random.random(450) < np.array([0.3, 0.05, 0.6])[kind])


def test_three_kinds_of_farm_are_found_described_and_ordered_by_risk(farms):
    found = find_buckets(LoanTable.of(farms))
    assert (found.choice.elbow, found.choice.silhouette, found.choice.gap) == (3, 3, 3)
    assert [bucket.customers for bucket in found.buckets] == [150] * 3
    traits = [bucket.description.split(" (")[0] for bucket in found.buckets]
    assert traits == ["high amount", "high cows", "high acres"]
    assert found.buckets[2].default_rate.value == farms.defaulted[2::3].mean()
    newcomer = pd.DataFrame({"acres": [8.5], "amount": [None], "cows": [1]})
    assert found.assign(newcomer).tolist() == [3]


def test_one_cloud_has_no_gap_and_needs_no_outcomes():
    cloud = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["acres", "cows"])
    found = find_buckets(LoanTable.of(cloud), k=2)
    assert found.choice.gap == 1
    assert found.buckets[0].default_rate is None


def test_a_model_for_each_bucket_wins_only_where_buckets_follow_different_rules(farms):
    random = np.random.default_rng(1)
    rain, luck = random.normal(size=450), random.logistic(size=450)
    frame = farms.assign(rain=rain)
    turned = np.where(farms.acres > 5, -1, 1)
    differing = compare_split_models(
        LoanTable.of(frame.assign(defaulted=2 * rain * turned > luck)), 3
    )
    alike = compare_split_models(LoanTable.of(frame.assign(defaulted=rain > luck)), 3)
    assert differing.gain.low > 0
    assert alike.gain.low < 0


def test_too_few_distinct_rows_are_refused():
    with pytest.raises(ShambaError, match="too few distinct rows"):
        find_buckets(LoanTable.of(pd.DataFrame({"acres": [1, 2] * 20})))
