"""A small lender's home, with one customer in each situation that an officer meets.

Import `lender_template` and `lender` into a conftest to use them as fixtures.
"""

import shutil
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from shamba_featurestore import Store, imports
from shamba_featurestore.calendar import TIMESTAMP, to_micros
from shamba_featurestore.readings import add_readings
from shamba_scoring.keys import create_key
from shamba_scoring.roles import Role
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import TestClock, make_store
from tests.support.models import simple_model

DAYS = 56
DAILY = 100
LOAN_AGE = 150
HOSTILE = ["<script>alert(1)</script>", "=1+1", "../x", "a/+/#", "'; drop table decisions; --"]

_SCORED_DAYS_AGO = (28, 14, 8, 3, 0)
_HOUR_US = 3_600_000_000


@dataclass(frozen=True)
class Farm:
    """Numbers of days count back from today. The pump runs from 09:00 to 13:00."""

    customer: str
    name: str
    region: str = "Machakos"
    flow_lpm: float = 42
    fades_to: float | None = None
    days: int = DAYS
    silent_days: int = 0
    trouble: str | None = None
    """`rain`, `fault` or `locked`, which stops the pump for `trouble_days`."""
    trouble_days: int = 4
    unpaid_days: int = 0
    financed: int = 36_000
    loan_age: int = LOAN_AGE


FARMS = [
    Farm("steady", "Wanjikũ Kamau"),
    Farm("middling", "Peter Otieno", flow_lpm=20, loan_age=120),
    Farm("fading", "Amina Hassan", fades_to=1, financed=72_000),
    Farm("rained-on", "Grace Mutua", "Kisumu", trouble="rain"),
    Farm("broken", "John Kiprop", "Kisumu", trouble="fault"),
    Farm("locked", "Mary Achieng", "Kisumu", trouble="locked", trouble_days=10, unpaid_days=10),
    Farm("late", "David Mwangi", flow_lpm=24, unpaid_days=40),
    Farm("defaulted", "Esther Njeri", flow_lpm=5, unpaid_days=100),
    Farm("silent", "Samuel Barasa", silent_days=30),
    Farm("new", "Faith Chebet", days=3, loan_age=3),
    Farm("paid-off", "Joseph Omondi", financed=9_000),
    *(Farm(f"outage-{n}", f"Turkana Farmer {n}", "Turkana", silent_days=3) for n in (1, 2, 3)),
    *(Farm(text, text, text, flow_lpm=2, loan_age=90) for text in HOSTILE),
]
"""Customer `c` has the device `DEVICES[c]`, the loan `LOANS[c]` and the phone `PHONES[c]`."""

DEVICES = {farm.customer: f"pump-{n}" for n, farm in enumerate(FARMS, 1)}
LOANS = {farm.customer: f"loan-{n}" for n, farm in enumerate(FARMS, 1)}
PHONES = {farm.customer: f"+2540007100{n:02}" for n, farm in enumerate(FARMS, 1)}


@dataclass
class Lender:
    """An open home, its clock, and a key for each role and for a second officer, `colleague`."""

    store: Store
    clock: TestClock
    keys: dict[str, str]

    def catch_up(self):
        """Do what the service does in the background: close days and score them."""
        DayKeeper(self.store).refresh()
        Scorer(self.store).refresh()

    def copy(self, home, settings=""):
        """Give a copy that may be changed, with this text as its shamba.toml."""
        shutil.copytree(self.store.home, home)
        clock = TestClock(self.clock.now)
        return Lender(make_store(home, settings, clock), clock, self.keys)


