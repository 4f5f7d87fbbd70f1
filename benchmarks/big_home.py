"""A simulated home with as many customers as a benchmark needs, built once and kept.

Run it to print the home's folder and an admin's key. The book goes through the imports and the
scores through the scorer. To save time the days are those of a few hundred simulated farms,
repeated, in hourly slots; only the open day has readings.
"""

import argparse
import fcntl
import secrets
import shutil
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_deploy.simulator import Fleet, Scenario
from shamba_featurestore import Store, imports, upkeep
from shamba_featurestore.book.facts import with_values
from shamba_featurestore.days import Days, Position, add_days, read_days
from shamba_featurestore.readings import add_readings, readings_table
from shamba_featurestore.settings import FILE_NAME
from shamba_scoring.keys import create_key
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import TestClock, make_store
from tests.support.models import simple_model

CUSTOMERS = 100_000
BOOK_DAYS = 60
TELEMETRY_DAYS = 14

_FOLDER = Path(tempfile.gettempdir()) / "shamba-big-homes"
_SETTINGS = "slot_minutes = 60\n"
_FARMS = 500
NOW = Scenario().midnight(BOOK_DAYS) + timedelta(hours=12)


def big_home(customers: int = CUSTOMERS) -> Path:
    """Give the home, with its clock set going from `NOW`. Copy it before changing its tables."""
    home = kept(str(customers), lambda scratch: build(scratch, customers))
    (home / FILE_NAME).write_text(f"{_SETTINGS}\n{clock_settings(NOW)}")
    return home


def kept(name: str, make: Callable[[Path], Path]) -> Path:
    """Give a home that `make` builds in a scratch folder, the first time only."""
    home = _FOLDER / name
    _FOLDER.mkdir(mode=0o700, exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
                shutil.move(make(Path(scratch)), home)
    return home


def clock_settings(now: datetime) -> str:
    return f"[clock]\nstarts_at = {now.isoformat()}\nstarted = {datetime.now(UTC).isoformat()}\n"


def new_key(home: Path, role: str = "admin") -> str:
    return create_key(Store(home), f"benchmark {secrets.token_hex(4)}", role)


def build(
    scratch: Path, customers: int, settings: str = _SETTINGS, *, open_day: bool = True
) -> Path:
    clock = TestClock(NOW - timedelta(days=7))
    store = make_store(scratch / "home", settings, clock)
    store.mark_simulated()
    simple_model(store)
    fleet = Fleet(Scenario(customers, BOOK_DAYS, interval_minutes=60))
    imports.import_customers(store, fleet.customers())
    imports.import_assignments(store, fleet.assignments())
    imports.import_loans(store, fleet.loans())

    sample = Fleet(Scenario(_FARMS, BOOK_DAYS, interval_minutes=60))
    readings = sample.readings(BOOK_DAYS - TELEMETRY_DAYS, BOOK_DAYS + 1)
    readings = readings.filter(pc.field("known_at") <= NOW)
    small = make_store(scratch / "sample", settings, TestClock(NOW))
    add_readings(small, readings)
    DayKeeper(small).refresh()
    days = read_days(small)

    def repeated(devices: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
        """Give each device of the fleet the row of its sample farm, if that has one."""
        rows = pc.index_in(sample.devices, devices).take(np.arange(customers) % _FARMS)
        return rows.drop_null().to_numpy(), fleet.devices.filter(rows.is_valid())

    for ago in range(TELEMETRY_DAYS, 0, -1):
        day = store.calendar.day_of(NOW) - timedelta(days=ago)
        if ago == 7:
            Scorer(store).refresh()  # A week ago, so that scores have a trend.
            clock.now = NOW
            imports.import_payments(store, fleet.payments())
            if open_day:
                latest = readings.filter(pc.field("t") == NOW - timedelta(hours=2))
                rows, devices = repeated(latest["device"])
                add_readings(store, with_values(latest.take(rows), device=devices))
        one = days.filter(np.asarray(pc.equal(days.table["day"], day)))
        rows, devices = repeated(one.table["device"])
        copies = Days(with_values(one.table.take(rows), device=devices), one.tensor[rows])
        add_days(store, copies, Position(readings_table(store).version(), day), completes=True)
    Scorer(store).refresh()
    upkeep.tidy(store)
    return store.home


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=CUSTOMERS)
    home = big_home(parser.parse_args().customers)
    print(home, new_key(home), sep="\n")


if __name__ == "__main__":
    main()
