"""Small homes with a known truth, and scoring them as the service would."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from shamba_featurestore.book.assignments import owners, read_assignments
from shamba_featurestore.days import read_days
from shamba_featurestore.imports import import_assignments, import_labels
from shamba_featurestore.readings import add_readings
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.experiments.setup import open_bench
from shamba_models.serving.usable import lock_reported
from shamba_models.training.trainer import train
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import TestClock, make_store

METERS = 'timezone = "UTC"\nslot_minutes = 60\n[channels.kwh]\nkind = "amount"\nunit = "kWh"\n'
START = date(2026, 1, 1)
CUSTOMERS, DAYS = 48, 20
IDS = [f"c{number:02}" for number in range(CUSTOMERS)]
LABELS = (np.arange(CUSTOMERS) % 3 == 0).astype(int)


def day(number):
    return START + timedelta(days=number)


def noise():
    """(customers, days, hours) of use that says nothing about the labels."""
    return np.random.default_rng(0).uniform(0.5, 1.5, (CUSTOMERS, DAYS, 24))


def evening_peaks(days=slice(None)):
    """Defaulters use more at 19:00, and the rest as much more at 07:00."""
    use = noise()
    use[LABELS == 1, days, 19] += 3
    use[LABELS == 0, days, 7] += 3
    return use


def meter_home(home, use, as_of=None, labels=LABELS, *, known_at=None, settings=""):
    store = make_store(home, METERS + settings, TestClock())
    hours = np.datetime64(START, "us") + np.timedelta64(1, "h") * np.arange(DAYS * 24)
    t = pa.array(np.tile(hours, CUSTOMERS), pa.timestamp("us", "UTC"))
    arrived = t if known_at is None else [known_at] * len(t)
    devices = np.repeat(IDS, DAYS * 24)
    add_readings(
        store, pa.table({"device": devices, "t": t, "kwh": use.ravel(), "known_at": arrived})
    )
    DayKeeper(store).refresh()
    import_assignments(store, pa.table({"device": IDS, "customer": IDS}))
    dates = {} if as_of is None else {"as_of": [as_of] * len(labels)}
    import_labels(store, pa.table({"customer": IDS[: len(labels)], "label": labels, **dates}))
    return store


def quick_train(store, name=DEFAULT, **options):
    model = Model.named(name)
    return train(open_bench(store, [model], quick=True, options=options), model)


def score_everyone(store, model):
    """Give each customer's score, by their id."""
    days = read_days(store)
    days = days.with_column(
        "customer", owners(read_assignments(store), days.table["device"], days.table["day"])
    )
    scores = model.score_days(days)
    evidence = days.table.select(["customer", "day", "coverage"])
    for name, column in [
        ("logit", scores.logit),
        ("contributions", scores.contributions.tolist()),
        ("lock_reported", lock_reported(days, store.settings)),
    ]:
        evidence = evidence.append_column(name, pa.array(column))
    rows = model.score_customers(store, evidence.filter(model.usable(days))).to_pylist()
    return {row["customer"]: row for row in rows}