def build_lender(home, now=TestClock.now, settings=""):
    """Fill a home, by the product's own doors, as if it had run for eight weeks up to `now`."""
    clock = TestClock(now - timedelta(days=DAYS))
    store = make_store(home, settings, clock)
    today = store.calendar.day_of(now)
    simple_model(store, weight=-0.5)
    lender = Lender(store, clock, {role.value: create_key(store, role, role) for role in Role})
    lender.keys["colleague"] = create_key(store, "colleague", Role.OFFICER)
    readings = pa.concat_tables(readings_of(store, farm, today) for farm in FARMS)

    for days_ago in _SCORED_DAYS_AGO:
        earlier, clock.now = clock.now, now - timedelta(days=days_ago)
        first = days_ago == _SCORED_DAYS_AGO[0]
        if first or days_ago == 0:
            _import_book(store, today)
        arrived = (pc.field("t") <= clock.now) & (pc.scalar(first) | (pc.field("t") > earlier))
        add_readings(store, readings.filter(arrived))
        lender.catch_up()
    return lender


def readings_of(store, farm, today):
    """Give a farm's hourly readings, up to the end of a day or until it falls silent."""
    ago = np.repeat(np.arange(farm.days, farm.silent_days - 1, -1), 24)
    hour = np.arange(len(ago)) % 24
    troubled = (ago <= farm.trouble_days) & (farm.trouble is not None)
    last_flow = farm.flow_lpm if farm.fades_to is None else farm.fades_to
    flow = np.interp(ago, [14, 35], [last_flow, farm.flow_lpm])
    flow *= (hour >= 9) & (hour < 13) & ~troubled
    watered = np.interp(hour, [0, 9, 14, 23], [0, -1, 3, 0]) * flow.reshape(-1, 24)[:, 9].repeat(24)
    rain = np.cumsum(troubled & (farm.trouble == "rain")) / 8
    start = to_micros(store.calendar.start_of(today - timedelta(days=farm.days)))
    return pa.table(
        {
            "device": [DEVICES[farm.customer]] * len(ago),
            "t": pa.array(start + np.arange(len(ago)) * _HOUR_US, TIMESTAMP),
            "flow_lpm": flow,
            "power_w": flow * 9,
            "soil_moisture_pct": 24 + watered / 40 + rain + np.sin(ago / 5),
            "locked": (troubled & (farm.trouble == "locked")).astype(float),
            "fault": (troubled & (farm.trouble == "fault")).astype(float),
        }
    )


def _import_book(store, today):
    """Import what has happened by the store's clock. Each payment buys ten days."""
    people, assignments, loans, payments = [], [], [], []
    for farm in FARMS:
        start, loan = today - timedelta(days=farm.loan_age), LOANS[farm.customer]
        if start > store.today():
            continue
        who = {"customer": farm.customer}
        people.append(
            who | {"name": farm.name, "phone": PHONES[farm.customer], "region": farm.region}
        )
        assignments.append(who | {"device": DEVICES[farm.customer], "start": start})
        terms = {"kind": "paygo", "financed": farm.financed, "instalment": DAILY, "every": "day"}
        loans.append(who | {"loan": loan, "start": start} | terms)
        paid_days = farm.loan_age - farm.unpaid_days if farm.unpaid_days else farm.loan_age + 1
        for age in range(0, min(paid_days, farm.financed // DAILY), 10):
            paid_at = store.calendar.start_of(start + timedelta(days=age))
            if paid_at <= store.now():
                payment = {"loan": loan, "paid_at": paid_at, "amount": 10 * DAILY}
                payments.append({"receipt": f"{loan}-{age}"} | payment)
    imports.import_customers(store, pa.Table.from_pylist(people))
    imports.import_assignments(store, pa.Table.from_pylist(assignments))
    imports.import_loans(store, pa.Table.from_pylist(loans))
    imports.import_payments(store, pa.Table.from_pylist(payments))


@pytest.fixture(scope="session")
def lender_template(tmp_path_factory):
    """Built once. Only read it, or take a copy."""
    return build_lender(tmp_path_factory.mktemp("lender") / "home")


@pytest.fixture
def lender(lender_template, tmp_path):
    """A lender of this test's own, at tmp_path/home."""
    return lender_template.copy(tmp_path / "home")
