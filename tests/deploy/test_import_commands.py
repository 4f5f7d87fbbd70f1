"""`shamba import`, `book` and `labels`, as their users run them."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from shamba_featurestore.imports import import_readings
from tests.featurestore.book.test_payments import LOANS, ROWS, statement
from tests.support.homes import make_store, steady

READINGS = "device,t,flow_lpm,locked\n007,2026-03-01 09:00,10,no\n007,2026-03-01 09:15,20,yes\n"

LOGGER_OPTIONS = {
    "hobo_soil_childs.csv": ["--time", "Date Time, GMT-07:00", "--map", "3=x"],
    "toa5_soilvue.dat": ["--time", "TIMESTAMP", "--map", "VWC_30cm=x"],
    "zentra_noble.csv": ["--time", "Timestamp", "--map", "6=x"],
    "thingspeak_irrigation_motor.csv": ["--time", "created_at", "--map", "Moisture=x"],
    "tomst_tms_decimal_comma.csv": ["--time", "2", "--map", "4=x"],
    "uscrn_sentinels.csv": [
        *("--time", "LST_DATE", "--map", "SOIL_MOISTURE_5_DAILY=x"),
        *("--missing", "-99", "--missing", "-9999"),
    ],
    "ismn_narbonne.stm": ["--time", "1", "--time", "2", "--map", "3=x"],
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "in.csv"
        path.write_text(text)
        return path

    return save


def rows(shamba, query):
    return [tuple(row.values()) for row in shamba("sql", query, "--json").json]


@pytest.mark.parametrize("name", LOGGER_OPTIONS)
def test_a_loggers_own_export_imports_by_options_alone(shamba, tmp_path, public_data, name):
    folder = public_data / "logger-files"
    (expected,) = (
        e for e in json.loads((folder / "expected.json").read_bytes()) if e["file"] == name
    )
    store = make_store(tmp_path / "home", '[channels.x]\nkind = "gauge"')

    report = shamba(
        "import", "readings", folder / name, "--device", "d", *LOGGER_OPTIONS[name], "--json"
    )

    assert sum(report.json["counts"].values()) == expected["rows"]
    found = store.sql("select t, x from readings order by t")
    assert len(found) == expected["valid_values"]
    assert found["x"].mean() == pytest.approx(expected["mean"], abs=1e-6)
    first, last = (datetime.fromisoformat(expected[key]) for key in ("first_time", "last_time"))
    zone = first.tzinfo or ZoneInfo(store.settings.timezone)
    assert found["t"].iloc[-1] <= last.replace(tzinfo=zone)
    if expected["valid_values"] == expected["rows"]:
        assert list(found["t"].iloc[[0, -1]]) == [t.replace(tzinfo=zone) for t in (first, last)]


def test_days_are_up_to_date_on_return_and_a_second_import_changes_nothing(shamba, saved):
    for _ in range(2):
        assert "2 stored" in shamba("import", "readings", saved(READINGS)).out
        days = rows(shamba, "select device, day, n_readings, flow_lpm_mean from device_days")
        assert days == [("007", "2026-03-01", 2, 15)]
    assert rows(shamba, "select locked from readings order by t") == [(0,), (1,)]


def test_only_a_correction_restores_an_earlier_value(shamba, saved):
    for text, options, flow in [
        (READINGS, [], 20),
        (READINGS.replace("20,yes", "30,yes"), [], 30),
        (READINGS, [], 30),
        (READINGS, ["--correct"], 20),
    ]:
        shamba("import", "readings", saved(text), *options)
        assert rows(shamba, "select flow_lpm_max from device_days") == [(flow,)]


def test_a_bad_row_stops_the_import_unless_skipped(shamba, saved, tmp_path):
    path = saved(READINGS + "007,2026-03-01 09:30,lots,no\n")

    refused = shamba("import", "readings", path, check=False)
    trial = shamba("import", "readings", path, "--skip-bad-rows", "--dry-run")

    assert refused.code == 1
    assert 'in.csv, row 4: flow_lpm "lots" is not a number' in refused.err
    assert "2 stored, 0 rejected, 1 bad. Dry run" in trial.out
    assert not (tmp_path / "home").exists()
    assert "Skipped row 4" in shamba("import", "readings", path, "--skip-bad-rows").out
    assert rows(shamba, "select count(*) from readings") == [(2,)]


def test_a_value_may_carry_its_channels_unit_and_no_other(shamba, saved):
    text = "device,t,soil_moisture_pct,soil_temp_c\np,2026-03-01 09:00,31.5%,21 °C\n"
    shamba("import", "readings", saved(text))
    assert rows(shamba, "select soil_moisture_pct, soil_temp_c from readings") == [(31.5, 21)]
    refused = shamba("import", "readings", saved(text.replace("°C", "°F")), check=False)
    assert "is not a number" in refused.err


def test_a_cell_cannot_write_to_the_terminal(shamba, saved):
    text = "loan,customer,kind,start,instalment,financed\nL,c,\x1b[2J,2026-01-01,1,10"
    assert r'kind is "\x1b[2J"' in shamba("import", "loans", saved(text), check=False).err


def test_every_row_is_accounted_for(shamba, saved):
    extra = ["09:15,15,", "09:30,-5,no", "09:45,,"]
    path = saved(READINGS + "".join(f"007,2026-03-01 {row}\n" for row in extra))

    report = shamba("import", "readings", path, "--json").json

    assert report["counts"] == {"stored": 2, "rejected": 1, "repeated": 1, "without_values": 1}
    notes = " ".join(report["notes"])
    assert "such as row 4. The later value was kept" in notes
    assert "row 5: flow_lpm is out of range" in notes
    assert rows(shamba, "select flow_lpm, locked from readings order by t")[1] == (15, 1)
    assert rows(shamba, "select device from rejects") == [("007",)]


def test_a_file_too_long_to_keep_in_memory_is_stored_whole(store, tmp_path, monkeypatch):
    for name in (
        "files.sources.BATCH_ROWS",
        "imports.readings.BATCH_ROWS",
    ):
        monkeypatch.setattr(f"shamba_featurestore.{name}", 40)
    table = steady("p", datetime(2026, 3, 1, tzinfo=UTC), 100, flow_lpm=list(range(100)))
    pq.write_table(table, tmp_path / "long.parquet")
    steps = []

    import_readings(store, tmp_path / "long.parquet", progress=lambda *step: steps.append(step))

    assert store.sql("select sum(flow_lpm) as n from readings")["n"][0] == 4950
    assert steps[2:4] == [("Checking", 100, None), ("Storing", 40, 100)]


@pytest.mark.parametrize(
    ("text", "options", "advice"),
    [
        ("t,flow_lpm\n2026-03-01,1", [], "--device ID"),
        ("device,when,flow_lpm\na,2026-03-01,1", [], "--time COL"),
        ("device,t,kwh\na,2026-03-01,1", [], "--map COL=CHANNEL"),
        ("device,t,flow_lpm\n", [], "no rows"),
        (READINGS, ["--map", "locked=kwh"], '"kwh" is not a channel'),
        (READINGS, ["--map", "9=power_w"], "1 to 4"),
        (READINGS, ["--map", "power_w"], "COL=CHANNEL"),
        (READINGS, ["--timezone", "Mars/Olympus"], "not a time zone"),
        (READINGS, ["--dayfirst", "--monthfirst"], "Pass one"),
    ],
)
def test_a_layout_that_cannot_be_read_gets_the_option_that_mends_it(
    shamba, saved, text, options, advice
):
    refused = shamba("import", "readings", saved(text), *options, check=False)
    assert refused.code == 1
    assert advice in refused.err


def test_an_officer_reconciles_two_overlapping_statements_and_a_scientist_labels(shamba, saved):
    shamba(
        "import",
        "customers",
        saved("customer,name,county,crop name\namina,Amina,Embu,maize"),
        "--survey",
        "crop name",
    )
    shamba("import", "assignments", saved("device,customer\npump-1,amina"))
    shamba("import", "loans", saved(LOANS))
    shamba("import", "payments", saved(statement(ROWS[2:])))
    assert "Held for review: 1" in shamba("import", "payments", saved(statement(ROWS[:4]))).out

    (held,) = shamba("book", "held", "--json").json
    assert (held["receipt"], held["perhaps"]) == ("RC", ["L-1"])
    assert "500.25" in shamba("book", "resolve", "RC", "--loan", "L-1").out
    assert shamba("book", "reconcile", "--to", "2026-02-06", "--json").json[-1] == {
        "period": "all",
        "payments": 3,
        "received": 2450.25,
        "matched": 1750.25,
        "held": 0,
        "reversed": 700,
        "dismissed": 0,
    }
    (loan,) = shamba(
        "book", "standing", "amina", "--as-of", "2026-03-01", "--hindsight", "--json"
    ).json
    assert (loan["paid"], loan["days_unpaid"]) == (1750.25, 10)
    assert rows(
        shamba,
        "select region, crop_name, paid from customers natural join loan_standing where paid > 0",
    ) == [("Embu", "maize", 1750.25)]

    early = shamba("labels", "make", "--as-of", "2026-02-10", check=False)
    assert "runs past the book's last payment" in early.err
    made = shamba(
        "labels",
        "make",
        "--as-of",
        "2026-02-10",
        "--threshold",
        "30",
        "--through",
        "2026-09-01",
        "--json",
    ).json
    assert rows(shamba, "select customer, label, rule from labels") == [("amina", 1, made["rule"])]
    shamba("import", "labels", saved("customer,label\namina,0"))
    assert rows(shamba, "select label from labels") == [(0,)]
    shamba("labels", "use", made["rule"])
    assert [s["in_use"] for s in shamba("labels", "list", "--json").json] == [False, True]
