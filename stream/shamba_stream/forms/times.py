"""A reading's `t`: ISO 8601 with an offset, or Unix seconds."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa

from shamba_featurestore.calendar import TIMESTAMP, to_micros

# The year 5138. Unix milliseconds have been above it since 1973.
_MAX_SECONDS = 1e11


def read_times(values: Sequence[object]) -> tuple[pa.Array, dict[int, str]]:
    """Give the timestamps, null where one cannot be read, and the reason for each null."""
    kinds = set(map(type, values))
    if kinds == {str}:
        with suppress(pa.ArrowInvalid):
            return pa.array(values, pa.string()).cast(TIMESTAMP), {}
    if kinds == {float}:
        seconds = np.array(values)
        if (np.abs(seconds) < _MAX_SECONDS).all():
            return pa.array(np.rint(seconds * 1e6).astype(np.int64), TIMESTAMP), {}

    micros: list[int | None] = []
    reasons = {}
    for row, value in enumerate(values):
        try:
            micros.append(_read_time(value))
        except ValueError as error:
            micros.append(None)
            reasons[row] = str(error)
    return pa.array(micros, TIMESTAMP), reasons


def _read_time(value: object) -> int:
    if value is None:
        raise ValueError('the reading has no time: send it as "t"')
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not abs(value) < _MAX_SECONDS:
            raise ValueError(f"the time {value!s:.40} is too large: send seconds, not milliseconds")
        return round(value * 1e6)
    try:
        moment = datetime.fromisoformat(str(value).upper())
    except ValueError:
        raise ValueError(f"the time {value!r:.40} is neither ISO 8601 nor Unix seconds") from None
    if moment.tzinfo is None:
        raise ValueError(f"the time {value!r:.40} has no offset: end it with Z or +03:00")
    return to_micros(moment)
