"""A point-in-time pull of day features, beside Feast's DuckDB offline store. The data is made up.

Each request asks for a device's last day as known at its own moment. A tenth of the days arrive
up to two weeks late, and one in fifty is corrected later. Shamba gets the readings. Feast gets
every revision of every day ready-made, by plain NumPy, and a TTL that spares it old days. Both
keep their store open between pulls, and give a pandas DataFrame.
"""

import argparse
import os
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import Run, report, side_by_side, watching
from benchmarks.peers import FEAST_ENVIRONMENT, feast_python
from shamba_featurestore import Store, upkeep
from shamba_featurestore.calendar import DAY_US, TIMESTAMP, to_micros
from shamba_featurestore.readings import add_readings
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import make_store

START_US = to_micros(datetime(2025, 1, 1, tzinfo=UTC))
HOUR_US = DAY_US // 24
DAYS = 250
READINGS_A_DAY = 4
LATEST_DAYS = 14
CHANNELS = ("flow_lpm", "power_w", "soil_moisture_pct")
STATISTICS = {"mean": np.mean, "min": np.min, "max": np.max}
FEATURES = [f"{channel}_{name}" for channel in CHANNELS for name in STATISTICS]
# Long slots keep the set-up short. A pull of features reads no tensors.
SETTINGS = 'timezone = "UTC"\nslot_minutes = 360'


def prepare(folder: Path, devices: int, requests: int) -> pd.DataFrame:
    """Fill a home, write the same days for Feast, and give the requests."""
    random = np.random.default_rng(0)
    ids = pa.array([f"pump-{number:05}" for number in range(devices)])
    day, device = np.divmod(np.arange(devices * DAYS), devices)
    start = START_US + day * DAY_US
    late = (random.random(len(day)) < 0.1) * random.integers(1, LATEST_DAYS, len(day))
    known = start + (1 + late) * DAY_US + 3 * HOUR_US
    values = random.integers(0, 1000, (len(CHANNELS), len(day), READINGS_A_DAY)) / 10
    wrong = np.flatnonzero(random.random(len(day)) < 0.02)
    uploads = [
        (device, start, known, values),
        (device[wrong], start[wrong], known[wrong] + 5 * DAY_US, values[:, wrong] / 2),
    ]

    store, revisions = make_store(folder / "home", SETTINGS), []
    for device, start, known, values in uploads:
        days = pa.table({"device": ids.take(device), "known_at": pa.array(known, TIMESTAMP)})
        t = start[:, None] + np.arange(READINGS_A_DAY) * DAY_US // READINGS_A_DAY
        readings = days.take(np.arange(len(days)).repeat(READINGS_A_DAY))
        readings = readings.append_column("t", pa.array(t.ravel(), TIMESTAMP))
        days = days.append_column("day_start", pa.array(start, TIMESTAMP))
        for channel, grid in zip(CHANNELS, values, strict=True):
            readings = readings.append_column(channel, [grid.ravel()])
            for name, statistic in STATISTICS.items():
                days = days.append_column(f"{channel}_{name}", [statistic(grid, axis=1)])
        add_readings(store, readings)
        DayKeeper(store).refresh()
        revisions.append(days)
    upkeep.compact(store)
    pq.write_table(pa.concat_tables(revisions), folder / "revisions.parquet")

    # Off the hour: at the very moment of an arrival, Feast includes it and Shamba does not.
    moments = START_US + random.integers(0, DAYS * 24, requests) * HOUR_US + HOUR_US // 2
    asked = {
        "device": ids.take(random.integers(0, devices, requests)),
        "as_of": pa.array(moments, TIMESTAMP),
    }
    frame = pa.table(asked).to_pandas()
    frame.to_parquet(folder / "requests.parquet")
    return frame


def check_equal(ours: pd.DataFrame, feast: pd.DataFrame) -> None:
    feast = feast.rename(columns={"event_timestamp": "as_of"})
    assert len(ours) == len(feast), (len(ours), len(feast))
    a, b = (frame.sort_values(["device", "as_of"])[FEATURES].to_numpy() for frame in (ours, feast))
    np.testing.assert_allclose(a, b, rtol=1e-12)
    print(f"\nAll {a.size:,} values are equal, of which {np.isnan(a).mean():.1%} are empty.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a twentieth of the size, once")
    devices, count, repeats = (200, 5_000, 1) if parser.parse_args().quick else (4_000, 100_000, 9)
    python = feast_python()
    script = Path(__file__).parent / "rivals/feast_offline.py"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        requests, pulled = prepare(folder, devices, count), {}
        store = Store(folder / "home")
        with subprocess.Popen(
            [python, script, folder, str(LATEST_DAYS + 2), *FEATURES],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | FEAST_ENVIRONMENT,
        ) as peer:

            def ours() -> Run:
                with watching() as run:
                    pulled["ours"] = store.days_at(requests, FEATURES)
                return run

            def feast() -> Run:
                with watching(peer.pid) as run:
                    print(file=peer.stdin, flush=True)
                    assert "pulled\n" in peer.stdout, "Feast has ended"
                return run

            assert "ready\n" in peer.stdout, "Feast did not start"
            runs = side_by_side({"Shamba": ours, "Feast (DuckDB)": feast}, repeats)
            peer.communicate()
        report(f"{len(FEATURES)} features over {devices * DAYS:,} days", count, "rows", runs)
        check_equal(pulled["ours"], pd.read_parquet(folder / "feast.parquet"))


if __name__ == "__main__":
    main()
