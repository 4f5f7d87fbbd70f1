import pytest

from shamba_edge_agent.backoff import Backoff
from shamba_edge_agent.cli import main
from shamba_edge_agent.config import load_config
from tests.edge_agent.gateway import EXAMPLES, write_config

CSV = {"kind": "csv", "path": "readings.csv"}


def test_the_example_loads_and_its_defaults_are_safe():
    config = load_config(EXAMPLES / "agent.toml")
    assert (config.broker.uses_tls, config.broker.port, config.trust_clock) == (True, 8883, False)
    assert config.broker.password not in repr(config)


def test_paths_are_relative_to_the_file(tmp_path):
    config = load_config(write_config(tmp_path, CSV, outbox="state/outbox.db"))
    assert config.outbox == tmp_path / "state" / "outbox.db"
    assert not config.broker.uses_tls


@pytest.mark.parametrize(
    ("sources", "settings", "message"),
    [
        ([], {}, "sources is missing. Add a [[sources]] table"),
        ([CSV], {"send_evry_s": 1}, "send_evry_s is not a setting"),
        ([CSV], {"send_every_s": "1h"}, "send_every_s must be a number"),
        ([CSV], {"gateway": "a/+/#"}, "gateway must be up to 64 letters"),
        ([CSV], {"broker": {"port": 0}}, "broker.port must be a whole number from 1 to 65535"),
        ([CSV], {"broker": {"ca_file": "absent.pem"}}, "absent.pem is not a readable PEM"),
        ([CSV, CSV], {}, 'sources has "readings.csv" twice'),
        ([{"kind": "xls"}], {}, 'sources[1].kind is "xls". Choose from csv, command, modbus'),
        ([{"kind": "command", "command": "a | b"}], {}, "command must be a list like"),
        ([CSV | {"timezone": "EAT+3"}], {}, "timezone is not a zone"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, capsys, sources, settings, message):
    assert main(["run", "--config", str(write_config(tmp_path, *sources, **settings))]) == 1
    assert message in capsys.readouterr().err


def test_waits_double_to_a_ceiling_and_differ_between_gateways():
    fleet = [Backoff(1, 900) for _ in range(200)]
    waits = [[backoff.next_wait_s() for _ in range(15)] for backoff in fleet]
    assert all(0.5 <= wait[0] <= 1 and 4 <= wait[3] <= 8 and wait[-1] <= 900 for wait in waits)
    assert max(wait[-1] for wait in waits) - min(wait[-1] for wait in waits) > 300
