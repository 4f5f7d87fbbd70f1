"""Figures, lists and exports."""

from decimal import Decimal

import pyarrow as pa
import pytest

from shamba_featurestore import imports
from tests.support.lender import DEVICES, FARMS, HOSTILE, LOANS
from tests.support.service import eventually


def test_figures_equal_a_plain_query_of_the_book(shared):
    query = """
        select {group} as "group", sum(outstanding)::varchar as outstanding,
            sum(arrears)::varchar as arrears, count(*) filter (state = 'open') as open_loans,
            coalesce(sum(outstanding) filter (days_past_due > 30), 0) / sum(outstanding) as par_30,
            coalesce(sum(outstanding) filter (days_past_due > 90), 0) / sum(outstanding) as par_90,
            sum(least(paid, due)) / sum(due) as collection_rate,
            0.6 * sum(outstanding * if(days_unpaid >= 90, 1, coalesce(probability, 0.05))) as loss
        from loan_standing join customers using (customer) join scores using (customer)
        group by 1 order by 1
    """
    found = shared.get("/portfolio")
    groups = {
        "null": [found["total"]],
        "region": found["regions"],
        "strftime(start, '%Y-%m')": found["cohorts"],
    }
    for group, figures in groups.items():
        expected = shared.store.arrow(query.format(group=group)).to_pylist()
        for ours, plain in zip(figures, expected, strict=True):
            assert float(ours.pop("expected_loss")) == pytest.approx(plain.pop("loss"), abs=0.1)
            assert ours == pytest.approx(plain)
    assert sum(map(Decimal, found["ageing"].values())) == Decimal(found["total"]["outstanding"])
    assert shared.get("/portfolio", region="Kisumu")["total"]["outstanding"] == "62000.00"
    assert shared.get("/portfolio", region="Nowhere")["total"]["open_loans"] == 0


def test_the_watch_list_is_ranked_by_money_at_risk_and_sees_trouble_before_arrears(shared):
    watched = shared.get("/watchlist")["items"]
    money = [Decimal(account["money_at_risk"]) for account in watched]

    assert money == sorted(money, reverse=True)
    assert (watched[0]["customer"], watched[0]["days_past_due"]) == ("fading", 0)
    segments = {
        "early": {"fading", "middling", *HOSTILE},
        "arrears": {"late", "locked"},
        "silent": {"silent"},
        "fault": {"broken"},
    }
    for segment, customers in (segments | {"default": {"defaulted"}}).items():
        assert set(shared.listed("/watchlist", segment=segment)) == customers
    assert {account["customer"] for account in watched} == set().union(*segments.values())
    assert shared.listed("/watchlist", region="Kisumu") == ["locked", "broken"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("wanjiku", ["steady"]),
        ("KAMAU  wanj", ["steady"]),
        ("0000 710 002", ["middling"]),
        (LOANS["late"], ["late"]),
        (DEVICES["broken"], ["broken"]),
        ("%", []),
        (".*", []),
    ],
)
def test_a_caller_is_found_by_what_they_can_say(shared, query, found):
    assert shared.listed("/customers", q=query) == found


def test_pages_give_every_customer_once(shared):
    seen, offset = [], 0
    while offset is not None:
        page = shared.get("/customers", limit=4, offset=offset)
        seen += [account["customer"] for account in page["items"]]
        offset = page["next_offset"]
    assert sorted(seen) == sorted(farm.customer for farm in FARMS)
    assert shared.get("/customers", offset=1000)["items"] == []


def test_a_profile_and_its_days_show_payments_lock_outs_and_pumping(shared):
    profile, days = shared.about("locked", "profile"), shared.about("locked", "activity")["days"]

    assert profile["lock_outs"] == [{"start": "2026-05-22", "end": "2026-06-02"}]
    assert sum(Decimal(p["amount"]) for p in profile["payments"]) == 14_000
    assert [day["condition"] for day in days[-11:]] == ["pumping"] + ["locked"] * 10
    assert days[0]["hours"] == [42 * (9 <= hour < 13) for hour in range(24)]
    assert shared.about("outage-1", "activity")["days"][-1]["hours"] == [None] * 24


def test_lists_follow_a_payment_and_a_change_of_name_unaided(api):
    payment = {"receipt": "r", "loan": LOANS["late"], "paid_at": api.clock.now, "amount": 4100}
    imports.import_payments(api.store, pa.Table.from_pylist([payment]))
    imports.import_customers(api.store, pa.table({"customer": ["late"], "name": ["D. Maina"]}))

    eventually(lambda: api.listed("/watchlist", segment="arrears") == ["locked"])
    eventually(lambda: api.listed("/customers", q="maina") == ["late"])
    assert api.about("late", "profile")["payments"][-1]["amount"] == "4100.00"
