"""Hold a home, after its faults, against what the sensors wrote and against a clean recompute."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from shamba_featurestore.days import read_days
from shamba_featurestore.imports import import_readings
from shamba_models.registry import Registry
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from tests.faults.farms import CHANNELS
from tests.faults.launch_agent import SERIAL, SERIALS_A_VOLT
from tests.support.homes import make_store
from tests.support.models import simple_model
from tests.support.service import eventually

_KEY = ["device", "t"]
_CATCHING_UP_S = 60


@dataclass
class Audit:
    """A reading that was sampled is `stored`, `set_aside` in rejects, or counted as `lost`."""

    readings: Counter = field(default_factory=Counter)
    days: int = 0
    scores: int = 0
    flaws: list[str] = field(default_factory=list)


def audit(rig):
    rig.settle()
    found = Audit(flaws=list(rig.flaws))
    kept = pd.concat(_check_pumps(rig.store, farm, found) for farm in rig.farms)
    for farm in rig.farms:
        _check_probe(rig.store, farm, found)
    if not found.flaws:
        clean = _recompute(rig, kept)
        found.days = len(read_days(clean))
        found.scores = len(clean.sql("select * from scores where status = 'ok'"))
        with suppress(AssertionError):
            eventually(lambda: rig.wait(0.5) or not any(_differences(rig, clean)), _CATCHING_UP_S)
        found.flaws += _differences(rig, clean)
    return found


def _check_pumps(store, farm, found):
    """Compare the store with a farm's file, and give the file's rows that were stored."""
    sampled = pd.read_csv(farm.file, parse_dates=["t"])
    own = f"device like '{farm.name}-pump-%'"
    stored = store.sql(f"select device, t, {', '.join(CHANNELS)} from readings where {own}")
    refused = store.sql(f"select device, t from rejects where {own} and readings = 1")
    if len(stored) != len(_rows(stored[_KEY])):
        found.flaws.append(f"{farm.name}: a reading is stored twice")
    if strange := _rows(stored) - _rows(sampled):
        found.flaws.append(f"{farm.name}: {len(strange)} stored readings were never sampled so")
    _account(farm, found, _rows(sampled[_KEY]), _rows(stored[_KEY]), _rows(refused))
    kept = _rows(stored[_KEY])
    return sampled[[key in kept for key in sampled[_KEY].itertuples(index=False, name=None)]]


def _check_probe(store, farm, found):
    """The agent dates these, so they are known by their serial numbers."""
    probe = f"{farm.name}-probe"

    def keys(volts):
        return [(probe, round(each * SERIALS_A_VOLT)) for each in volts]

    rows = store.sql(f"select distinct t, {SERIAL} from reading_history where device = '{probe}'")
    payloads = store.arrow(f"select payload from rejects where device = '{probe}'")["payload"]
    refused = keys(json.loads(p)["readings"][0][SERIAL] for p in payloads.to_pylist())
    stored = keys(rows[SERIAL])
    if len(stored) != len(set(stored)):
        found.flaws.append(f"{probe}: a reading is stored at two times")
    sampled = {(probe, serial) for serial in range(farm.ledger().sampled[probe])}
    _account(farm, found, sampled, set(stored), set(refused))


def _account(farm, found, sampled, stored, refused):
    """Each set holds pairs of a device and what tells its readings apart."""
    absent = Counter(device for device, _ in sampled - stored - refused)
    lost = Counter({device: account.lost for device, account in farm.ledger().accounts().items()})
    if vanished := (absent - lost).total():
        found.flaws.append(f"{farm.name}: {vanished} readings vanished")
    found.readings.update(
        sampled=len(sampled),
        stored=len(stored),
        set_aside=len(refused - stored),
        lost=(absent & lost).total(),
    )


def _rows(frame):
    return set(frame.itertuples(index=False, name=None))


def _recompute(rig, readings):
    """Import the readings into a new home in one go, and score it once."""
    clean = make_store(rig.folder / "clean", clock=rig.now)
    simple_model(clean, weight=rig.models[Registry(rig.store).live().manifest.id])
    for farm in rig.farms:
        farm.assign(clean)
    import_readings(clean, readings)
    DayKeeper(clean).refresh()
    Scorer(clean).refresh()
    return clean


def _differences(rig, clean):
    pumps = [device for farm in rig.farms for device in farm.devices]
    ours, theirs = (read_days(store, devices=pumps) for store in (rig.store, clean))
    # An import takes a reading to have been known when it happened.
    names = [name for name in theirs.table.column_names if not name.endswith("known_at")]
    if not ours.table.select(names).to_pandas().equals(theirs.table.select(names).to_pandas()):
        yield "the days' features differ from a clean recompute"
    if not np.array_equal(ours.tensor, theirs.tensor, equal_nan=True):
        yield "the days' tensors differ from a clean recompute"

    model = Registry(rig.store).live().manifest.id
    query = (
        "select customer, status, probability, days_used, last_day::text as last_day from scores"
    )
    stored = {row["customer"]: row for row in rig.store.arrow(query).to_pylist()}
    for row in clean.arrow(query).to_pylist():
        customer, expected = (
            row["customer"],
            row | {"probability": pytest.approx(row["probability"])},
        )
        served = rig.service.get(f"/v1/customers/{customer}/score", rig.key).json()
        if stored.get(customer) != expected:
            yield f"{customer}: stored {stored.get(customer)}, but a clean recompute gives {row}"
        elif {key: served.get(key) for key in row} != expected or served["model"] != model:
            yield f"{customer}: served {served}, but a clean recompute gives {row}"
