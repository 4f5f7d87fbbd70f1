"""The Dockerfile, the Compose files and the systemd units, as far as they run without an engine."""

import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
import yaml

from shamba_deploy.cli import main
from tests.support.compose import DEPLOY, prepared, services_of

ROOT = DEPLOY.parent


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("deploy"))


def test_compose_accepts_the_file_but_not_without_passwords(compose):
    command = [tool("docker-compose"), "--profile", "tools"]
    accepted = run(*command, "config", cwd=compose)
    assert accepted.returncode == 0, accepted.stderr
    assert yaml.safe_load(accepted.stdout)["services"].keys() == services_of(compose).keys()
    refused = run(*command, "--env-file", os.devnull, "config", cwd=compose)
    assert refused.returncode != 0
    assert "run ./prepare.sh first" in refused.stderr


def test_each_installation_has_its_own_secrets_and_keeps_them(compose, tmp_path):
    other = prepared(tmp_path, "192.0.2.7")
    ours, theirs = (set((folder / ".env").read_text().split()) for folder in (compose, other))
    assert [line.partition("=")[0] for line in ours & theirs] == ["SHAMBA_USER"]
    for secret in (".env", "ca.key", "home/broker/key.pem", "home/metrics.token"):
        assert (other / secret).stat().st_mode & 0o077 == 0
    again = run(other / "prepare.sh", "192.0.2.7")
    assert "Nothing was changed" in again.stderr
    assert set((other / ".env").read_text().split()) == theirs
    assert "Give the name" in run(other / "prepare.sh", "a/b").stderr


@pytest.mark.parametrize("name", ["mqtt.example.org", "mosquitto"])
def test_gateways_and_the_bridge_trust_the_brokers_certificate(compose, name):
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server.load_cert_chain(compose / "home/broker/cert.pem", compose / "home/broker/key.pem")
    client = ssl.create_default_context(cafile=compose / "home/ca.pem")
    client.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13.
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    caller = client.wrap_bio(down, up, server_hostname=name)
    for end in (caller, server.wrap_bio(up, down, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    caller.do_handshake()


def test_only_mqtt_over_tls_is_open_to_other_machines(compose):
    ports = [port for service in services_of(compose).values() for port in service.get("ports", [])]
    assert [port for port in ports if not port.startswith("127.0.0.1:")] == ["8883:8883"]


def test_no_service_runs_as_root_or_mounts_what_is_not_there(compose):
    assert re.search(r"^USER 10001", (DEPLOY / "Dockerfile").read_text(), re.M)
    for service in services_of(compose).values():
        if binds := [volume for volume in service["volumes"] if volume.startswith(".")]:
            assert not service["user"].startswith("0:")
            assert all((compose / volume.partition(":")[0]).exists() for volume in binds)


def test_the_images_extras_bring_no_torch():
    (extras,) = re.findall(r"/source\[(.*)]", (DEPLOY / "Dockerfile").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"]]
    wanted += [r for extra in extras.split(",") for r in project["optional-dependencies"][extra]]
    assert [r for r in wanted if "faust" in r]
    assert not [r for r in wanted if "torch" in r]


@pytest.fixture
def units(tmp_path):
    """The units, for this environment's `shamba` and with their folders under tmp_path."""
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/shamba/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text.replace("/var/lib/", f"{tmp_path}/"))
    return sorted(tmp_path.iterdir())


def test_systemd_accepts_the_units(units):
    ran = run(tool("systemd-analyze"), "verify", "--recursive-errors=no", *units)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_the_nightly_backup_restores_and_keeps_a_week(units, tmp_path, monkeypatch):
    unit = dict(re.findall(r"^(\w+)=(.*)", (tmp_path / "shamba-backup.service").read_text(), re.M))
    monkeypatch.setenv(*unit["Environment"].split("="))
    for name in unit["StateDirectory"].split():
        (tmp_path / name).mkdir()
    backups = tmp_path / "shamba-backups"
    for name, days in {"shamba-old.zip": 7.1, "shamba-0-recent.zip": 6.1, "notes.txt": 99}.items():
        (backups / name).touch()
        os.utime(backups / name, (time.time() - days * 86400,) * 2)
    assert main(["enroll", "gw-1", "--device", "pump-1"]) == 0

    assert main(shlex.split(unit["ExecStart"])[1:]) == 0
    run(*shlex.split(unit["ExecStartPost"]), check=True)

    notes, recent, new = sorted(backups.iterdir())
    assert (notes.name, recent.name) == ("notes.txt", "shamba-0-recent.zip")
    assert main(["--home", str(tmp_path / "restored"), "restore", str(new)]) == 0
    assert main(["revoke", "gw-1"]) == 0
