"""A real Mosquitto on loopback, run with the files that `shamba mosquitto` writes."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from shamba_deploy.broker import MqttSettings
from shamba_deploy.broker.settings import OutsideSettings
from shamba_deploy.mosquitto import CONFIG_FILE, PASSWORD_FILE, write_files
from tests.support.service import eventually, free_port


class Mosquitto:
    """Admits the gateways enrolled in a store. `extra` lines override the written settings."""

    def __init__(self, store, folder: Path, *, extra: str = "", **listener):
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if self._program is None:
            pytest.skip("Mosquitto is not installed: apt install mosquitto")
        self._store, self._folder, self._extra = store, folder, extra
        self._process = None
        self.port = free_port()
        self._settings = MqttSettings(port=self.port, **listener)
        self.link = OutsideSettings(
            host="127.0.0.1", port=self.port, password_file=folder / PASSWORD_FILE
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def toml(self):
        """The lines of shamba.toml that make `shamba up` use this broker."""
        return (
            f'[mqtt.outside]\nhost = "127.0.0.1"\nport = {self.port}\n'
            f'password_file = "{self.link.password_file}"\n'
        )

    def start(self):
        self._write()
        with (self._folder / "log").open("a") as log:
            command = [self._program, "-c", str(self._folder / CONFIG_FILE)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(self._listens)

    def reload(self):
        """Bring passwords up to date with the enrolments, as an operator would."""
        self._write()
        log = self._folder / "log"
        reloads = log.read_text().count("Reloading config")
        self._process.send_signal(signal.SIGHUP)
        eventually(lambda: log.read_text().count("Reloading config") > reloads)

    def stop(self, how=signal.SIGTERM):
        if self._process:
            self._process.send_signal(how)
            self._process.wait()
            self._process = None

    def _write(self):
        write_files(self._store, self._settings, self._folder)
        with (self._folder / CONFIG_FILE).open("a") as config:
            # Started as root it would become another user, who cannot read the test's folder.
            config.write(f"user root\n{self._extra}\n")

    def _listens(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
