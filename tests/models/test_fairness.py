import numpy as np
import pandas as pd
import pytest

from shamba_models.fairness.audit import audit_fairness


def test_rates_by_group_match_a_count_by_hand():
    sex = ["F"] * 40 + ["M"] * 60 + [None] * 2
    risk = [0.1] * 10 + [0.4] * 30 + [0.1] * 45 + [0.4] * 15 + [0.4] * 2
    labels = [0] * 9 + [1] * 4 + [0] * 27 + [0] * 42 + [1] * 9 + [0] * 9 + [np.nan] * 2
    (audit,) = audit_fairness(pd.DataFrame({"sex": sex}), risk, labels, cut_off=0.2)
    women, men, unknown = audit.groups
    assert (women.approved.value, men.approved.value) == (10 / 40, 45 / 60)
    assert (women.good_payers_declined.value, women.defaulters_approved.value) == (27 / 36, 1 / 4)
    assert women.approved.low < 0.15 < 0.4 < women.approved.high
    assert (unknown.group, unknown.applicants, unknown.default_rate) == ("not given", 2, None)
    assert audit.approval_ratio == pytest.approx(1 / 3)
    assert audit.error_gap == pytest.approx(27 / 36 - 9 / 51)
    assert audit.findings == [
        'sex: the approval rate is 25% for "f" against 75% for "m", under four fifths.',
        'sex: the share of good payers declined is 75% for "f" against 18% for "m".',
        'sex: for "f" the model predicts 32.5% defaults, but 10.0% defaulted.',
    ]


def test_a_model_that_treats_all_ages_alike_is_seldom_accused():
    accused = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        risk, ages = random.beta(2, 8, 400), pd.DataFrame({"age": random.integers(18, 80, 400)})
        (audit,) = audit_fairness(ages, risk, random.random(400) < risk, cut_off=0.2)
        accused += bool(audit.findings)
    assert len(audit.groups) == 4
    assert audit.groups[0].group.startswith("18 to ")
    assert accused <= 3
