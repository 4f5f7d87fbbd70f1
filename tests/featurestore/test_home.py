"""Opening a home: its settings, its stamp, and changes to either."""

import pytest

from shamba_featurestore import ShambaError, Store, upkeep
from shamba_featurestore.readings import add_readings
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import make_store, steady

ONE_CHANNEL = '[channels.kwh]\nkind = "amount"\n'


@pytest.fixture
def meter(tmp_path):
    store = make_store(tmp_path / "home", ONE_CHANNEL)
    add_readings(store, steady("m", "2026-03-01T00:00+03:00", 96, kwh=1.0))
    DayKeeper(store).refresh()
    return store


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezon = 'UTC'", "timezon: no such setting"),
        ("timezone = 'Nairobi'", "'Nairobi' is not a zone name"),
        ("slot_minutes = 7", "7 does not divide a day"),
        ("timezone = ", "is not valid TOML"),
        ("[channels.x]\nkind = 'level'", "channels.x.kind: Input should be 'gauge'"),
        ("[channels.x]\nmin = 2\nmax = 1", "min 2 is above max 1"),
        ("[channels.day]", "built-in column"),
        ('[channels."a b"]', "must be a letter"),
        ("[channels.a]\n[channels.A]", "more than one channel"),
        ("[storage]\nurl = 'ftp://x'", "storage.url"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    with pytest.raises(ShambaError, match=message):
        make_store(tmp_path, text)


def test_a_listed_lock_channel_is_still_kept_from_models(tmp_path):
    store = make_store(tmp_path, "[channels.locked]\nkind = 'state'")
    assert not store.settings.channels["locked"].model_input


def test_reading_creates_nothing_and_a_mistyped_home_is_no_empty_fleet(tmp_path):
    with pytest.raises(ShambaError, match="There is no home at"):
        Store(tmp_path / "typo").sql("from readings")
    assert Store(tmp_path).sql("from readings, device_days, scores, rejects").empty
    assert not list(tmp_path.iterdir())


def test_a_new_home_is_private(tmp_path):
    add_readings(Store(tmp_path / "new"), steady("p", "2026-03-01T00:00Z", 1, flow_lpm=1.0))
    assert (tmp_path / "new").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [(f"timezone = 'UTC'\n{ONE_CHANNEL}", "days in Africa/Nairobi"), ("[channels.v]", "out kwh")],
)
def test_settings_that_would_misread_the_readings_are_refused(meter, text, message):
    with pytest.raises(ShambaError, match=message):
        make_store(meter.home, text)


def test_a_home_from_a_later_release_is_refused(meter):
    (meter.home / "home.json").write_text('{"format": 2}')
    with pytest.raises(ShambaError, match="format 2"):
        Store(meter.home)


def test_a_new_channel_or_slot_length_rebuilds_the_days(meter):
    store = make_store(meter.home, f"slot_minutes = 60\n{ONE_CHANNEL}[channels.volts]")
    with pytest.raises(ShambaError, match="shamba score"):
        store.sql("from device_days")
    add_readings(store, steady("m", "2026-03-02T00:00+03:00", 96, volts=230.0))
    DayKeeper(store).refresh()
    upkeep.compact(meter)  # A process that still has the old settings must lose no column.
    DayKeeper(store).refresh()
    upkeep.compact(store)

    days = store.arrow("select kwh_total, volts_mean from device_days order by day")
    assert days.to_pydict() == {"kwh_total": [96, None], "volts_mean": [None, 230]}
    assert len(list(store.home.glob("tables/days-*/*.parquet"))) == 1


def test_sql_prints_rows_with_iso_times(shamba, meter):
    query = "select day, min(t) as t, sum(kwh) as kwh, 'nan'::double as x from readings group by 1"
    assert shamba("sql", query, "--json").json == [
        {"day": "2026-03-01", "t": "2026-02-28T21:00:00+00:00", "kwh": 96, "x": None}
    ]
    assert "[red]\\x1b" in shamba("sql", "select '[red]' || chr(27) as text").out


@pytest.mark.parametrize(
    ("query", "message"), [("from reading", "The views are: readings"), ("selec 1", "syntax error")]
)
def test_a_bad_query_gets_one_message(shamba, meter, query, message):
    ran = shamba("sql", query, check=False)
    assert (ran.code, ran.out) == (1, "")
    assert message in ran.err
