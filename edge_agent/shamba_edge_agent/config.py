"""The agent's settings, and their file."""

from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from shamba_edge_agent.options import Options
from shamba_edge_agent.sources.kinds import build_source
from shamba_edge_agent.sources.source import Source
from shamba_edge_agent.wire.topics import GATEWAY_NAME


class Broker(NamedTuple):
    """Where to connect. TLS is on unless `tls` is false, or is unset and the host is loopback."""

    host: str
    port: int
    username: str
    password: str
    tls: bool | None = None
    ca_file: Path | None = None
    keepalive_s: int = 1500

    @property
    def uses_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        return self.ca_file is not None or not is_loopback(self.host)

    def __repr__(self) -> str:
        """Leave the password out of logs and tracebacks."""
        return f"{self.host}:{self.port}"


class Config(NamedTuple):
    """Everything that an agent needs. docs/agent.md explains each setting."""

    gateway: str
    outbox: Path
    broker: Broker
    sources: Sequence[Source]
    send_every_s: float = 3600
    health_every_s: float = 6 * 3600
    receipt_timeout_s: float = 30
    retry_min_s: float = 1
    retry_max_s: float = 900
    window: int = 16
    outbox_max_mb: float = 64
    trust_clock: bool = False


def load_config(file: Path) -> Config:
    """Read and check a configuration file, and the device profiles that it names."""
    options = Options.load(file.absolute())
    gateway = options.text("gateway")
    if not GATEWAY_NAME.fullmatch(gateway):
        options.fail("gateway", "must be up to 64 letters, digits, dots, dashes or underscores")

    def number(key: str, least: float = 0.01) -> float:
        return options.number(key, Config._field_defaults[key], least=least)

    config = Config(
        gateway=gateway,
        outbox=options.path("outbox", "outbox.db"),
        broker=_broker(options.table("broker")),
        sources=_sources(options),
        send_every_s=number("send_every_s", least=0),
        health_every_s=number("health_every_s"),
        receipt_timeout_s=number("receipt_timeout_s"),
        retry_min_s=number("retry_min_s"),
        retry_max_s=number("retry_max_s"),
        window=options.integer("window", Config._field_defaults["window"], within=range(1, 17)),
        outbox_max_mb=number("outbox_max_mb", least=0.25),
        trust_clock=options.flag("trust_clock", False),
    )
    options.finish()
    return config


def _broker(options: Options) -> Broker:
    broker = Broker(
        host=options.text("host"),
        port=0,
        username=options.text("username"),
        password=options.text("password"),
        tls=options.flag("tls", True) if options.has("tls") else None,
        ca_file=options.path("ca_file") if options.has("ca_file") else None,
        keepalive_s=options.integer(
            "keepalive_s", Broker._field_defaults["keepalive_s"], within=range(1, 65536)
        ),
    )
    if not broker.host or "/" in broker.host:
        options.fail("host", 'must be a bare name or address, such as "mqtt.example.org"')
    port = options.integer("port", 8883 if broker.uses_tls else 1883, within=range(1, 65536))
    options.finish()
    return broker._replace(port=port)


def _sources(options: Options) -> list[Source]:
    sources = [build_source(table) for table in options.tables("sources")]
    if not sources:
        options.fail("sources", "is missing. Add a [[sources]] table")
    names = [source.name for source in sources]
    for name in names:
        if names.count(name) > 1:
            options.fail("sources", f'has "{name}" twice. Merge them, or give each a name')
    return sources


def is_loopback(host: str) -> bool:
    """Say whether a host can be reached from this machine alone."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
