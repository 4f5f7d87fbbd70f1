"""A reading, and the limits that the wire format puts on readings and batches."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple, TypeGuard

MAX_READINGS = 10_000
MAX_VALUES = 100_000
MAX_CHANNELS = 64
MAX_BODY_BYTES = 1 << 20
MAX_NAME_BYTES = 128

# Whole numbers below this are exact as doubles. As microseconds it is the year 2255.
MAX_INTEGER = 1 << 53
MICROSECONDS = 1_000_000


class Timing(IntEnum):
    """How far a reading's time can be trusted."""

    GOOD = 0
    REPAIRED = 1
    UNKNOWN = 2


class Reading(NamedTuple):
    """What one device measured at one moment, in microseconds since 1970 UTC."""

    device: str
    t_us: int
    values: Mapping[str, float]
    timing: Timing = Timing.GOOD


def is_count(value: object) -> TypeGuard[int]:
    """Say whether a value from JSON is a whole number of a believable size."""
    return type(value) is int and 0 <= value < MAX_INTEGER


def is_name(text: str) -> bool:
    """Say whether text can name a batch, a device or a channel."""
    return text.isprintable() and 0 < len(text.encode()) <= MAX_NAME_BYTES
