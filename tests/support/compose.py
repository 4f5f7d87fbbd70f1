"""The services of deploy/compose, run as local processes.

Commands, environments, mounts and settings are read from those files, after the real prepare.sh.
Only addresses change, and each process gets a folder of its own in place of a container's root.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
import yaml

from tests.support.homes import make_store
from tests.support.service import Service, eventually, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"


def prepared(folder, public_host="mqtt.example.org"):
    """Copy the files into a folder and run prepare.sh. Give the copy of deploy/compose."""
    for name in ("compose", "prometheus"):
        private = shutil.ignore_patterns(".env", "ca.key", "files", "home")
        shutil.copytree(DEPLOY / name, folder / name, ignore=private)
    subprocess.run([folder / "compose/prepare.sh", public_host], check=True, capture_output=True)
    return folder / "compose"


def services_of(folder):
    """Read a prepared folder's services, with the values of its .env in place."""
    secrets = dict(line.split("=") for line in (folder / ".env").read_text().splitlines())
    text = (folder / "compose.yaml").read_text()
    return yaml.safe_load(re.sub(r"\$\{(\w+):\?.*?}", lambda m: secrets[m[1]], text))["services"]


class Stack:
    """Stands on a test's own Kafka (`host:port`), S3 endpoint and bucket, and database URL.

    `settings` are lines for the top of shamba.toml, and `kafka_settings` for its [kafka] section.
    """

    def __init__(self, folder, *, kafka, s3, bucket, postgres, settings="", kafka_settings=""):
        self.folder = prepared(folder)
        self.services = services_of(self.folder)
        self.mqtt_port = free_port()
        self.metrics_token = (self.folder / "home/metrics.token").read_text().strip()
        self._roots = (folder / f"container-{n}" for n in count(1))
        self._postgres = postgres
        self._addresses = {
            "kafka:9092": kafka,
            "http://storage:8333": s3,
            "s3://shamba/": f"s3://{bucket}/",
            'create_dir("shamba")': f'create_dir("{bucket}")',
            '"0.0.0.0"': '"127.0.0.1"',
            '"mosquitto"': '"127.0.0.1"',
            "port = 8883": f"port = {self.mqtt_port}",
        }
        file = self.folder / "home/shamba.toml"
        shared = self._local(file.read_text()).replace("[kafka]\n", f"[kafka]\n{kafka_settings}\n")
        file.write_text(f"{settings}\n{shared}")
        own = file.read_text().replace("[storage]\n", f'[storage]\ncontrol_url = "{postgres}"\n')
        self.store = make_store(folder / "operator", own)

    @property
    def broker(self):
        """The [broker] keys of an agent, but for its name and password."""
        return {"port": self.mqtt_port, "tls": True, "ca_file": str(self.folder / "home/ca.pem")}

    def process(self, name):
        """Give bridge, worker, scorer or api as a Service, not yet started."""
        command, env = self._container(name)
        # The port that Service adds comes last, and so wins.
        return Service(Path(env["SHAMBA_HOME"]), command=command, env=env)

    def run(self, name, *arguments):
        """Do as `docker compose run`, and give the output."""
        command, env = self._container(name)
        python, *options = self.services[name].get("entrypoint", ["python", "-m", "shamba_deploy"])
        assert python == "python"
        ran = subprocess.run(
            [sys.executable, *options, *(arguments or command)],
            env=os.environ | env,
            cwd=self.folder / "files",
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    @contextmanager
    def mosquitto(self):
        """Run Mosquitto, which admits the gateways that are enrolled by now."""
        if not (program := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")):
            pytest.skip("Mosquitto is not installed: apt install mosquitto")
        self.run("mosquitto-files")
        (_, *arguments), _ = self._container("mosquitto")
        # Containers all see the certificate at one path, which these stand-ins do not.
        config = Path(arguments[-1])
        text = re.sub(r"\S+/etc/shamba", str(config.parents[1]), config.read_text())
        # Started as root it would become another user, who cannot read the test's folder.
        config.write_text(f"{text}user root\n")
        log = self.folder / "mosquitto.log"
        with log.open("w") as file, subprocess.Popen([program, *arguments], stderr=file) as process:
            try:
                eventually(lambda: process.poll() is not None or " running" in log.read_text())
                assert process.poll() is None, log.read_text()
                yield process
            finally:
                process.kill()

    def _container(self, name):
        """Make a root that holds the service's mounts alone. Give its command and environment."""
        service, root = self.services[name], next(self._roots)
        for volume in service["volumes"]:
            source, target, *_ = volume.split(":")
            mount = root / target.lstrip("/")
            mount.parent.mkdir(parents=True, exist_ok=True)
            mount.symlink_to((self.folder / source).resolve(strict=True))

        def local(text):
            return self._local(text).replace("/etc/shamba", f"{root}/etc/shamba")

        env = {key: local(value) for key, value in service.get("environment", {}).items()}
        command = [local(word) for word in service.get("command", [])]
        keys = {name: os.environ[name] for name in env if "ACCESS_KEY" in name}
        return command, env | keys | {"SHAMBA_CONTROL_URL": self._postgres}

    def _local(self, text):
        for inside, here in self._addresses.items():
            text = text.replace(inside, here)
        return text
