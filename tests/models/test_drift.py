import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.readings import add_readings
from shamba_featurestore.scores import SCORES
from shamba_models.drift.stability import measure_drift
from shamba_models.tabular.simulation import simulate_loans
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import steady
from tests.support.models import simple_model


def moved(reference, current):
    return {s.column: s for s in measure_drift(reference, current) if s.status != "stable"}


def test_the_index_matches_its_formula():
    before = pd.DataFrame({"crop": ["maize"] * 8000 + ["kale"] * 2000})
    after = pd.DataFrame({"crop": ["maize"] * 6000 + ["kale"] * 4000})
    (shift,) = measure_drift(before, after)
    assert shift.psi == pytest.approx(-0.2 * np.log(0.6 / 0.8) + 0.2 * np.log(0.4 / 0.2), rel=1e-3)
    assert (shift.status, shift.summary) == ("watch", "kale: from 20% to 40%")


@pytest.mark.parametrize("rows", [60, 2000])
def test_a_later_sample_of_the_same_people_raises_no_alarm(rows):
    loans = simulate_loans(2 * rows).assign(id=range(2 * rows))
    assert moved(loans[:rows], loans[rows:]) == {}


def test_a_shift_a_new_answer_and_a_constant_that_moves_are_each_found():
    loans = simulate_loans(2000).assign(rate=0.3)
    later = loans[1000:].assign(farm_acres=loans.farm_acres * 1.6, rate=0.2)
    later.loc[later.index % 2 == 0, "crop"] = "avocado"
    assert set(moved(loans[:1000], later)) == {"farm_acres", "crop", "rate"}


@pytest.mark.parametrize(("before", "after"), [(0, 0.6), (0.6, 1), (0, 1), (1, 0)])
@pytest.mark.parametrize("column", ["farm_acres", "crop", "applied_on"])
def test_a_column_that_goes_missing_raises_an_alert(column, before, after):
    loans = simulate_loans(500)[[column, "age"]]
    tables = [
        loans.assign(**{column: loans[column].mask(loans.index % 10 < 10 * share)})
        for share in (before, after)
    ]
    (shift,) = moved(*tables).values()
    assert (shift.column, shift.status) == (column, "alert")
    assert shift.summary == f"missing: from {before:.0%} to {after:.0%}"


def test_a_column_that_is_gone_is_all_missing_and_unrelated_tables_are_refused():
    loans = simulate_loans(200)
    assert moved(loans, loans.drop(columns="crop"))["crop"].current[-1] == 1
    with pytest.raises(ShambaError, match="share no column"):
        measure_drift(loans, pd.DataFrame({"other": [1]}))


def test_a_homes_channel_going_from_none_to_most_to_all_missing(store, clock, shamba, tmp_path):
    random = np.random.default_rng(0)
    for week, lost in enumerate([0, 0, 6, 10]):
        start, parts = f"2026-04-{1 + 7 * week:02d}T00:00+03:00", []
        for device in range(10):
            flow, soil = (random.uniform(0, 20, 168).tolist() for _ in range(2))
            flow = [None] * 168 if device < lost else flow
            parts.append(
                steady(f"p-{device}", start, 168, 60, flow_lpm=flow, soil_moisture_pct=soil)
            )
        add_readings(store, pa.concat_tables(parts, promote_options="permissive"))
    DayKeeper(store).refresh()
    simple_model(store)

    def alerts(*options):
        shifts = shamba("drift", "--recent", 7, "--reference", 7, "--json", *options).json
        return {shift["column"]: shift["summary"] for shift in shifts if shift["status"] == "alert"}

    assert alerts("--until", "2026-04-15") == {}
    assert alerts("--until", "2026-04-22")["flow_lpm_mean"] == "missing: from 0% to 60%"
    gone = alerts("--report", tmp_path / "drift.html")
    assert gone["flow_lpm_mean"] == "missing: from 60% to 100%"
    assert "day score" in gone
    assert not any(column.startswith("soil_moisture") for column in gone)
    assert "Missing values by channel" in (tmp_path / "drift.html").read_text()
    checked = shamba("drift", "--recent", 7, "--check", check=False)
    assert checked.code == 1
    assert "Drift alert" in checked.err


def test_scores_are_compared_as_they_were_served(store, clock, shamba):
    def serve(level):
        rows = [
            {"customer": f"c-{n}", "probability": level + n / 1000, "model": "m"}
            for n in range(100)
        ]
        store.table(SCORES).append(pa.Table.from_pylist(rows, SCORES.schema))

    serve(0.05)
    clock.advance(days=20)
    add_readings(store, steady("p-1", "2026-06-01T00:00+03:00", 24 * 19, 60, flow_lpm=5.0))
    DayKeeper(store).refresh()
    serve(0.12)
    shifts = shamba("drift", "--json").json
    assert [shift["column"] for shift in shifts if shift["status"] == "alert"] == ["customer score"]
