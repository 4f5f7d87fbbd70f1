"""Daily count, mean, least and greatest of six channels in Pathway, kept in memory.

A `groupby` on the date is used, since it is quicker than a tumbling `windowby`.
"""

import json
import os
import sys
from pathlib import Path

import pathway as pw

CHANNELS = ("flow_lpm", "power_w", "panel_v", "soil_moisture_pct", "soil_temp_c", "locked")
port, username, password, total, out = sys.argv[1:]


class Batch(pw.Schema):
    device: str
    readings: list[pw.Json]


batches = pw.io.mqtt.read(
    f"mqtt://{username}:{password}@127.0.0.1:{port}/?client_id=pathway",
    "shamba/v1/+/readings",
    qos=1,
    schema=Batch,
    format="json",
    autocommit_duration_ms=250,
)
readings = batches.flatten(pw.this.readings).select(
    pw.this.device,
    day=pw.this.readings["t"].as_str(unwrap=True).str.slice(0, 10),
    **{name: pw.this.readings[name].as_float(unwrap=True) for name in CHANNELS},
)
reducers = {"mean": pw.reducers.avg, "min": pw.reducers.min, "max": pw.reducers.max}
days = readings.groupby(pw.this.device, pw.this.day).reduce(
    pw.this.device,
    pw.this.day,
    n_readings=pw.reducers.count(),
    **{f"{name}_{how}": fold(pw.this[name]) for name in CHANNELS for how, fold in reducers.items()},
)
windows = {}


def keep(key, row, time, is_addition):
    if is_addition:
        windows[key] = row


def finish_if_whole(time):
    if sum(row["n_readings"] for row in windows.values()) == int(total):
        print("done", flush=True)
        Path(out).write_text(json.dumps(list(windows.values())))
        os._exit(0)


pw.io.subscribe(days, on_change=keep, on_time_end=finish_if_whole)
pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
