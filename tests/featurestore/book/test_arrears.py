"""Arrears, locks and features, against loans worked by hand and a loop over days."""

import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest

from shamba_featurestore.book.features import PAYMENT_FEATURES, payment_features
from shamba_featurestore.book.labelling import make_labels
from shamba_featurestore.book.labels import read_labels
from shamba_featurestore.book.locks import lock_periods, locked_on
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.book.standing import loan_standing
from shamba_featurestore.imports import import_loans, import_payments

NAIROBI = ZoneInfo("Africa/Nairobi")
DAY = timedelta(days=1)
HAND_LOAN = "loan,customer,kind,start,instalment,instalments\nL1,amina,paygo,2026-01-01,100,360"
HAND_PAYMENTS = "receipt,loan,paid_at,amount\nA,L1,2026-01-01 10:00,3000\nB,L1,2026-02-10,1500"


def day(number):
    return date(2026, 1, 1) + (number - 1) * DAY


def standing(book, as_of, **options):
    (row,) = loan_standing(book.store, as_of, **options).to_pylist()
    return row


def test_the_loan_that_was_checked_by_hand(book):
    book.add("loans", HAND_LOAN)
    book.add("payments", HAND_PAYMENTS)

    loan = standing(book, day(91))

    assert loan["paid_against_plan"] == 0.5
    assert loan["paid_against_financed"] == 0.125
    assert (loan["days_unpaid"], loan["days_past_due"], loan["locked_days"]) == (35, 44, 45)
    assert (loan["arrears"], loan["outstanding"]) == (Decimal(4500), Decimal(31500))
    periods = lock_periods(book.store, as_of=day(91))
    assert [(p["start"], p["end"]) for p in periods.to_pylist()] == [
        (day(31), day(41)),
        (day(56), day(91)),
    ]
    days = pa.array([day(30), day(31), day(40), day(41), day(35)])
    customers = pa.array(["amina"] * 4 + ["someone else"])
    assert locked_on(periods, customers, days).tolist() == [False, True, True, False, False]


def test_monthly_instalments_fall_due_at_the_end_of_short_months(book):
    book.add(
        "loans",
        """
        loan,customer,kind,start,deposit,financed,instalment,every
        L1,amina,instalment,2026-01-31,500,2500.10,1000,monthly""",
    )
    book.add("payments", "loan,date,amount\nL1,2026-01-20,500\nL1,2026-03-02,1999.99")

    assert standing(book, date(2026, 3, 2))["days_past_due"] == 1  # due on 28 February
    april = standing(book, date(2026, 4, 11))
    assert (april["days_past_due"], april["arrears"]) == (10, Decimal("0.01"))
    assert not april["locked"]
    assert standing(book, date(2026, 9, 1))["due"] == Decimal("2500.10")


def test_a_payment_that_arrived_late_is_not_in_the_figures_of_the_time(book):
    book.add("loans", HAND_LOAN)
    book.add("payments", "loan,paid_at,amount,known_at\nL1,2026-01-01,3000,2026-01-20 08:00")

    assert standing(book, day(15))["days_unpaid"] == 14
    assert standing(book, day(15), hindsight=True)["days_unpaid"] == 0
    moments = [datetime(2026, 1, 20, hour, tzinfo=NAIROBI) for hour in (8, 9)]
    features = payment_features(book.store, pa.table({"customer": ["amina"] * 2, "as_of": moments}))
    assert features["days_unpaid"].to_pylist() == [19, 0]


def test_features_give_one_row_for_each_request_and_combine_a_customers_loans(book):
    book.add("loans", HAND_LOAN + "\nL2,amina,paygo,2026-03-22,50,100")
    book.add("payments", HAND_PAYMENTS + "\nC,L2,2026-03-22,500")
    customers, days = ["nobody", "amina", "amina", "amina"], [day(91), day(91), day(91), day(1)]

    nobody, first, again, early = payment_features(
        book.store, pa.table({"customer": customers, "as_of": days})
    ).to_pylist()

    assert {nobody[name] for name in PAYMENT_FEATURES} == {None}
    assert {early[name] for name in PAYMENT_FEATURES} == {None}
    assert first == again
    assert {name: first[name] for name in PAYMENT_FEATURES} == pytest.approx(
        {
            "days_past_due": 44,
            "days_unpaid": 35,
            "worst_days_past_due": 44,
            "worst_days_unpaid": 35,
            "unpaid_spells": 2,
            "share_of_days_unpaid": 45 / 100,
            "paid_against_plan": 5000 / 9500,
            "paid_against_financed": 5000 / 41000,
            "pace_30d": 500 / 3500,
            "pace_90d": 5000 / 9500,
            "payments_90d": 3,
            "days_since_payment": 9,
            "loan_age_days": 90,
            "outstanding": 36000,
            "reschedulings": 0,
            "written_off": 0,
        }
    )


def test_an_empty_book_gives_empty_answers(book):
    assert len(loan_standing(book.store, day(5))) == len(lock_periods(book.store)) == 0
    features = payment_features(book.store, pa.table({"customer": ["a"], "as_of": [day(5)]}))
    assert features["days_past_due"].to_pylist() == [None]


