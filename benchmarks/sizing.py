"""What a device costs in disk and a customer in memory, on simulated fleets. Nothing is timed."""

import argparse
import shutil
import tempfile
from pathlib import Path

import psutil

from benchmarks.big_home import CUSTOMERS, big_home
from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_featurestore import Store, upkeep
from shamba_featurestore.days import days_table
from shamba_featurestore.readings import readings_table
from shamba_featurestore.scores import SCORES
from shamba_scoring.scorer import Scorer
from shamba_scoring.scorer.day_scores import DAY_SCORES
from tests.support.models import simple_model
from tests.support.service import Service

DAYS = 10
INTERVAL_MINUTES = 5
FLEETS = (1_000, 100_000, 1_000_000)


def disk(store: Store, customers: int) -> None:
    load(store, Fleet(Scenario(customers=customers, days=DAYS, interval_minutes=INTERVAL_MINUTES)))
    simple_model(store)
    Scorer(store).refresh()
    upkeep.compact(store)
    rows_a_day = {
        "Readings": (readings_table(store), 1440 // INTERVAL_MINUTES),
        "Days, with tensors": (days_table(store), 1),
        "Day scores": (store.table(DAY_SCORES), 1),
        "Customer scores": (store.table(SCORES), 1),
    }
    print("| Table | Bytes a row | Rows a device-day |\n|---|--:|--:|")
    a_day = 0.0
    for name, (table, rows) in rows_a_day.items():
        a_row = sum(f.size for f in table.files()) / sum(f.rows for f in table.files())
        a_day += a_row * rows
        print(f"| {name} | {a_row:,.1f} | {rows} |")
    print(f"\n{a_day:,.0f} bytes a device-day.")
    for devices in FLEETS:
        print(f"{devices:,} devices: {a_day * devices * 365 / 1e9:,.1f} GB a year.")


def resident_mb(home: Path) -> float:
    with Service(home) as service:
        return float(psutil.Process(service.process.pid).memory_info().rss / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small fleets")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as name:
        folder, customers = Path(name), 2_000 if quick else CUSTOMERS
        disk(Store(folder / "simulated"), 50 if quick else 1_000)
        print(
            f"\n`shamba up`, once ready: {resident_mb(folder / 'empty'):,.0f} MB on an empty home"
        )
        home = shutil.copytree(big_home(customers), folder / "big")
        print(f"and {resident_mb(home):,.0f} MB with {customers:,} customers.")


if __name__ == "__main__":
    main()
