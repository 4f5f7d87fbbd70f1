"""The MQTT topics of a gateway: `shamba/v1/GATEWAY/KIND`."""

import re

PREFIX = "shamba/v1"

# A name is one level of a topic and a line of an ACL file, so it holds no separator or wildcard.
GATEWAY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")

# What the status topic carries.
ONLINE = b"online"
OFFLINE = b"offline"


def topic(gateway: str, kind: str) -> str:
    """Return the gateway's topic of any kind."""
    return f"{PREFIX}/{gateway}/{kind}"


def readings(gateway: str) -> str:
    """Return the topic of JSON batches."""
    return topic(gateway, "readings")


def compact(gateway: str) -> str:
    """Return the topic of batches in the compact encoding."""
    return topic(gateway, "compact")


def ack(gateway: str) -> str:
    """Return the topic on which the store's receipts come back."""
    return topic(gateway, "ack")


def health(gateway: str) -> str:
    """Return the topic of health reports."""
    return topic(gateway, "health")


def status(gateway: str) -> str:
    """Return the topic that says `online` or, as the last will, `offline`."""
    return topic(gateway, "status")


def parse(name: str) -> tuple[str, str] | None:
    """Return a topic's gateway and kind, or None if it is not one of a gateway's topics."""
    parts = name.split("/")
    if len(parts) != 4 or "/".join(parts[:2]) != PREFIX:
        return None
    gateway, kind = parts[2:]
    if not GATEWAY_NAME.fullmatch(gateway) or not kind.isalnum():
        return None
    return gateway, kind
