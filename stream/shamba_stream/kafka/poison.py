"""Keep one message that cannot be stored from holding up its partition for ever."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore import Store
from shamba_featurestore.readings import add_readings
from shamba_featurestore.rejects import Reject
from shamba_stream.acceptance import accept
from shamba_stream.forms import FORMS
from shamba_stream.forms.decoded import Decoded
from shamba_stream.messages import Message

log = logging.getLogger(__name__)

# What a message can cause. A failing disk, network or database raises none of these.
_OF_THE_MESSAGE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError)


def accept_or_set_aside(store: Store, messages: Sequence[Message]) -> list[Receipt]:
    """As `accept`, but a message that makes it fail goes to the rejects, whole."""
    try:
        return accept(store, messages)
    except _OF_THE_MESSAGE as error:
        if len(messages) == 1:
            log.exception("A message from %s is set aside", messages[0].sender.name)
            return [_set_aside(store, messages[0], f"it could not be stored: {error!r:.200}")]
    middle = len(messages) // 2
    halves = messages[:middle], messages[middle:]
    return [receipt for half in halves for receipt in accept_or_set_aside(store, half)]


def _set_aside(store: Store, message: Message, reason: str) -> Receipt:
    decoded = Decoded()
    with suppress(*_OF_THE_MESSAGE):
        decoded = FORMS[message.form]([message], store.settings)
    count, gateway, now = len(decoded.readings), message.sender.name, store.now()
    reject = Reject(gateway, None, None, reason, count, message.form, message.payload, now)
    add_readings(store, Decoded().readings.drop_columns("message"), refused=[reject])
    return Receipt(decoded.ids.get(0, ""), 0, count, reason)
