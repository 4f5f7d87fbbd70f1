"""`shamba enroll` and `shamba revoke`, for one gateway and for a file of them."""

import subprocess

import pytest

from shamba_edge_agent.config import load_config
from shamba_stream.enrolment import Roster
from tests.edge_agent.gateway import AGENT_COMMAND
from tests.support.brokers import embedded

KEY = "000102030405060708090a0b0c0d0e0f"


def test_a_password_opens_the_named_devices_and_is_not_kept(store, shamba):
    login = shamba("enroll", "gw-1", "--device", "pump-1?", "probe[1]", "--device", "x", "--json")

    gateway = Roster(store).log_in(login.json["username"], login.json["password"])
    allowed = ["pump-17", "probe1", "probe[1]", "x"]
    devices = [*allowed, "pump-1", "pump-170", "PUMP-17", "pump-17\n", "xx"]
    assert list(filter(gateway.may_report, devices)) == allowed
    assert login.json["password"].encode() not in (store.home / "control.db").read_bytes()


@pytest.mark.parametrize("name", ["../x", "a/+/#", "'; drop", "a:b", "shamba@intake", "x" * 65])
def test_a_name_that_could_leave_its_topics_is_refused(store, shamba, name):
    assert "cannot name a gateway" in shamba("enroll", name, "--device", "*", check=False).err
    assert list(Roster(store)) == []


def test_enrolling_twice_never_cuts_a_gateway_off_by_accident(store, shamba):
    first = shamba("enroll", "gw", "--device", "a", "--json").json["password"]
    assert "--keep-password" in shamba("enroll", "gw", "--device", "b", check=False).err

    shamba("enroll", "gw", "--device", "b", "--keep-password")
    assert Roster(store).log_in("gw", first).devices == ("b",)

    shamba("enroll", "gw", "--device", "b", "--new-password")
    assert Roster(store).log_in("gw", first) is None


def test_a_revoked_name_can_be_enrolled_anew_and_an_unknown_one_is_reported(store, shamba):
    old = shamba("enroll", "gw", "--device", "a", "--json").json["password"]
    shamba("revoke", "gw")
    new = shamba("enroll", "gw", "--device", "a", "--json").json["password"]

    assert [bool(Roster(store).log_in("gw", password)) for password in (old, new)] == [False, True]
    assert "'wg' is not enrolled" in shamba("revoke", "wg", check=False).err


@pytest.fixture
def installers_list(tmp_path):
    lines = [f"gw-{n},pump-{n} probe-{n}" for n in range(200)]
    lines[10], lines[20], lines[30] = "gw/10,pump-10", "gw-20,", "gw-30,pump-29"
    path = tmp_path / "gateways.csv"
    path.write_text("\n".join(["Gateway,Devices", *lines]))
    return path


def test_a_file_with_bad_rows_names_them_and_enrols_nothing(store, shamba, installers_list):
    out = store.home / "configs"
    refusal = shamba("enroll", "--from", installers_list, "--out", out, check=False)

    assert refusal.code == 1
    assert all(f"row {row}:" in refusal.err for row in (12, 22, 32))
    assert "pump-29 already belongs to gw-29" in refusal.err
    assert (list(Roster(store)), out.exists()) == ([], False)


def test_the_good_rows_can_go_first_and_the_mended_ones_later(store, shamba, installers_list):
    command = ["enroll", "--from", installers_list, "--out", store.home / "configs", "--json"]
    assert len(shamba(*command, "--skip-bad-rows").json["enrolled"]) == 197
    lines = [f"gw-{n},{kind}-{n}" for kind in ("pump", "probe") for n in range(200)]
    installers_list.write_text("\n".join(["gateway,device", *lines]))

    assert shamba(*command).json["enrolled"] == ["gw-10", "gw-20", "gw-30"]

    roster = Roster(store)
    for n in range(200):
        path = store.home / "configs" / f"gw-{n}.toml"
        broker = load_config(path).broker
        assert roster.log_in(broker.username, broker.password).may_report(f"probe-{n}")
        assert path.stat().st_mode & 0o077 == 0


def test_nothing_is_enrolled_if_the_passwords_cannot_be_saved(store, shamba, installers_list):
    options = ["--from", installers_list, "--skip-bad-rows", "--out", installers_list / "folder"]

    assert "Cannot write" in shamba("enroll", *options, check=False).err
    assert list(Roster(store)) == []


def test_a_file_can_carry_openpaygo_keys(store, shamba, tmp_path):
    path = tmp_path / "units.csv"
    path.write_text(f"serial_number;secret_key\n00123;{KEY}\n00124;{KEY[1:]}\n")

    outcome = shamba("enroll", "--from", path, "--out", tmp_path, "--skip-bad-rows", "--json").json

    gateway = Roster(store).get("00123")
    assert (gateway.devices, gateway.openpaygo_key) == (("00123",), bytes.fromhex(KEY))
    assert [skipped["row"] for skipped in outcome["skipped"]] == [3]


def test_configs_point_at_the_public_name_with_tls_and_the_given_sources(store, shamba, tmp_path):
    settings = '[mqtt]\nhost = "0.0.0.0"\nbehind_tls_proxy = true\n'
    (store.home / "shamba.toml").write_text(settings)
    sources = tmp_path / "sources.toml"
    sources.write_text('[[sources]]\nkind = "csv"\nname = "{device}"\npath = "log.csv"')
    command = ["enroll", "gw", "--device", 'pump "1"', "--out", tmp_path, "--sources", sources]
    assert "public_host" in shamba(*command, check=False).err

    public = 'public_host = "mqtt.example.org"\npublic_port = 8883'
    (store.home / "shamba.toml").write_text(settings + public)
    shamba(*command)

    config = load_config(tmp_path / "gw.toml")
    assert (str(config.broker), config.broker.uses_tls) == ("mqtt.example.org:8883", True)
    assert config.sources[0].name == 'pump "1"'


def test_a_written_config_runs_the_agent_and_its_readings_are_accounted_for(
    store, shamba, tmp_path
):
    readings = [f"pump-1,2026-05-01T06:{minute:02}:00Z,{minute - 2}" for minute in range(30)]
    (tmp_path / "readings.csv").write_text("\n".join(["device,t,flow_lpm", *readings, ""]))
    with embedded(store) as broker:
        (store.home / "shamba.toml").write_text(f"[mqtt]\nport = {broker.port}")
        shamba("enroll", "gw", "--device", "pump-1", "--out", tmp_path)
        agent = [AGENT_COMMAND, "run", "--config", tmp_path / "gw.toml", "--until-drained"]
        subprocess.run(agent, check=True)

    [row] = shamba("fleet", "--json").json
    assert row["reported_at"] is not None
    assert (row["sampled"], row["stored"], row["rejected"], row["missing"]) == (30, 28, 2, 0)
