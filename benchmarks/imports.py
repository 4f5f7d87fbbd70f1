"""How fast files are imported, and how fast a large loan book answers. All data is simulated.

`shamba import readings` stores the readings and then brings their days up to date, so both parts
are timed, and then the command as a whole. Beside them, pyarrow copies the same Parquet file.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from shamba_deploy.simulator import Fleet, Scenario
from shamba_featurestore import Store
from shamba_featurestore.book.features import payment_features
from shamba_featurestore.book.labelling import make_labels
from shamba_featurestore.book.standing import loan_standing
from shamba_featurestore.imports import import_loans, import_payments, import_readings
from shamba_stream.day_keeper import DayKeeper

PAYMENTS_A_LOAN = 30
DAY = np.timedelta64(1, "D")


@contextmanager
def timed(title: str, rows: int) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"  {title:46}{wall:7.2f} s{rows / wall:13,.0f} a second{cpu:8.2f} CPU s", flush=True)


def readings(folder: Path, pumps: int) -> None:
    table = Fleet(Scenario(customers=pumps, days=40, interval_minutes=5)).readings(0, 40)
    table = table.drop_columns("known_at")
    parquet, text = folder / "readings.parquet", folder / "readings.csv"
    pq.write_table(table, parquet)
    csv.write_csv(table, text)
    count = len(table)
    print(f"{count:,} readings of {table.num_columns - 2} channels (aim: 1,000,000 a second)")
    del table

    with timed("pyarrow alone: read, and write with zstd", count):
        pq.write_table(pq.read_table(parquet), folder / "copy.parquet", compression="zstd")
    store = Store(folder / "parquet")
    with timed("Parquet: both parts below", count):
        with timed("Parquet: check and store", count):
            import_readings(store, parquet)
        with timed("Parquet: bring days up to date", count):
            DayKeeper(store).refresh()
    with timed("CSV: check and store", count):
        import_readings(Store(folder / "csv"), text)
    command = [Path(sys.executable).with_name("shamba"), "import", "readings", parquet]
    with timed("Parquet: the command, in a process of its own", count):
        subprocess.run([*command, "--home", folder / "command"], check=True, capture_output=True)


def book(folder: Path, loans: int) -> None:
    random, payments = np.random.default_rng(0), loans * PAYMENTS_A_LOAN
    ids = pa.array([f"loan-{number}" for number in range(loans)])
    starts = np.datetime64("2025-01-01") + DAY * random.integers(0, 200, loans)
    monthly, payer = np.arange(loans) % 2 == 1, random.integers(0, loans, payments)
    terms = {
        "loan": ids,
        "customer": ids,
        "kind": np.where(monthly, "instalment", "paygo"),
        "start": starts,
        "every": np.where(monthly, "month", "day"),
        "instalment": np.where(monthly, 3000, 100),
        "financed": np.full(loans, 60_000),
    }
    received = {
        "receipt": pa.array(random.permutation(payments)).cast(pa.string()),
        "loan": ids.take(payer),
        "paid_at": starts[payer] + DAY * random.integers(0, 450, payments),
        "amount": 100 * random.integers(1, 30, payments),
    }
    print(f"{loans:,} loans with {payments:,} payments")
    store = Store(folder / "book")
    with timed("Import the loans", loans):
        import_loans(store, pa.table(terms))
    with timed("Import and match the payments", payments):
        import_payments(store, pa.table(received))
    with timed("Every loan's standing", loans):
        loan_standing(store, date(2026, 6, 1))
    with timed("Payment features, each as of its own day", loans):
        payment_features(store, pa.table({"customer": ids, "as_of": starts + 300 * DAY}))
    with timed("Labels for one date", loans):
        make_labels(store, [date(2025, 10, 1)])
    with timed("One customer's standing", 1):
        loan_standing(store, date(2026, 6, 1), ["loan-5"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the size")
    tenths = 1 if parser.parse_args().quick else 10
    with tempfile.TemporaryDirectory() as folder:
        readings(Path(folder), pumps=100 * tenths)
        book(Path(folder), loans=10_000 * tenths)


if __name__ == "__main__":
    main()
