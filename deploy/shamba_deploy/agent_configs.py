"""Configuration files for `shamba-agent`, ready to copy to newly enrolled gateways."""

import ipaddress
import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shamba_deploy.broker.settings import MqttSettings
from shamba_deploy.secret_files import write_secret
from shamba_edge_agent.config import is_loopback
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.carriers import is_glob
from shamba_stream.enrolment import Application

_DEFAULT_SOURCES = """\
[[sources]]
kind = "csv"
path = "readings.csv"
"""

_CONFIG = """\
gateway = "{gateway}"
outbox = "{gateway}.outbox.db"
send_every_s = 3600

[broker]
{broker}
username = "{gateway}"
password = "{password}"

{sources}"""


@dataclass(frozen=True)
class AgentTemplate:
    """What the configurations of one batch of gateways have in common."""

    host: str
    port: int
    tls: bool
    ca_file: str | None = None
    sources: str = _DEFAULT_SOURCES

    def render(self, application: Application, password: str) -> str:
        """Return one gateway's configuration."""
        broker = {"host": self.host, "port": self.port, "tls": self.tls, "ca_file": self.ca_file}
        lines = [f"{key} = {_toml(value)}" for key, value in broker.items() if value is not None]
        config = _CONFIG.format(
            gateway=application.name,
            broker="\n".join(lines),
            password=password,
            sources=self._sources_of(application),
        )
        try:
            tomllib.loads(config)
        except tomllib.TOMLDecodeError as error:
            raise ShambaError(f"--sources does not give valid TOML: {error}. Mend it.") from error
        return config

    def _sources_of(self, application: Application) -> str:
        device, *others = application.devices
        if '"{device}"' in self.sources and (others or is_glob(device)):
            raise ShambaError(
                f'--sources uses "{{device}}", but {application.name} is not for one named device. '
                "Enrol it apart, with sources of its own."
            )
        return self.sources.replace('"{device}"', _toml(device))


def template_for(
    settings: MqttSettings, *, ca_file: str | None = None, sources: Path | None = None
) -> AgentTemplate:
    """Work out from the `[mqtt]` settings where gateways should connect."""
    broker = settings.outside or settings
    host = settings.public_host or broker.host
    if _is_every_address(host):
        raise ShambaError(
            f"Gateways cannot connect to {host or 'every address'}. "
            "Under [mqtt] in shamba.toml, set public_host to the name that they can reach."
        )
    tls = bool(settings.cert_file or settings.behind_tls_proxy or ca_file) or not is_loopback(host)
    port = settings.public_port or (settings.port if settings.public_host else broker.port)
    try:
        text = sources.read_text("utf-8-sig") if sources else _DEFAULT_SOURCES
    except (OSError, UnicodeDecodeError) as error:
        raise ShambaError(f"Cannot read {sources}: {error}. Name a TOML file.") from error
    return AgentTemplate(host, port, tls, ca_file, text)


def write_configs(
    folder: Path,
    template: AgentTemplate,
    applications: Sequence[Application],
    passwords: Mapping[str, str],
) -> None:
    """Write `GATEWAY.toml` for each gateway, readable by its owner alone."""
    configs = {a.name: template.render(a, passwords[a.name]) for a in applications}
    for name, config in configs.items():
        write_secret(folder / f"{name}.toml", config)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_every_address(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return not host
