"""From messages to receipts: decode, check, commit. Every runner calls this one function."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore import Store
from shamba_featurestore.calendar import DAY_US, TIMESTAMP, to_micros
from shamba_featurestore.ordering import Index, integers, is_first
from shamba_featurestore.readings import add_readings
from shamba_featurestore.rejects import Reject
from shamba_featurestore.screening import MAX_ID_LENGTH, Flaw
from shamba_featurestore.settings import Settings
from shamba_stream import meters
from shamba_stream.forms import FORMS
from shamba_stream.forms.decoded import Decoded, Refusal
from shamba_stream.messages import MAX_DEVICE_DAYS, Message

log = logging.getLogger(__name__)


def accept(store: Store, messages: Sequence[Message]) -> list[Receipt]:
    """Store the messages in one commit, and give a receipt for each.

    If this raises, nothing may be acknowledged. Calling it again is safe: a repeat changes nothing.
    """
    decoded = _decode(messages, store.settings)
    origin = integers(decoded.readings["message"])
    flaws = decoded.flaws | _overreach(decoded, messages, origin)
    known_at = pa.array([to_micros(message.known_at) for message in messages], TIMESTAMP)
    gateways = pa.array([message.sender.name for message in messages], pa.string())
    readings = (
        decoded.readings.drop_columns("message")
        .append_column("known_at", known_at.take(origin))
        .append_column("gateway", gateways.take(origin))
    )
    refused = [_reject(messages[m], refusal) for m, refusal in decoded.refusals.items()]

    added = add_readings(store, readings, flaws=flaws, refused=refused)

    sent = np.bincount(origin, minlength=len(messages))
    rejected = np.bincount(origin[list(added.reasons)], minlength=len(messages))
    kept = np.bincount(origin[added.kept], minlength=len(messages))
    errors = {int(origin[row]): why for row, why in added.reasons.items() if not kept[origin[row]]}
    ids, counts = decoded.ids, zip((sent - rejected).tolist(), rejected.tolist(), strict=True)
    receipts = [Receipt(ids.get(m, ""), *count, errors.get(m)) for m, count in enumerate(counts)]
    for m in np.flatnonzero(sent == 0).tolist():
        if refusal := decoded.refusals.get(m):
            receipts[m] = Receipt(ids.get(m, ""), 0, refusal.readings, refusal.reason)
        elif messages[m].form == "compact":
            # An empty compact batch is how a gateway without a clock asks for the time.
            receipts[m] = receipts[m]._replace(now=int(store.now().timestamp()))
    meters.count_commit(messages, receipts, store.now())
    return receipts


def _decode(messages: Sequence[Message], settings: Settings) -> Decoded:
    by_form = defaultdict(list)
    for position, message in enumerate(messages):
        by_form[message.form].append(position)
    return Decoded.join(
        [(at, _decode_form([messages[p] for p in at], settings)) for at in by_form.values()]
    )


def _decode_form(messages: Sequence[Message], settings: Settings) -> Decoded:
    """Decode messages of one form. One that trips its decoder must not hold up the rest."""
    try:
        return FORMS[messages[0].form](messages, settings)
    except MemoryError:
        raise
    except Exception as error:
        if len(messages) == 1:
            log.exception("A message from %s could not be decoded", messages[0].sender.name)
            return Decoded(refusals={0: Refusal(f"the decoder failed: {error!r:.200}")})
    middle = len(messages) // 2
    halves = range(middle), range(middle, len(messages))
    return Decoded.join([(at, _decode_form([messages[p] for p in at], settings)) for at in halves])


def _overreach(decoded: Decoded, messages: Sequence[Message], origin: Index) -> dict[int, Flaw]:
    """Find readings of devices that are not the sender's, and messages that span too many days."""
    readings = decoded.readings
    spoiled: dict[int, str] = {}
    edges = np.append(np.flatnonzero(is_first(readings, ["message", "device"])), len(readings))
    devices = readings["device"].take(edges[:-1]).to_pylist()
    for run, (m, device) in enumerate(zip(origin[edges[:-1]].tolist(), devices, strict=True)):
        sender = messages[m].sender
        if 0 < len(device) <= MAX_ID_LENGTH and not sender.may_report(device):
            reason = f"gateway {sender.name} is not enrolled for this device"
            spoiled |= dict.fromkeys(range(edges[run], edges[run + 1]), reason)

    for m in np.flatnonzero(np.bincount(origin) > MAX_DEVICE_DAYS):
        rows = np.flatnonzero(origin == m)
        part = readings.select(["device", "t"]).take(rows)
        days = integers(part["t"].fill_null(0)) // DAY_US
        if np.unique(days * len(rows) + integers(part["device"])).size > MAX_DEVICE_DAYS:
            reason = f"the message touches over {MAX_DEVICE_DAYS:,} device-days: send it in parts"
            spoiled |= dict.fromkeys(rows.tolist(), reason)

    as_sent = {row: flaw.reading for row, flaw in decoded.flaws.items()}
    return {row: Flaw(reason, True, as_sent.get(row)) for row, reason in spoiled.items()}


def _reject(message: Message, refusal: Refusal) -> Reject:
    return Reject(
        gateway=message.sender.name,
        device=refusal.device,
        t=None,
        reason=refusal.reason,
        readings=refusal.readings,
        form=message.form,
        payload=bytes(message.payload),
        known_at=message.known_at,
    )
