"""What a field engineer does, by the manual."""

import shlex
import tomllib

from shamba_deploy.broker import MqttSettings
from shamba_edge_agent.cli import main as agent
from shamba_featurestore import Store
from shamba_stream.enrolment import Roster
from tests.stream.payloads import T, reasons, stored
from tests.support.brokers import embedded
from tests.support.homes import make_store
from tests.support.manual import blocks, needs, shell_examples
from tests.support.service import Service


@needs("curl")
def test_other_makers_devices_connect_as_the_manual_shows(tmp_path, shamba):
    store = make_store(tmp_path / "home", blocks("device-payloads.md", "toml")[0])
    first, *examples = shell_examples("device-payloads.md")
    with Service(store.home) as service:
        password = shamba(*shlex.split(first.command)[1:], "--json").json["password"]
        for example in examples:
            if example.program == "shamba":
                shamba(*shlex.split(example.command)[1:])
            elif example.program == "curl":
                example.run(PASSWORD=password, http_port=service.http_port)

    assert stored(store, "device <> 'soil-4'") == [
        ("A1", T - 300, {"flow_lpm": 17.5}),
        ("A1", T, {"flow_lpm": 18.2}),
        ("pump-17", T + 600, {"flow_lpm": 17.9}),
        ("pump-17", T + 900, {"flow_lpm": 15}),
        ("soil-1", 1_772_345_100.656299, {"soil_moisture_pct": 47.94, "soil_temp_c": 30.11}),
    ]
    assert stored(store, "device = 'soil-4'")[0][2] == {"soil_moisture_pct": 31.4}
    assert reasons(store) == []


def test_the_gateways_page_runs_from_top_to_bottom(store, shamba, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gateways.csv").write_text(blocks("gateways.md", "csv")[0])

    for example in shell_examples("gateways.md"):
        shamba(*shlex.split(example.command.replace("$SHAMBA_HOME", "home"))[1:])

    assert [gateway.name for gateway in sorted(Roster(store), key=str)] == ["gw-1", "gw-2"]
    public, outside = (tomllib.loads(text)["mqtt"] for text in blocks("gateways.md", "toml"))
    MqttSettings(**public).check("mqtt")
    assert (store.home / MqttSettings(**outside).outside.password_file).exists()


def test_a_wrong_pattern_is_mended_and_a_restored_home_takes_the_gateway_back(tmp_path, shamba):
    store, config = make_store(tmp_path / "home"), tmp_path / "gw.toml"

    def log_and_send(first, last):
        rows = [f"pump-1,{T + 300 * n},{n}" for n in range(first, last)]
        (tmp_path / "readings.csv").write_text("\n".join(["device,t,flow_lpm", *rows, ""]))
        assert agent(["run", "--config", str(config), "--until-drained"]) == 0

    def account(home):
        (row,) = shamba("fleet", "pump-1", "--home", home, "--json").json
        return {name: row[name] for name in ("stored", "rejected", "missing") if row[name]}

    with embedded(store) as broker:
        (store.home / "shamba.toml").write_text(f"[mqtt]\nport = {broker.port}")
        shamba("enroll", "gw", "--device", "pmup-*", "--out", tmp_path)
        log_and_send(0, 20)
        assert account(store.home) == {"rejected": 20}
        shamba("enroll", "gw", "--device", "pump-*", "--keep-password")
        shamba("rejects", "replay")
        shamba("backup", tmp_path / "last-night")
        log_and_send(20, 25)
    assert account(store.home) == {"stored": 25}
    (gateway,) = shamba("fleet", "--gateways", "--json").json
    assert gateway["wire_bytes"] > 0 < gateway["bytes_this_month"]

    restored = tmp_path / "restored"
    shamba("restore", tmp_path / "last-night", "--home", restored)
    with embedded(Store(restored)) as again:
        config.write_text(config.read_text().replace(f"= {broker.port}", f"= {again.port}"))
        log_and_send(25, 35)
    # What had its receipt after the backup is gone, and the account says so.
    assert account(restored) == {"stored": 30, "missing": 5}
