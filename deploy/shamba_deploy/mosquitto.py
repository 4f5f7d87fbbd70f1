"""Mosquitto's settings, passwords and access rules, written from a home's enrolments."""

from collections.abc import Iterable
from pathlib import Path

from shamba_deploy.broker.packets import TOPIC_ROOM_BYTES
from shamba_deploy.broker.settings import INTAKE_USER, MqttSettings
from shamba_deploy.secret_files import write_secret
from shamba_edge_agent.config import is_loopback
from shamba_edge_agent.wire import topics
from shamba_featurestore import Store
from shamba_featurestore.fleet.settings import GatewaySettings
from shamba_stream.enrolment import Gateway, Roster
from shamba_stream.enrolment.passwords import hash_password, new_password
from shamba_stream.reception import KINDS

CONFIG_FILE = "mosquitto.conf"
PASSWORD_FILE = "intake.password"

_CONFIG = """\
# Written by `shamba mosquitto`, which overwrites this file.

allow_anonymous false
password_file {folder}/passwords
acl_file {folder}/acl
max_packet_size {max_packet_bytes}

# While intake is down its messages wait here. The defaults would keep 1,000, in memory only.
persistence true
persistence_location {folder}/data/
autosave_interval 60
persistent_client_expiration 60d
max_queued_messages 5000000
max_queued_bytes 1073741824
queue_qos0_messages true

# The default of 20 would make intake's one link wait on its own acknowledgements.
max_inflight_messages 2000
set_tcp_nodelay true
"""

_LISTENER = """
listener {port} {host}
# Otherwise one gateway could cut off another, or intake, by taking its client id.
use_username_as_clientid true
"""


def write_files(
    store: Store, settings: MqttSettings, folder: Path, *, seen_as: Path | None = None
) -> int:
    """Write Mosquitto's files into a folder, and return how many gateways they admit.

    `seen_as` is that folder's path where Mosquitto runs, if it differs. Intake's password is made
    the first time and kept after that.
    """
    settings.check("mqtt")
    limits = store.settings.section("gateways", GatewaySettings)
    gateways = sorted(Roster(store), key=lambda gateway: gateway.name)
    if not (folder / PASSWORD_FILE).exists():
        write_secret(folder / PASSWORD_FILE, new_password() + "\n")
    intake_password = (folder / PASSWORD_FILE).read_text().strip()
    write_secret(folder / "passwords", _passwords(gateways, intake_password))
    write_secret(folder / "acl", _access_rules())
    write_secret(folder / CONFIG_FILE, _config(settings, limits, seen_as or folder.resolve()))
    (folder / "data").mkdir(mode=0o700, exist_ok=True)
    return len(gateways)


def _config(settings: MqttSettings, limits: GatewaySettings, folder: Path) -> str:
    max_packet_bytes = limits.max_message_bytes + TOPIC_ROOM_BYTES
    config = _CONFIG.format(folder=folder, max_packet_bytes=max_packet_bytes)
    config += _LISTENER.format(host=settings.host, port=settings.port)
    if settings.cert_file:
        key_file = settings.key_file or settings.cert_file
        config += f"certfile {settings.cert_file.resolve()}\nkeyfile {key_file.resolve()}\n"
    link = settings.outside
    if link and is_loopback(link.host) and link.port != settings.port:
        config += _LISTENER.format(host=link.host, port=link.port)
    return config


def _passwords(gateways: Iterable[Gateway], intake_password: str) -> str:
    lines = [f"{INTAKE_USER}:{hash_password(intake_password)}"]
    lines += [f"{gateway.name}:{gateway.password_hash}" for gateway in gateways]
    return "\n".join(lines) + "\n"


def _access_rules() -> str:
    # %u is the client's username, so these few lines confine any number of gateways.
    lines = [f"pattern write {topics.topic('%u', kind)}" for kind in sorted(KINDS)]
    lines += [f"pattern read {topics.ack('%u')}", "", f"user {INTAKE_USER}"]
    lines += [f"topic read {topics.topic('+', kind)}" for kind in sorted(KINDS)]
    lines += [f"topic write {topics.ack('+')}"]
    return "\n".join(lines) + "\n"
