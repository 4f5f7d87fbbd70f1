"""Sending any form to a store, and the settings under which other makers' examples fit."""

import json

from shamba_stream.acceptance import accept
from shamba_stream.enrolment import Gateway
from shamba_stream.messages import Message

ANYONE = Gateway("gw-1", ("*",), password_hash="")
T = 1_772_345_100


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def message(store, form, body):
    return Message(ANYONE, form, encoded(body), store.now(), reply=print)


def send(store, form, *bodies):
    return accept(store, [message(store, form, body) for body in bodies])


def stored(store, where="true"):
    """Give the readings as (device, Unix seconds, values)."""
    query = f"select device, epoch_us(t) as us, {', '.join(store.settings.channels)} from readings"
    return [
        (row.pop("device"), row.pop("us") / 10**6, {k: v for k, v in row.items() if v is not None})
        for row in store.arrow(f"{query} where {where} order by 1, 2").to_pylist()
    ]


def reasons(store):
    return store.arrow("select reason from rejects order by 1")["reason"].to_pylist()


def nested(depth, inner=b"1"):
    return b"[" * depth + inner + b"]" * depth
