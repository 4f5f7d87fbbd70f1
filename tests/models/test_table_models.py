"""One suite that every table model passes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from shamba_models import create
from shamba_models.bundle import Reference, check_parity
from shamba_models.tabular import linear
from shamba_models.tabular.fields import TableError, code, learn_fields
from shamba_models.tabular.simulation import simulate_loans
from shamba_models.tabular.validation import TABLE_MODELS

LEARNERS = [name for name in TABLE_MODELS if name != "always-repays"]


def applications(rows, seed):
    table = simulate_loans(rows, default_rate=0.3, seed=seed)
    return table.drop(columns="defaulted"), table.defaulted.to_numpy()


def assert_exports_faithfully(model, x):
    reference = Reference(
        {"fields": model.code(x)}, lambda rows: model.predict_coded(rows["fields"])
    )
    check_parity(model.to_onnx().SerializeToString(), reference)


@pytest.fixture(scope="module", params=TABLE_MODELS)
def fitted(request):
    return request.param, create(request.param).fit(*applications(700, seed=0))


def test_it_ranks_new_applicants_and_gets_the_default_rate_right(fitted):
    name, model = fitted
    x, y = applications(2000, seed=1)
    probabilities = model.predict_proba(x)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert probabilities[:, 1].mean() == pytest.approx(y.mean(), abs=0.04)
    auc = roc_auc_score(y, probabilities[:, 1])
    # The simulator's own probabilities reach 0.75 here.
    assert (auc == 0.5) if name == "always-repays" else (auc - 0.5 > 0.25 * 2 / 3)


def test_its_graph_gives_the_same_answers(fitted):
    assert_exports_faithfully(fitted[1], applications(200, seed=1)[0])


def test_a_score_does_not_depend_on_other_rows_or_on_how_the_table_is_written(fitted):
    model, (x, _) = fitted[1], applications(50, seed=1)
    retyped = x.astype("string").astype(object).iloc[:, ::-1]
    retyped = retyped.assign(crop=" " + retyped.crop.str.upper(), notes="anything")
    assert model.predict_proba(retyped) == pytest.approx(model.predict_proba(x))
    assert model.predict_proba(x.iloc[[7]]) == pytest.approx(model.predict_proba(x)[[7]])


def test_unseen_and_extreme_answers_still_get_a_probability(fitted):
    x = applications(20, seed=1)[0].assign(crop="quinoa", age=None, amount_kes=1e300, county=np.nan)
    probabilities = fitted[1].predict_proba(x)
    assert ((probabilities > 0) & (probabilities < 1)).all()


@pytest.mark.parametrize("name", LEARNERS)
def test_gaps_are_signals_weights_count_and_seeds_repeat(name):
    unanswered = np.arange(240) % 2 == 0
    x = pd.DataFrame({"income": np.where(unanswered, np.nan, np.arange(240) % 7)})
    # Half the unanswered default, and they weigh nine times as much as the half who repay.
    y = np.where(np.arange(240) % 4 == 0, "bad", "good")
    weights = np.where(y == "bad", 9, 1)
    model = create(name, seed=3).fit(x, y, sample_weight=weights)
    bad = model.predict_proba(x)[:, list(model.classes_).index("bad")]
    assert bad[unanswered].mean() == pytest.approx(0.9, abs=0.07)
    assert bad[~unanswered].mean() < 0.15
    assert (clone(model).fit(x, y, weights).predict_proba(x) == model.predict_proba(x)).all()
    assert_exports_faithfully(model, x)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    "x",
    [
        pd.DataFrame({"crop": ["maize", "kale"] * 6}),
        pd.DataFrame({"constant": [1] * 12, "empty": [None] * 12}),
        np.arange(24.0).reshape(12, 2),
    ],
    ids=["text alone", "nothing to learn", "array"],
)
def test_tiny_and_odd_tables_with_one_default_can_be_fitted(name, x):
    model = create(name).fit(x, [1] + [0] * 11)
    assert model.predict(x).shape == (12,)
    assert_exports_faithfully(model, x)


def test_more_than_two_classes_and_scikit_learns_own_tools_work():
    x = pd.DataFrame({"acres": np.arange(90) % 3 + np.linspace(0, 0.1, 90), "crop": "maize"})
    y = np.array(["small", "middle", "large"])[np.arange(90) % 3]
    assert cross_val_score(create("random-forest", trees=30), x, y, cv=2).min() == 1
    assert_exports_faithfully(create("logistic").fit(x, y), x)


def test_table_best_finds_a_ratio_and_an_interaction_that_logistic_regression_misses():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.lognormal(size=(1200, 2)), columns=["debt", "income"])
    x["river"] = random.choice(["yes", "no"], 1200)
    y = (x.debt > x.income) ^ (x.river == "yes")
    aucs = {
        name: roc_auc_score(
            y[500:], create(name).fit(x[:500], y[:500]).predict_proba(x[500:])[:, 1]
        )
        for name in ("logistic", "table-best")
    }
    assert aucs["logistic"] < 0.6 < 0.99 < aucs["table-best"]


def test_the_scorecard_adds_up_on_paper_to_the_models_probability():
    x, y = applications(500, seed=0)
    x = x[["water_source", "savings_group"]]
    model = create("scorecard").fit(x, y)
    card = model.card_.assign(answer=model.card_.answer.str.split("; ")).explode("answer")
    points = card.set_index(["field", "answer"]).points
    total = points["everyone", "starts with"] + sum(
        x[field].fillna("not given").map(points[field]) for field in x
    )
    odds_of_repaying = 50 * 2 ** ((total.to_numpy() - 600) / 20)
    assert model.predict_proba(x)[:, 1] == pytest.approx(1 / (1 + odds_of_repaying))


def test_the_quick_leave_one_out_matches_refitting(monkeypatch):
    monkeypatch.setattr(linear, "_PENALTIES", [2.0])
    random = np.random.default_rng(0)
    x = random.normal(size=(150, 5))
    y = (x[:, 0] + random.logistic(size=150) > 0) * 1.0
    left_out = linear.fit_ridge(x, y, np.ones(150)).left_out
    for row in range(10):
        others = np.arange(150) != row
        refitted = LogisticRegression(alpha=2).fit(x[others], y[others])
        assert left_out[row] == pytest.approx(refitted.decision_function(x[[row]])[0], abs=0.03)


def test_columns_are_read_as_what_they_hold():
    frame = pd.DataFrame(
        {
            "amount": [f"{1000 + n:,}.50" if n % 2 else "?" for n in range(40)],
            "joined": [f"2025-01-{1 + n % 28:02d}" for n in range(40)],
            "grade": pd.Categorical([1, 2] * 20),
            "name": [f"farmer {n}" for n in range(40)],
        }
    )
    fields = learn_fields(frame)
    assert [(f.name, f.kind) for f in fields] == [
        ("amount", "number"),
        ("joined", "date"),
        ("grade", "category"),
    ]
    np.testing.assert_array_equal(code(frame, fields)[:2], [[np.nan, 20089, 0], [1001.5, 20090, 1]])


cells = st.none() | st.floats() | st.integers() | st.text(max_size=4) | st.booleans() | st.dates()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(cells, min_size=4, max_size=12))
def test_any_column_of_cells_can_be_learnt_from(column):
    x = pd.DataFrame({"anything": pd.Series(column * 2, dtype=object)})
    model = create("logistic").fit(x, np.arange(len(x)) % 2)
    assert np.isfinite(model.predict_proba(x)).all()


def test_bad_input_is_named():
    x, y = applications(60, seed=0)
    with pytest.raises(TableError, match="1 distinct values"):
        create("logistic").fit(x, y * 0)
    with pytest.raises(TableError, match="labels are empty at row 3"):
        create("logistic").fit(x, np.where(np.arange(60) == 2, np.nan, y))
    with pytest.raises(TableError, match="59 weights for 60 rows"):
        create("logistic").fit(x, y, np.ones(59))
    model = create("logistic").fit(x, y)
    with pytest.raises(TableError, match="no column crop"):
        model.predict_proba(x.drop(columns="crop"))
    with pytest.warns(UserWarning, match='amount_kes: "lots" is not a number'):
        model.predict_proba(x.assign(amount_kes="lots"))
