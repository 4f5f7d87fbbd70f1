"""Fleet state and the account of readings, on a real store."""

from datetime import timedelta

import pyarrow as pa
import pytest

from shamba_edge_agent.wire.health import Account, Health, SourceHealth
from shamba_featurestore.days import Position, add_days, compute_days
from shamba_featurestore.fleet.accounts import device_accounts
from shamba_featurestore.fleet.devices import device_states
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_featurestore.imports import import_assignments, import_customers
from shamba_featurestore.readings import add_readings, readings_table
from shamba_stream.enrolment import enrol, revoke
from shamba_stream.logbook import Logbook
from tests.support.homes import steady


def by(name, table):
    return {row[name]: row for row in table.to_pylist()}


def arrive(store, device, count, *, ago, **channels):
    """Store readings a minute apart that end `ago` before now, as if they had just come."""
    start = store.now() - ago - timedelta(minutes=count - 1)
    rows = steady(device, start, count, every_minutes=1, **channels)
    add_readings(store, rows.append_column("known_at", pa.array([store.now()] * count)))


def report(store, devices, outbox="box-1", **changes):
    accounts = {device: Account(sum(counts), *counts) for device, counts in devices.items()}
    health = Health("1.0", outbox, "good", 4096, 0, 90_000, accounts, {})._replace(**changes)
    logbook = Logbook(store)
    logbook.health("gw-1", health, store.now())
    logbook.write()


def account(store):
    row = by("device", device_accounts(store))["pump"]
    return {name: row[name] for name in row if name not in ("device", "reported_at") and row[name]}


def test_each_state_follows_the_latest_reading(store):
    enrol(store, "gw-1", ["pump-*", "new"])
    recently = timedelta(minutes=5)
    arrive(store, "pump-running", 2, ago=recently, flow_lpm=[0.0, 12.0], locked=[1.0, 0.0])
    arrive(store, "pump-idle", 2, ago=recently, flow_lpm=[12.0, 0.0])
    arrive(store, "pump-no-meter", 1, ago=recently, power_w=300.0)
    arrive(store, "pump-locked", 2, ago=recently, flow_lpm=0.0, locked=[1.0, None])
    arrive(store, "pump-faulty", 1, ago=recently, flow_lpm=0.0, fault=1.0)
    arrive(store, "pump-offline", 1, ago=timedelta(hours=7), flow_lpm=12.0)

    states = by("device", device_states(store))

    assert {device: row["state"] for device, row in states.items()} == {
        "new": "offline",
        "pump-faulty": "faulty",
        "pump-idle": "idle",
        "pump-locked": "locked",
        "pump-no-meter": "running",
        "pump-offline": "offline",
        "pump-running": "running",
    }
    assert states["pump-idle"]["last_seen"] == store.now() - recently
    assert states["new"]["silence"] == "never"
    assert {row["gateway"] for row in states.values()} == {"gw-1"}
    assert [device for device, row in states.items() if row["visit"]] == ["pump-faulty"]


def test_a_county_outage_sends_nobody_out_and_a_lone_silence_does(store):
    devices = [f"{region}-{n}" for region in ("kitui", "meru") for n in range(4)]
    regions = [device.split("-")[0] for device in devices]
    import_customers(store, pa.table({"customer": devices, "region": regions}))
    import_assignments(store, pa.table({"device": devices, "customer": devices}))
    now, fell_silent = store.now(), store.now() - timedelta(days=14)
    last = {d: fell_silent if d.startswith("kitui") or d == "meru-0" else now for d in devices}
    add_readings(store, pa.concat_tables(steady(d, t, 1, flow_lpm=0.0) for d, t in last.items()))
    day = store.calendar.day_of(fell_silent)
    days = compute_days(store, first_day=day, last_day=day)
    add_days(store, days, Position(now, day), completes=True)

    states = by("device", device_states(store))

    assert {states[f"kitui-{n}"]["silence"] for n in range(4)} == {"outage"}
    assert "4 devices in kitui" in states["kitui-0"]["reason"]
    assert (states["meru-0"]["silence"], states["meru-0"]["last_seen"]) == ("alone", fell_silent)
    assert [row["customer"] for row in states.values() if row["visit"]] == ["meru-0"]


def test_the_account_meets_the_agents_count_and_follows_the_backlog(store, clock):
    for _ in range(2):
        arrive(store, "pump", 10, ago=timedelta(hours=5), flow_lpm=[5.0] * 8 + [-1.0] * 2)
    report(store, {"pump": (10, 30, 4)})
    assert account(store) == {"sampled": 44, "stored": 8, "rejected": 2, "pending": 30, "lost": 4}

    clock.advance(minutes=1)
    arrive(store, "pump", 25, ago=timedelta(hours=1), flow_lpm=5.0)
    assert account(store) == {"sampled": 44, "stored": 33, "rejected": 2, "pending": 5, "lost": 4}


def test_readings_with_a_receipt_that_the_store_lacks_show_as_missing(store, clock):
    arrive(store, "pump", 10, ago=timedelta(hours=5), flow_lpm=5.0)
    report(store, {"pump": (10, 0, 0)})
    readings_table(store).rewrite(lambda rows: rows.slice(3))
    clock.advance(hours=1)
    arrive(store, "pump", 5, ago=timedelta(0), flow_lpm=5.0)

    assert account(store) == {"sampled": 15, "stored": 12, "missing": 3}


def test_a_new_outbox_adds_to_the_account_of_the_old(store):
    arrive(store, "pump", 15, ago=timedelta(hours=1), flow_lpm=5.0)
    report(store, {"pump": (10, 0, 2)})
    report(store, {"pump": (5, 1, 0)}, outbox="box-2")

    assert account(store) == {"sampled": 18, "stored": 15, "pending": 1, "lost": 2}


def test_gateways_show_health_and_data_use_by_month(store, clock):
    enrol(store, "gw-1", ["pump"])
    enrol(store, "gw-2", ["other"])
    revoke(store, "gw-2")
    logbook = Logbook(store)
    for days, size in ((0, 700), (31, 100), (0, 20)):
        clock.advance(days=days)
        logbook.traffic("gw-1", size, seen_at=clock.now)
        logbook.write()
    report(store, {"pump": (0, 7, 0)}, clock="unknown", sources={"bus": SourceHealth(3, "timeout")})

    first, second = gateway_states(store).to_pylist()

    assert (first["bytes_last_month"], first["bytes_this_month"]) == (700, 120)
    assert (first["last_seen"], first["pending"]) == (clock.now, 7)
    assert first["problem"] == "bus: timeout; its clock is not set"
    assert (second["revoked"], second["last_seen"]) == (True, None)


@pytest.mark.parametrize("options", [[], ["--visits"], ["--gateways"]])
def test_the_command_lists_an_empty_fleet(store, shamba, options):
    assert shamba("fleet", *options, "--json").json == []
    assert "no rows" in shamba("fleet", *options).out


def test_the_command_shows_states_and_an_account_that_adds_up(store, shamba):
    enrol(store, "gw-1", ["pump", "'; drop"])
    arrive(store, "pump", 10, ago=timedelta(0), flow_lpm=5.0)
    report(store, {"pump": (10, 30, 4)})

    assert "44 sampled = 10 stored + 30 pending + 0 rejected + 4 lost" in shamba("fleet").out
    assert [row["sampled"] for row in shamba("fleet", "'; drop", "--json").json] == [0]
    assert "it has lost 4 readings" in shamba("fleet", "--gateways").out
    assert "no device 'nobody'" in shamba("fleet", "nobody", check=False).err
