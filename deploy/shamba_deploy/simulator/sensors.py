"""What the pump and the probe report of a day, and when each reading arrives."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_deploy.simulator.farmers import Farmers
from shamba_deploy.simulator.fields import SOLAR_NOON_H, FieldDay
from shamba_deploy.simulator.scenario import Floats, Ints, Scenario, Stream

Grid = NDArray[np.floating]

# The decimals that each sensor resolves.
DECIMALS = {
    "flow_lpm": 1,
    "power_w": 0,
    "panel_v": 1,
    "soil_moisture_pct": 1,
    "soil_temp_c": 1,
    "locked": 0,
    "fault": 0,
}

_LOST_SHARE = 0.003
_REPEATED_SHARE = 0.005
_SEND_EVERY_S = 3_600


def readings_of(
    scenario: Scenario, farmers: Farmers, field: FieldDay, devices: pa.Array
) -> pa.Table:
    """Give a day's readings by device and time, some missing and some sent twice."""
    random = scenario.random(Stream.SENSORS, field.day)
    seconds = np.arange(0, 86_400, scenario.interval_minutes * 60)
    hour = seconds / 3_600
    channels = _pump(farmers, field, hour, random) | _probe(farmers, field, hour, random)

    luck = random.random((len(farmers), len(seconds)), dtype=np.float32)
    copies = (luck >= _LOST_SHARE).astype(np.int8) + (luck > 1 - _REPEATED_SHARE)
    copies[field.day < farmers.loan_day] = 0
    cell = np.repeat(np.arange(copies.size), copies.ravel())
    farm, slot = np.divmod(cell, len(seconds))

    t = scenario.midnight_s(field.day) + seconds
    sent = (t // _SEND_EVERY_S + 1) * _SEND_EVERY_S
    known_at = np.maximum(sent[slot], field.offline_until_s[farm]) + farmers.report_offset_s[farm]
    known_at[1:] += _SEND_EVERY_S * (cell[1:] == cell[:-1])

    columns = {"device": devices.take(farm), "t": timestamps(t[slot])}
    for name, decimals in DECIMALS.items():
        values = channels[name].ravel()[cell].astype(np.float64).round(decimals)
        columns[name] = pa.array(values, from_pandas=True)
    return pa.table({**columns, "known_at": timestamps(known_at)})


def timestamps(unix_s: Ints) -> pa.Array:
    """Turn Unix seconds into the store's type of time."""
    return pa.array(unix_s * 1_000_000, pa.timestamp("us", "UTC"))


def _pump(
    farmers: Farmers, field: FieldDay, hour: Floats, random: np.random.Generator
) -> dict[str, Grid]:
    shape = (len(farmers), len(hour))
    clearness = _column(field.weather.clearness[farmers.county])
    height = np.maximum(np.cos((hour - SOLAR_NOON_H) * np.pi / 12.1), 0).astype(np.float32)
    # Duller days have more passing cloud.
    sun = height * (clearness - (1.05 - clearness) * random.random(shape, dtype=np.float32) * 0.6)
    running = np.zeros(shape, dtype=bool)
    for start, length in zip(field.run_start_h, field.run_length_h, strict=True):
        running |= (hour >= start[:, None]) & (hour < (start + length)[:, None])
    drive = running * np.minimum(1.25 * sun, 1)
    open_circuit_v = np.minimum(sun * 40, 1) * (37 + 5 * sun)
    return {
        "flow_lpm": _column(farmers.flow_lpm) * np.maximum(drive - 0.1, 0) / 0.9,
        "power_w": _column(farmers.power_w) * drive,
        "panel_v": open_circuit_v * np.where(running, np.float32(0.82), np.float32(1)),
        "locked": np.broadcast_to(_column(field.locked), shape),
        "fault": np.broadcast_to(_column(field.pump_broken), shape),
    }


def _probe(
    farmers: Farmers, field: FieldDay, hour: Floats, random: np.random.Generator
) -> dict[str, Grid]:
    def share(start_h: Grid | float, length_h: Grid | float) -> Grid:
        """Rise from 0 to 1 over a period."""
        return np.clip((hour.astype(np.float32) - start_h) / length_h, 0, 1)

    moisture = _column(field.soil_pct) - _column(field.dried_pct) * share(7.0, 11.0)
    pct_per_hour = field.pumped_pct / np.maximum(field.run_length_h.sum(axis=0), 1e-9)
    for start, length in zip(field.run_start_h, field.run_length_h, strict=True):
        seeped = share(_column(start + farmers.seepage_h), _column(length + 1))
        moisture += _column(pct_per_hour * length) * seeped
    rain_hour = _column(field.weather.rain_hour[farmers.county])
    moisture += _column(field.rained_pct) * share(rain_hour, 2.5)

    swing = _column(4.5 * field.weather.clearness[farmers.county])
    temp = _column(field.weather.temp_c[farmers.county])
    temp = temp + swing * np.cos((hour - 15.5) * np.pi / 12).astype(np.float32)

    noise = random.random((2, *moisture.shape), dtype=np.float32) - 0.5
    moisture += 0.3 * noise[0]
    temp += 0.2 * noise[1]
    moisture[field.probe_stuck] = farmers.capacity_pct[field.probe_stuck, None]
    moisture[field.probe_dead] = temp[field.probe_dead] = np.nan
    return {"soil_moisture_pct": moisture, "soil_temp_c": temp}


def _column(values: NDArray[np.generic]) -> Grid:
    """Stand one value a farm against the day's slots."""
    return values.astype(np.float32)[:, None]
