"""The agent needs nothing but paho, and its unit runs what the manual installs."""

import subprocess
import sys
import tomllib
from pathlib import Path

import paho

from shamba_stream.enrolment import enrol
from tests.edge_agent.gateway import EXAMPLES, write_config
from tests.support.brokers import embedded
from tests.support.manual import blocks

AGENT = EXAMPLES.parent


def test_it_delivers_with_only_its_own_package_and_paho(store, tmp_path):
    project = tomllib.loads((AGENT / "pyproject.toml").read_text())["project"]
    assert project["dependencies"] == ["paho-mqtt>=2.1,<3"]
    for package in (AGENT / "shamba_edge_agent", Path(paho.__path__[0])):
        (tmp_path / package.name).symlink_to(package)
    (tmp_path / "readings.csv").write_text(blocks("agent.md", "csv")[0])

    with embedded(store) as broker:
        login = {"port": broker.port, "password": enrol(store, "gw-1", ["*"])}
        file = write_config(tmp_path, {"kind": "csv", "path": "readings.csv"}, broker=login)
        bare_python = [sys.executable, "-E", "-S", "-m", "shamba_edge_agent"]
        for command in (["check"], ["run", "--until-drained"]):
            subprocess.run([*bare_python, *command, "--config", file], cwd=tmp_path, check=True)

    assert store.sql("select flow_lpm from readings")["flow_lpm"].tolist() == [18.2]


def test_the_unit_reads_the_installed_settings_from_the_folder_that_it_can_write():
    lines = (AGENT / "shamba-agent.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line)
    settings = Path(unit["ExecStart"].split()[-1])

    assert settings.parent == Path("/var/lib", unit["StateDirectory"])
    assert f"agent.toml {settings}\n" in blocks("agent.md", "sh")[0]
