"""The whole product, as real processes."""

import os
import random
import re
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pandas as pd
import pyarrow as pa
from hatchling.builders.wheel import WheelBuilder

from shamba_featurestore import Store
from shamba_featurestore.imports import import_assignments
from shamba_featurestore.readings import add_readings
from shamba_scoring.keys import create_key
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import make_store
from tests.support.models import simple_model
from tests.support.service import Publisher, Service, eventually

ROOT = Path(__file__).parents[2]
START = datetime(2026, 3, 1, 21, tzinfo=UTC)  # Midnight in Nairobi.
DEVICES, DAYS = ["pump-1", "pump-2", "pump-3"], 8


def half_days():
    draw = random.Random(0)
    for device in DEVICES:
        for half in range(2 * DAYS):
            times = (START + timedelta(hours=12 * half + hour) for hour in range(12))
            readings = [{"t": t.isoformat(), "flow_lpm": draw.randrange(300) / 10} for t in times]
            yield {"id": f"{device}-{half}", "device": device, "readings": readings}


def days_of(store):
    query = "select * exclude (known_at, first_known_at) from device_days order by device, day"
    return store.sql(query)


def test_batches_sent_thrice_in_any_order_across_kills_give_the_days_of_a_clean_run(tmp_path):
    clean = make_store(tmp_path / "clean")
    rows = pd.json_normalize(list(half_days()), "readings", "device")
    add_readings(clean, pa.Table.from_pandas(rows.assign(t=pd.to_datetime(rows["t"]))))
    DayKeeper(clean).refresh()
    assert len(days_of(clean)) == len(DEVICES) * DAYS

    batches = [*half_days()] * 3
    random.Random(1).shuffle(batches)
    service = Service(make_store(tmp_path / "home").home)
    password = service.enrol()
    for share in (batches[:50], batches[50:100], batches[100:]):
        with service, Publisher(service.mqtt_port, "gw-1", password) as gateway:
            for batch in share:
                gateway.publish(batch)
            assert {gateway.receipt()["stored"] for _ in share} == {12}
            if share[-1] is batches[-1]:
                eventually(lambda: days_of(service.store).equals(days_of(clean)))
    assert len(service.store.sql("from readings")) == len(rows)


def test_intake_two_api_workers_an_export_and_a_notebook_run_together(tmp_path):
    store = make_store(tmp_path / "home")
    import_assignments(store, pd.DataFrame({"device": DEVICES, "customer": DEVICES}))
    simple_model(store)
    key, batches = create_key(store, "all", "admin"), list(half_days())
    with (
        Service(store.home) as first,
        Service(store.home, command=["api"]) as second,
        Publisher(first.mqtt_port, "gw-1", first.enrol()) as gateway,
        ThreadPoolExecutor(4) as users,
    ):
        intake = users.submit(lambda: [gateway.send(batch) for batch in batches])

        def meanwhile(work):
            return users.submit(lambda: [work() for _ in iter(intake.done, True)])

        score = "/v1/customers/pump-3/score"
        asked = meanwhile(lambda: {each.get(score, key).status_code for each in (first, second)})
        exported = meanwhile(lambda: second.get("/v1/snapshot", key).status_code)
        counted = meanwhile(lambda: len(Store(store.home).sql("from readings")))

        assert sum(receipt["stored"] for receipt in intake.result()) == 12 * len(batches)
        assert set().union(*asked.result(), exported.result()) == {200}
        assert counted.result() == sorted(counted.result())
        assert len(set(counted.result())) > 1
        for each in (first, second):
            eventually(lambda each=each: each.get(score, key).json()["days_used"] == DAYS)
            assert '"level": "error"' not in each.log.read_text()


def test_the_demo_runs_from_a_wheel_without_torch_and_stops_on_ctrl_c(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    (site / "torch.py").write_text("raise ImportError('a plain install has no torch')")
    options = ["--customers", "150", "--mqtt-port", "0", "--http-port", "0"]
    with subprocess.Popen(
        [sys.executable, "-m", "shamba_deploy", "demo", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        stdout=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            said = ""
            while "scores changed" not in said:
                assert demo.poll() is None, said
                said += demo.stdout.readline()
            url, key = re.search(r"(http\S+)/sign-in#(\S+)", said).groups()
            with httpx.Client(base_url=url, trust_env=False, follow_redirects=True) as browser:
                portfolio = browser.post("/sign-in", data={"key": key}, timeout=60)
            assert "Portfolio at risk" in portfolio.text
            assert "simulated" in portfolio.text.lower()
        finally:
            demo.send_signal(signal.SIGINT)
        assert "Stopped" in demo.stdout.read()
    assert demo.returncode == 0
