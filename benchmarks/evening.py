"""A simulated fleet at the size that Shamba is designed for, late in its day.

On top of `big_home`'s book and history it has the default slots, a trained default model, and the
open day's readings: one every five minutes from every device, in files as a running service leaves
them.
"""

import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import big_home, traffic
from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_featurestore import Store, upkeep
from shamba_featurestore.book.assignments import read_assignments
from shamba_featurestore.days import read_days
from shamba_featurestore.readings import add_readings
from shamba_featurestore.settings import FILE_NAME
from shamba_models.bundle import Reference
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.experiments.setup import open_bench
from shamba_models.registry import Registry
from shamba_models.serving.arrays import DayArrays
from shamba_models.training import trainer
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import TestClock, make_store

MIDNIGHT = big_home.NOW + timedelta(hours=12)
EVENING = MIDNIGHT - timedelta(minutes=30)

# Readings a device in each commit. The last few are what size-tiered merging has yet to reach.
_COMMITS = [*[18] * 15, *[2] * 5, 1, 1]


def evening_copy(devices: int, home: Path) -> Store:
    """Put a copy of the home in a folder. The original is built on first use."""
    original = big_home.kept(f"evening-{devices}", lambda scratch: _build(scratch, devices))
    shutil.copytree(original, home)
    return set_clock(home, EVENING)


def set_clock(home: Path, to: datetime) -> Store:
    (home / FILE_NAME).write_text(big_home.clock_settings(to))
    return Store(home)


def _build(scratch: Path, devices: int) -> Path:
    store = Store(
        big_home.build(scratch, devices, settings="", open_day=False), clock=TestClock(EVENING)
    )
    _install_default_model(store)
    names, moment = read_assignments(store)["device"].to_pylist(), MIDNIGHT - timedelta(days=1)
    for seed, each in enumerate(_COMMITS):
        readings = traffic.pump_readings(names, each, moment, seed)
        add_readings(store, readings.append_column("known_at", readings["t"]))
        moment += timedelta(minutes=5 * each)
    DayKeeper(store).refresh()
    Scorer(store).refresh()
    upkeep.tidy(store)
    for table in store.tables():
        table.sweep()
    return store.home


def _install_default_model(store: Store) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, model = make_store(Path(scratch)), Model.named(DEFAULT)
        load(small, Fleet(Scenario(300, 90, default_rate=0.1, timing_signal=1.6)))
        bundle = trainer.train(open_bench(small, [model], quick=True), model)
        days = read_days(small).take(np.arange(64))
        days = days.with_column("customer", pa.nulls(len(days), pa.string()))
        examples = next(DayArrays(days, small.settings, bundle.manifest.inputs).chunks())
    registry = Registry(store)
    registry.promote(registry.register(bundle, Reference(examples)).manifest.id, force=True)
