"""Cutting a stream of readings into batches."""

import base64
import os
from collections.abc import Iterable, Iterator

from shamba_edge_agent.wire.reading import MAX_CHANNELS, Reading

# Well inside the wire format's limits. A full batch takes seconds on 2G, and little memory.
BATCH_READINGS = 2048
BATCH_VALUES = 4096
BATCH_DEVICES = 1024

# So many values are a batch worth sending without waiting for more.
ENOUGH_VALUES = BATCH_VALUES // 3


def new_id() -> str:
    """Return a random id, so that no receipt meant for an earlier outbox fits a new batch."""
    return base64.urlsafe_b64encode(os.urandom(6)).decode()


def split(readings: Iterable[Reading]) -> Iterator[list[Reading]]:
    """Yield the readings in order, in batches that the store will accept."""
    batch: list[Reading] = []
    devices: set[str] = set()
    channels: set[str] = set()
    values = 0
    for reading in readings:
        devices.add(reading.device)
        channels.update(reading.values)
        values += len(reading.values)
        if batch and (
            len(batch) == BATCH_READINGS
            or values > BATCH_VALUES
            or len(devices) > BATCH_DEVICES
            or len(channels) > MAX_CHANNELS
        ):
            yield batch
            batch, devices, channels = [], {reading.device}, set(reading.values)
            values = len(reading.values)
        batch.append(reading)
    if batch:
        yield batch
