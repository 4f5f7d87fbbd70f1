"""Offer what was set aside to intake again, once its cause is mended."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store, duck
from shamba_featurestore.rejects import REJECTS, distinct_sql
from shamba_stream.acceptance import accept
from shamba_stream.enrolment import Roster
from shamba_stream.messages import Message, Sender

_GROUP_BYTES = 4 * 2**20


class Replayed(NamedTuple):
    """Rejects that now passed whole, that still fail, and that were left for want of a gateway."""

    mended: int
    still_rejected: int
    of_revoked_gateways: int


class _Importer:
    """The sender of rejects that came from a file, which may hold any device."""

    name = ""

    def may_report(self, device: str) -> bool:
        return True


def matching(gateway: str | None, device: str | None, reason: str | None) -> pc.Expression:
    """Choose rejects by whichever are given. `reason` is any part of the reason."""
    tests = [
        pc.field(column) == value
        for column, value in (("gateway", gateway), ("device", device))
        if value is not None
    ]
    if reason is not None:
        tests.append(pc.match_substring(pc.field("reason"), reason, ignore_case=True))
    where = pc.scalar(True)
    for test in tests:
        where &= pc.coalesce(test, False)
    return where


def replay(store: Store, where: pc.Expression) -> Replayed:
    """Put the chosen rejects through today's checks, as known when they first came.

    What fails again is written anew before the old rows go, so a crash leaves only repeats.
    """
    store.require_home()
    table = store.table(REJECTS)
    senders: dict[str, Sender] = {sender.name: sender for sender in Roster(store)} | {
        "": _Importer()
    }
    # What a revoked gateway sent may be a thief's, so it stays where it is.
    trusted = pc.coalesce(pc.field("gateway"), "").isin(list(senders))
    with store.lock("rejects-replay"):
        earlier = where & (pc.field("stored_at") <= table.version())
        left = table.read(["gateway"], earlier & ~trusted).num_rows
        mended = failed = 0
        for rows in table.scan(where=earlier & trusted):
            for messages in _groups(rows, senders):
                passed = sum(not (r.rejected or r.error) for r in accept(store, messages))
                mended, failed = mended + passed, failed + len(messages) - passed
        table.rewrite(lambda rows: rows.filter(~(earlier & trusted)))
    return Replayed(mended, failed, left)


def _groups(rows: pa.Table, senders: Mapping[str, Sender]) -> Iterator[list[Message]]:
    """Turn rejects back into messages, a commit's worth at a time."""
    group: list[Message] = []
    size = 0
    for batch in duck.query(distinct_sql("chosen"), chosen=rows).to_batches(1000):
        for row in batch.to_pylist():
            sender, payload = senders[row["gateway"] or ""], row["payload"]
            group.append(Message(sender, row["form"], payload, row["known_at"], lambda _: None))
            size += len(payload)
            if size >= _GROUP_BYTES:
                yield group
                group, size = [], 0
    if group:
        yield group
