"""Public meter data through the real agent, broker and intake, with `kill -9` on the way.

The days must equal a plain pandas computation. The Swiss households are then trained on, with
electric heating standing in for default, and the API must serve the scores that the store holds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.public_data import folder
from shamba_featurestore import Store
from shamba_featurestore.days import position, read_days
from shamba_featurestore.readings import readings_table
from shamba_models.experiments.repeats import repeated_auc, shuffled_auc
from shamba_scoring.keys import create_key
from tests.support.homes import make_store
from tests.support.service import Service, eventually

_SWISS = 'timezone = "Europe/Zurich"\n[channels.kwh]\nkind = "amount"\n'
_UGANDA = """timezone = "Africa/Kampala"
slot_minutes = 60
[channels.wh]
kind = "amount"
[channels.credit]
kind = "gauge"
"""
_AGENT = """gateway = "gw-1"
[broker]
host = "127.0.0.1"
port = {port}
username = "gw-1"
password = "{password}"
[[sources]]
kind = "csv"
path = "readings.csv"
"""
_KILL_AT = (0.2, 0.5, 0.8)
_PATIENCE_S = 1800


def swiss_readings(households: int | None) -> pd.DataFrame:
    data = folder("swiss-meters")
    wide = pd.read_csv(data / "days_15min_kwh.csv.gz", dtype={"VID": str})
    if households:
        labelled = pd.read_csv(data / "labels.csv", dtype={"customer": str}).customer
        wide = wide[wide.VID.isin(labelled.sample(households, random_state=0))]
    wall = wide.date.to_numpy("datetime64[us]")[:, None] + np.timedelta64(15, "m") * np.arange(96)
    return pd.DataFrame(
        {
            "device": wide.VID.to_numpy().repeat(96),
            "t": pd.DatetimeIndex(wall.ravel()).tz_localize("Europe/Zurich"),
            "kwh": wide.iloc[:, 2:].to_numpy().ravel(),
        }
    ).dropna()


def uganda_readings() -> pd.DataFrame:
    hours = pd.read_csv(folder("uganda-prepaid-solar") / "hourly.csv.gz", parse_dates=["time"])
    hours = hours.assign(device=hours.circuit, t=hours.time.dt.tz_localize("Africa/Kampala"))
    return hours[["device", "t", "wh", "credit"]].dropna(subset=["wh", "credit"], how="all")


def replay(service: Service, readings: pd.DataFrame) -> None:
    """Send the readings with the agent, and kill the service three times before it is done."""
    gateway, store = service.home.parent, service.store
    seconds = readings.t.dt.as_unit("s").astype("int64")
    rows = pa.Table.from_pandas(readings.assign(t=seconds), preserve_index=False)
    pyarrow.csv.write_csv(rows, gateway / "readings.csv")
    config = gateway / "agent.toml"
    config.write_text(_AGENT.format(port=service.mqtt_port, password=service.enrol()))
    command = [sys.executable, "-m", "shamba_edge_agent", "run", "--config", config]

    def stored() -> int:
        return sum(file.rows for file in readings_table(store).files())

    started = time.perf_counter()
    with subprocess.Popen([*command, "--until-drained"], stderr=subprocess.DEVNULL) as agent:
        try:
            for share in _KILL_AT:
                eventually(lambda share=share: stored() >= share * len(readings), _PATIENCE_S)
                service.kill()
                print(f"Killed the service with {stored():,} of {len(readings):,} readings stored")
                service.start()
            assert agent.wait(_PATIENCE_S) == 0, "the agent failed"
        finally:
            agent.kill()
    eventually(lambda: position(store).version == readings_table(store).version())
    print(f"All were days after {time.perf_counter() - started:.0f} s, restarts included")


def check_days(store: Store, readings: pd.DataFrame) -> None:
    channels, wall = list(store.settings.channels), readings.t.dt.tz_localize(None)
    by_day = readings.groupby(["device", wall.dt.floor("D").rename("day")])
    expected = by_day[channels].agg(["mean", "min", "max"])
    expected.columns = expected.columns.map("_".join)
    expected["n_readings"] = by_day.size()
    found = store.sql("from device_days order by device, day")
    pd.testing.assert_frame_equal(
        found[["device", "day", *expected]], expected.reset_index(), check_dtype=False, rtol=1e-9
    )
    np.testing.assert_allclose(found.coverage, found.n_readings / store.settings.slots)

    tensor = np.full((len(expected), len(channels), store.settings.slots), np.nan, np.float32)
    slot = (wall.dt.hour * 60 + wall.dt.minute) // store.settings.slot_minutes
    tensor[by_day.ngroup(), :, slot] = readings[channels]
    np.testing.assert_array_equal(read_days(store).tensor, tensor)
    counts = store.sql("select count(*), (select count(*) from rejects) from readings")
    assert counts.iloc[0].tolist() == [len(readings), 0]
    print(f"{len(found):,} days and their tensors equal those of pandas; no reading is rejected")


def check_scores(service: Service, households: pd.Series, seeds: int) -> None:
    store, scratch = service.store, service.home.parent
    labels = pd.read_csv(folder("swiss-meters") / "labels.csv", dtype={"customer": str})
    labels[labels.customer.isin(households)].to_csv(scratch / "labels.csv", index=False)
    pd.DataFrame({"device": households, "customer": households}).to_csv(
        scratch / "assignments.csv", index=False
    )
    for command in ("import assignments assignments.csv", "import labels labels.csv"):
        _shamba(service, command)
    auc, chance = (
        repeated_auc(store, fold_seeds=range(seeds)),
        shuffled_auc(store, shuffles=2 * seeds),
    )
    print(f"Household AUC {auc} over {seeds} fold seeds; {chance:.3f} over {2 * seeds} shuffles")

    _shamba(service, "train --promote")
    query = "select customer, probability from scores where probability is not null"
    eventually(lambda: len(store.sql(query)) == len(households))
    headers = {"Authorization": f"Bearer {create_key(store, 'replay', 'officer')}"}
    with httpx.Client(base_url=service.url, headers=headers, trust_env=False) as api:

        def served(customer: str) -> float | None:
            return api.get(f"/v1/customers/{customer}/score").json().get("probability")

        eventually(lambda: served(households.iloc[0]))
        scores = store.sql(query)
        np.testing.assert_allclose(scores.customer.map(served), scores.probability, atol=1e-6)
    print(f"The API serves the stored scores of all {len(scores)} households")


def _shamba(service: Service, command: str) -> None:
    arguments = [sys.executable, "-m", "shamba_deploy", "--home", service.home, *command.split()]
    subprocess.run(arguments, cwd=service.home.parent, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="40 households and one fold seed")
    quick = parser.parse_args().quick
    sets = {
        "Swiss smart meters": (_SWISS, swiss_readings(40 if quick else None)),
        "Ugandan prepaid solar": (_UGANDA, uganda_readings()),
    }
    for name, (settings, readings) in sets.items():
        print(f"\n{name}\n")
        with tempfile.TemporaryDirectory() as scratch:
            store = make_store(Path(scratch) / "home", settings)
            with Service(store.home) as service:
                replay(service, readings)
                check_days(store, readings)
                if settings is _SWISS:
                    check_scores(service, readings.device.drop_duplicates(), 1 if quick else 10)


if __name__ == "__main__":
    main()
