"""Rolling features, sequences, the catalogue, and features that a user writes."""

import numpy as np
import pandas as pd
import pytest

from shamba_featurestore import ShambaError
from shamba_featurestore.features.backfill import backfill
from shamba_featurestore.features.sequences import sequences
from shamba_featurestore.scores import SCORES
from shamba_featurestore.snapshots import take
from shamba_scoring.scorer import Scorer
from tests.featurestore.snapshots.farm import asks, assign, march, report
from tests.support.homes import make_store
from tests.support.models import simple_model

HEAD = "import numpy as np\nfrom shamba_featurestore.features import day_feature\n"
DAWN = '''
@day_feature(unit="L/min")
def dawn_flow(days):
    """Mean flow from 05:00 to 08:00."""
    return np.nanmean(days.channel("flow_lpm", hours=(5, 8)), axis=1)
'''


def with_code(store, code):
    (store.home / "mine.py").write_text(HEAD + code)
    return make_store(store.home, '[features]\nfiles = ["mine.py"]', store.now)


def test_rolling_features_equal_pandas_over_the_usable_days(store):
    random = np.random.default_rng(0)
    assign(store, "one", "c")
    assign(store, "two", "c", start=30)
    kinds = random.choice(["whole", "locked", "thin", "silent"], 110, p=[0.7, 0.1, 0.1, 0.1])
    days = {kind: (np.flatnonzero(kinds == kind) - 29).tolist() for kind in set(kinds)}
    report(store, "one", days["whole"][::2], flow=3, locked=0.0)
    report(store, "one", days["whole"][1::2], flow=8, power_w=50.0)
    report(store, "one", days["locked"], flow=500, locked=1.0)
    report(store, "one", days["thin"], flow=900, hours=range(5))
    report(store, "two", range(20, 60))
    moments = [march(int(day), 12) for day in random.integers(-25, 92, 12)]

    found = store.features_at(asks(*(("c", moment) for moment in moments)))

    usable = store.sql(
        "from device_days where flow_lpm_mean < 500 and (device = 'one' or day >= '2026-03-30')"
    )
    for row, moment in zip(found.itertuples(), moments, strict=True):
        age = (pd.Timestamp(moment.date()) - usable.day).dt.days
        for window in (7, 30, 90):
            inside = usable[age.between(1, window)]
            assert getattr(row, f"days_{window}d") == len(inside)
            for name in ("flow_lpm_mean", "power_w_max"):
                expected = pytest.approx(inside[name].mean(), nan_ok=True)
                assert getattr(row, f"{name}_{window}d") == expected


def test_a_sequence_has_gaps_for_missing_days_and_stops_at_a_change_of_owner(store):
    assign(store, "p", "first", start=1)
    assign(store, "p", "second", start=5)
    report(store, "p", [1, 2, 4, 5, 6])

    series = sequences(take(store).days(), span_days=3)

    assert series.shape == (5, len(store.settings.channels), 3 * 96)
    at_midnight = np.nan_to_num(series[:, 0, ::96]).tolist()
    assert at_midnight == [[0, 0, 1], [0, 1, 2], [2, 0, 4], [0, 0, 5], [0, 5, 6]]


def test_a_users_feature_is_backfilled_and_leaves_the_live_scores_alone(store, shamba, clock):
    assign(store, "p", "c")
    report(store, "p", range(1, 9))
    simple_model(store)
    Scorer(store).refresh()
    versions = store.cut_off()
    store = with_code(store, DAWN)

    assert shamba("features", "backfill", "--json").json == {"dawn_flow": 8}
    assert Scorer(store).refresh() == 0
    assert versions.items() <= store.cut_off().items()
    assert SCORES.name in versions

    report(store, "p", [2], hours=[5, 6, 7], flow=20, arrived=march(20))
    assert backfill(store) == {"dawn_flow": 1}
    stored = store.sql("from user_features order by day").dawn_flow
    assert stored.tolist() == [1, 20, 3, 4, 5, 6, 7, 8]
    assert take(store).to_pandas().dawn_flow.tolist() == stored.tolist()
    assert take(store, march(4, 12)).to_pandas().dawn_flow.tolist() == [1, 2, 3]
    assert store.features_at(asks(("c", march(4, 12)))).dawn_flow_7d.tolist() == [2]
    pulled = store.days_at(asks(("p", march(3, 12)), key="device"), ["dawn_flow"])
    assert pulled.dawn_flow.tolist() == [2]

    store = with_code(store, DAWN.replace("axis=1)", "axis=1) * 2"))
    assert store.sql("from user_features").dawn_flow.isna().all()
    assert backfill(store)["dawn_flow"] >= 8
    assert store.sql("from user_features order by day").dawn_flow.tolist() == (2 * stored).tolist()


def test_the_catalogue_has_every_column_with_a_meaning(store, shamba):
    assign(store, "p", "c")
    report(store, "p", [1])
    snapshot = take(with_code(store, DAWN))

    listed = {row["name"]: row for row in shamba("features", "list", "--json").json}

    columns = {*snapshot.to_arrow().column_names, *snapshot.features().column_names}
    assert columns - listed.keys() == {"device", "day", "customer", "known_at", "first_known_at"}
    assert listed.keys() <= columns
    assert all(row["meaning"] for row in listed.values())
    mine = listed["dawn_flow"]
    assert (mine["unit"], mine["meaning"]) == ("L/min", "Mean flow from 05:00 to 08:00")


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("f", "days['flow_lpm_mean'] / days['flow_lpm_mean'].sum()", "among other days"),
        ("f", "days.channel('flow_lpm')", "one number a day"),
        ("f", "days.channel('flow')", "line 5: KeyError.*no channel flow"),
        ("f", "(", "SyntaxError"),
        ("coverage", "days['coverage']", "is taken"),
    ],
)
def test_a_faulty_feature_is_refused_with_its_cause(store, name, body, cause):
    report(store, "p", [1, 2, 3])
    store = with_code(store, f"@day_feature()\ndef {name}(days):\n    return {body}\n")
    with pytest.raises(ShambaError, match=cause):
        backfill(store)
