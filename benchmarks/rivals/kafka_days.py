"""What the Quix Streams and Bytewax scripts share: the arithmetic of a day, and its files.

A batch is reduced before it meets the window, so the engine handles one event for each message and
not one for each reading. No batch spans two days.
"""

import os
import sys
from datetime import datetime
from operator import add, itemgetter
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

CHANNELS = ("flow_lpm", "power_w", "panel_v", "soil_moisture_pct", "soil_temp_c", "locked")
SERVER, TOPIC, EXPECTED_DAYS, FOLDER = sys.argv[1:]
CONSUMER = {"fetch.queue.backoff.ms": "10", "queued.max.messages.kbytes": "262144"}

_values = itemgetter(*CHANNELS)
_started = False


def summarise(payload):
    """Give a batch's device, its time, and its count, sums, least and greatest values."""
    global _started
    if not _started:
        _started = True
        print("started", flush=True)
    batch = orjson.loads(payload)
    readings = batch["readings"]
    columns = list(zip(*map(_values, readings), strict=True))
    folds = [*map(sum, columns)], [*map(min, columns)], [*map(max, columns)]
    return batch["device"], datetime.fromisoformat(readings[0]["t"]), [len(readings), *folds]


def merge(day, part):
    if day is None:
        return part
    return [
        day[0] + part[0],
        [*map(add, day[1], part[1])],
        [*map(min, day[2], part[2])],
        [*map(max, day[3], part[3])],
    ]


def row(device, day, summary):
    count, sums, least, greatest = summary
    values = {"device": device, "day": day, "n_readings": count}
    for name, total, low, high in zip(CHANNELS, sums, least, greatest, strict=True):
        values[f"{name}_mean"] = total / count
        values[f"{name}_min"], values[f"{name}_max"] = float(low), float(high)
    return values


class Days:
    """Gathers closed days, and makes them durable in one Parquet file once all are there."""

    def __init__(self):
        self._rows = []

    def add(self, row):
        self._rows.append(row)
        if len(self._rows) == int(EXPECTED_DAYS):
            with (Path(FOLDER) / "days.parquet").open("wb") as file:
                pq.write_table(pa.Table.from_pylist(self._rows), file)
                file.flush()
                os.fsync(file.fileno())
            print("done", flush=True)
