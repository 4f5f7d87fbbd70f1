"""What a form's decoder gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pyarrow as pa

from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.screening import Flaw
from shamba_featurestore.settings import Settings
from shamba_stream.messages import Message

_NO_READINGS = pa.schema({"message": pa.int64(), "device": pa.string(), "t": TIMESTAMP})


class Refusal(NamedTuple):
    """Why a whole message is refused, with its device and size where those could be read."""

    reason: str
    device: str | None = None
    readings: int = 0


@dataclass(frozen=True)
class Decoded:
    """Several messages, as one table with a row for each reading, flawed ones included.

    The columns are `message` (a position in the list that was decoded), `device`, `t`, any
    channels as float64, and optionally `time_repaired`. `ids` and `refusals` go by message, and
    `flaws` by row. A refused message has no rows.
    """

    readings: pa.Table = field(default_factory=_NO_READINGS.empty_table)
    ids: dict[int, str] = field(default_factory=dict)
    flaws: dict[int, Flaw] = field(default_factory=dict)
    refusals: dict[int, Refusal] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence[tuple[Sequence[int], Decoded]]) -> Self:
        """Join parts, each given with the positions that its messages have in the whole."""
        whole = cls()
        tables, offset = [whole.readings], 0
        for positions, part in parts:
            whole.ids.update({positions[m]: batch_id for m, batch_id in part.ids.items()})
            whole.refusals.update({positions[m]: why for m, why in part.refusals.items()})
            whole.flaws.update({offset + row: flaw for row, flaw in part.flaws.items()})
            renumbered = pa.array(positions, pa.int64()).take(part.readings["message"])
            tables.append(
                part.readings.drop_columns("message").append_column("message", renumbered)
            )
            offset += len(part.readings)
        readings = pa.concat_tables(tables, promote_options="default")
        return cls(readings, whole.ids, whole.flaws, whole.refusals)


Decoder = Callable[[Sequence[Message], Settings], Decoded]
"""Reads messages of one form together. What it cannot read it refuses; it does not raise."""
