"""The simulated lender's book, as the tables that a real lender would import."""

from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_deploy.simulator.accounts import account_days
from shamba_deploy.simulator.farmers import CROPS, PUMPS, TERM_DAYS, Farmers
from shamba_deploy.simulator.scenario import (
    DEFAULT_UNPAID_DAYS,
    HORIZON_DAYS,
    Ints,
    Scenario,
    Stream,
)
from shamba_deploy.simulator.sensors import timestamps
from shamba_deploy.simulator.weather import COUNTIES

_WATER_SOURCES = ["river", "well", "borehole", "pond"]


def numbered(prefix: str, n: int) -> pa.Array:
    """Give `n` ids that count from 1 and sort in that order."""
    width = max(4, len(str(n)))
    return pa.array([f"{prefix}{number:0{width}}" for number in range(1, n + 1)])


def customers(scenario: Scenario, farmers: Farmers) -> pa.Table:
    """Give the customers with their survey answers, of which some are missing."""
    random = scenario.random(Stream.SURVEY)
    n = len(farmers)
    silence = 1 / (1 + np.exp(2.2 - 1.2 * farmers.reticence))
    age = np.clip(random.normal(44, 12, n), 20, 80).round()
    questions = {
        "age": age,
        "acres": farmers.acres,
        "years_farming": ((age - 18) * random.random(n)).round(),
        "household_size": 1.0 + random.poisson(4, n),
        "water_source": random.choice(_WATER_SOURCES, n),
        "other_income": random.choice(["yes", "no"], n),
        "savings_group": random.choice(["yes", "no"], n),
    }
    return pa.table(
        {
            "customer": numbered("c-", n),
            "name": numbered("Simulated Farmer ", n),
            # No Kenyan number begins with 000.
            "phone": pa.array([f"+254000{number:06}" for number in range(n)]),
            "region": pa.array(list(COUNTIES)).take(farmers.county),
            "joined": _dates(scenario, farmers.loan_day),
            "crop": pa.array(list(CROPS)).take(farmers.crop),
            "pump_size": pa.array(list(PUMPS)).take(farmers.pump),
            "sex": random.choice(["female", "male"], n),
            **{
                question: pa.array(answers, mask=random.random(n) < silence)
                for question, answers in questions.items()
            },
            "known_at": _midnights(scenario, farmers.loan_day),
        }
    )


def assignments(scenario: Scenario, farmers: Farmers) -> pa.Table:
    """Give each customer one pump, from the first day of their loan."""
    return pa.table(
        {
            "device": numbered("pump-", len(farmers)),
            "customer": numbered("c-", len(farmers)),
            "start": _dates(scenario, farmers.loan_day),
            "known_at": _midnights(scenario, farmers.loan_day),
        }
    )


def loans(scenario: Scenario, farmers: Farmers) -> pa.Table:
    """Give each customer's pay-as-you-go loan."""
    n = len(farmers)
    return pa.table(
        {
            "loan": numbered("loan-", n),
            "customer": numbered("c-", n),
            "kind": pa.repeat("paygo", n),
            "start": _dates(scenario, farmers.loan_day),
            "financed": farmers.daily_kes * TERM_DAYS,
            "instalment": farmers.daily_kes,
            "every": pa.repeat("day", n),
            "known_at": _midnights(scenario, farmers.loan_day),
        }
    )


def payments(scenario: Scenario, farmers: Farmers, first: int | None, stop: int) -> pa.Table:
    """Give the payments, in whole shillings, of the days from `first` up to `stop`."""
    parts = [np.empty((4, 0), dtype=np.int64)]
    for account in takewhile(lambda a: a.day < stop, account_days(scenario, farmers)):
        if first is None or account.day >= first:
            who = np.flatnonzero(account.paid_kes)
            loan_age = account.day - farmers.loan_day[who]
            parts.append(np.stack([who, loan_age, account.paid_at_s[who], account.paid_kes[who]]))
    who, loan_age, paid_at_s, paid_kes = np.concatenate(parts, axis=1)
    receipts = numbered("SIM", len(farmers)).take(who)
    return pa.table(
        {
            "receipt": pc.binary_join_element_wise(receipts, pc.cast(loan_age, pa.string()), "D"),
            "loan": numbered("loan-", len(farmers)).take(who),
            "paid_at": timestamps(paid_at_s),
            "amount": paid_kes,
            "known_at": timestamps(paid_at_s),
        }
    )


def labels(scenario: Scenario, farmers: Farmers) -> pa.Table:
    """Say who goes on to default after their label's date, by running their account on."""
    ends = farmers.label_day + HORIZON_DAYS
    last_end = ends.max()
    defaulted = np.zeros(len(farmers), dtype=bool)
    for account in takewhile(lambda a: a.day < last_end, account_days(scenario, farmers)):
        in_horizon = (account.day >= farmers.label_day) & (account.day < ends)
        defaulted |= in_horizon & (account.days_unpaid >= DEFAULT_UNPAID_DAYS)
    return pa.table(
        {
            "customer": numbered("c-", len(farmers)),
            "label": defaulted.astype(np.int8),
            "as_of": _dates(scenario, farmers.label_day),
            "horizon_days": np.full(len(farmers), HORIZON_DAYS),
        }
    )


def _dates(scenario: Scenario, days: Ints) -> pa.Array:
    return pa.array(np.datetime64(scenario.start) + days.astype("timedelta64[D]"))


def _midnights(scenario: Scenario, days: Ints) -> pa.Array:
    return timestamps(scenario.midnight_s(0) + days * 86_400)