def random_loan(rng, name):
    start, kind = day(rng.randrange(60)), rng.choice(["paygo", "instalment"])
    plans, effective = [], start
    for number in range(rng.choice([1, 1, 2, 3])):
        periods = [(1, 0), (7, 0)] + ([(0, 1), (0, 2)] if kind == "instalment" else [])
        days, months = rng.choice(periods)
        plans.append(
            {
                "loan": name,
                "customer": name,
                "kind": kind,
                "start": start,
                "rescheduled_on": effective if number else None,
                "deposit": rng.choice([0, 0, 700]),
                "financed": None if number and rng.random() < 0.7 else rng.randrange(5000, 30000),
                "instalment": rng.randrange(40, 160) * (days + 30 * months),
                "every": f"{days} days" if days else f"{months} months",
                "first_due": rng.choice([None, None, effective + rng.randrange(40) * DAY]),
            }
        )
        effective += rng.randrange(1, 120) * DAY
    payments = []
    for number in range(rng.randrange(25)):
        paid_at = datetime.combine(start + rng.randrange(-5, 250) * DAY, time(23), NAIROBI)
        payments.append(
            {
                "receipt": f"{name}-{number}",
                "loan": name,
                "paid_at": paid_at,
                "amount": rng.choice([30, 100, 450, 1000, 3000]),
                "known_at": paid_at + rng.choice([0, 0, 0, 3, 40]) * DAY,
            }
        )
    return plans, payments


def day_by_day(plans, payments, stop):
    """Follow one loan as a clerk would. Gives its state at the end of each day."""
    first = plans[0]
    received = paid = days_in_hand = unpaid = 0
    financed, states, today = first["financed"], {}, first["start"]
    while today < stop:
        for new in plans:
            if (new["rescheduled_on"] or new["start"]) == today:
                plan, base, bought, unpaid = new, paid, 0, 0
                financed = new["financed"] or financed
                count, unit = plan["every"].split()
                period = pd.DateOffset(**{unit: int(count)})
                anchor, skip = plan["first_due"], 0
                if first["kind"] == "paygo":
                    free = (anchor - today).days if anchor else 0
                    days_in_hand = max(days_in_hand, free)
                    anchor = anchor or today + days_in_hand * DAY
                elif not anchor:
                    anchor, skip = today, 1
                dues, coming = [], (anchor + period * skip).date() if skip else anchor
        todays = [p for p in payments if max(p["paid_at"].date(), first["start"]) == today]
        received += sum(p["amount"] for p in todays)
        paid = max(received - first["deposit"], 0)
        if coming == today:
            dues.append(today)
            steps = pd.DateOffset(**{unit: int(count) * (len(dues) + skip)})
            coming = (pd.Timestamp(anchor) + steps).date()
        owing = paid < financed
        late = dues[(paid - base) // plan["instalment"] :] if owing else []
        if first["kind"] == "paygo":
            worth = max(min(paid, financed) - base, 0) * int(count) // plan["instalment"]
            days_in_hand, bought = days_in_hand + worth - bought, worth
            is_unpaid = owing and days_in_hand == 0
            days_in_hand = max(days_in_hand - 1, 0)
        else:
            is_unpaid = bool(late) and not any(p["paid_at"].date() == today for p in todays)
        unpaid = unpaid + 1 if is_unpaid else 0
        states[today] = {
            "paid": paid,
            "due": min(base + len(dues) * plan["instalment"], financed),
            "outstanding": max(financed - paid, 0),
            "days_past_due": (today - late[0]).days if late else 0,
            "days_unpaid": unpaid,
        }
        today += DAY
    return states


@pytest.fixture
def random_book(book):
    rng = random.Random(0)
    loans = {f"L{i:03}": random_loan(rng, f"L{i:03}") for i in range(120)}
    import_loans(book.store, pa.Table.from_pylist([p for ps, _ in loans.values() for p in ps]))
    import_payments(book.store, pa.Table.from_pylist([p for _, ps in loans.values() for p in ps]))
    return loans


def test_figures_as_known_on_any_day_equal_a_loop_over_days(book, random_book):
    for as_of in (day(30), day(100), day(200), day(320)):
        loans = {row["loan"]: row for row in loan_standing(book.store, as_of).to_pylist()}
        requests = pa.table({"customer": list(loans), "as_of": [as_of] * len(loans)})
        features = {r["customer"]: r for r in payment_features(book.store, requests).to_pylist()}
        periods = lock_periods(book.store, as_of=as_of)
        for name, (plans, payments) in random_book.items():
            known = [p for p in payments if p["known_at"].date() < as_of]
            states = day_by_day(plans, known, as_of)
            assert (name in loans) == bool(states)
            if not states:
                continue
            expected = states[as_of - DAY]
            assert {key: loans[name][key] for key in expected} == expected, (name, as_of)
            for measure in ("days_past_due", "days_unpaid"):
                worst = max(state[measure] for state in states.values())
                assert features[name][f"worst_{measure}"] == worst, (name, as_of)
            locked = [plans[0]["kind"] == "paygo" and s["days_unpaid"] > 0 for s in states.values()]
            assert loans[name]["locked_days"] == sum(locked)
            found = locked_on(periods, pa.array([name] * len(states)), pa.array(list(states)))
            assert found.tolist() == locked


def test_labels_equal_a_loop_over_days(book, random_book):
    rule, dates = LabelRule(threshold_days=30, horizon_days=100), [day(45), day(130)]
    expected = {}
    for name, (plans, payments) in random_book.items():
        measure = "days_unpaid" if plans[0]["kind"] == "paygo" else "days_past_due"
        states = day_by_day(plans, payments, day(231))
        for as_of in dates:
            before = states.get(as_of - DAY)
            if before and before["outstanding"] and before[measure] <= 7:
                horizon = (states[as_of + n * DAY][measure] for n in range(100))
                expected[name, as_of] = int(max(horizon) >= 30)

    make_labels(book.store, dates, rule)

    labels = read_labels(book.store).to_pylist()
    assert {(row["customer"], row["as_of"]): row["label"] for row in labels} == expected
    assert 20 < sum(expected.values()) < len(expected) - 20
