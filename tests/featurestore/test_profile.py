"""A profile finds the faults that were planted, and no others."""

import numpy as np
import pyarrow as pa
import pytest

from shamba_featurestore.readings import add_readings
from shamba_featurestore.snapshots import pulls
from shamba_stream.day_keeper import DayKeeper
from tests.featurestore.snapshots.farm import march
from tests.support.homes import make_store, steady

SETTINGS = "slot_minutes = 60\n[channels.flow_lpm]\n[channels.soil_moisture_pct]"
SPIKY = "<b>spiky</b>"
FAULTS = {
    ("dead channel", "dead", "soil_moisture_pct", "2026-03-05", 4),
    ("stuck sensor", "stuck", "soil_moisture_pct", "2026-03-03", 3),
    ("outlier", SPIKY, "flow_lpm", "2026-03-07", 1),
}


@pytest.fixture
def fleet(tmp_path, clock):
    store, random = make_store(tmp_path / "home", SETTINGS, clock), np.random.default_rng(0)
    tables = []
    for device in ("sound", "idle", "dead", "stuck", SPIKY):
        flow, soil = random.uniform(0, 30, (12, 24)), random.uniform(20, 30, (12, 24))
        flow *= device != "idle"
        if device == "dead":
            soil[4:8] = np.nan
        if device == "stuck":
            soil[2:5] = 25
        if device == SPIKY:
            flow[6, 12] = 900
        values = {"flow_lpm": flow.ravel().tolist(), "soil_moisture_pct": soil.ravel().tolist()}
        tables.append(steady(device, march(1), flow.size, 60, **values))
    add_readings(store, pa.concat_tables(tables))
    DayKeeper(store).refresh()
    return store


def failures(ran):
    fields = ("check", "device", "channel", "first", "days")
    return {tuple(failure[field] for field in fields) for failure in ran.json["failures"]}


@pytest.mark.parametrize("subject", [[], ["saved"]])
def test_the_fleets_faults_are_found(fleet, shamba, tmp_path, monkeypatch, subject):
    monkeypatch.setattr(pulls, "DAYS_AT_ONCE", 24)
    fleet.snapshots.create("saved")

    assert failures(shamba("profile", *subject, "--out", tmp_path / "p.html", "--json")) == FAULTS

    page = (tmp_path / "p.html").read_text()
    assert "&lt;b&gt;spiky" in page
    for chart in ("Days by coverage", "flow_lpm: distribution", "flow_lpm: sample days"):
        assert f'alt="Chart: {chart}"' in page


def test_a_device_is_profiled_alone(fleet, shamba, tmp_path):
    ran = shamba("profile", "--device", "dead", "--out", tmp_path / "p.html", "--json")
    assert failures(ran) == {fault for fault in FAULTS if fault[1] == "dead"}
    assert "Every day, by the hour" in (tmp_path / "p.html").read_text()
    assert "has no closed days" in shamba("profile", "--device", "typo", check=False).err
