"""History to features and tensors, beside a pandas groupby that gives the same numbers.

pandas gets the features that it has a vectorised form for: each gauge's mean, least, greatest,
spread and three percentiles, and the tensor. Shamba also works out its pump, soil and coverage
features. Both start from the same readings in memory, which are made up and partly repeated.
"""

import argparse
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import traffic
from benchmarks.measure import Run, report, side_by_side, watching
from shamba_featurestore.resolution import resolve
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import Days, window

_SETTINGS = Settings()
_GAUGES = list(traffic.CHANNELS[:5])
_DAYS = 10
_REPEATED = 0.01


def history(devices: int) -> pa.Table:
    """Give readings as the table holds them: by day and device, then a few batches again."""
    names = [f"pump-{n:05}" for n in range(devices)]
    rows = traffic.pump_readings(names, 288 * _DAYS, datetime(2025, 1, 1, 21, tzinfo=UTC))
    day = np.tile(np.arange(_DAYS, dtype=np.int32).repeat(288), devices)
    no = np.zeros(len(rows), bool)
    rows = pa.table(
        {name: rows[name] for name in ("device", "t")}
        | {name: rows[name].cast(pa.float64()) for name in traffic.CHANNELS}
        | {"fault": pa.nulls(len(rows), pa.float64()), "day": pa.array(day + 20090, pa.date32())}
        | dict.fromkeys(("known_at", "stored_at"), rows["t"])
        | dict.fromkeys(("assumed", "correction", "time_repaired"), no)
    )
    again = np.flatnonzero(np.random.default_rng(0).random(len(rows) // 12).repeat(12) < _REPEATED)
    return rows.take(np.concatenate([np.argsort(day, kind="stable"), again]))


def with_shamba(rows: pa.Table) -> Days:
    return window(resolve(rows, list(_SETTINGS.channels)), _SETTINGS)


def with_pandas(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    frame = frame.drop_duplicates(["device", "t"])
    wall = frame.t.dt.tz_convert(_SETTINGS.timezone).dt.tz_localize(None)
    by_day = frame.groupby(["device", wall.dt.floor("D").rename("day")], observed=True)
    days = by_day[_GAUGES].agg(["mean", "min", "max"])
    days.columns = days.columns.map("_".join)
    days = days.join(by_day[_GAUGES].std(ddof=0).add_suffix("_std"))
    days["n_readings"], days["locked_share"] = by_day.size(), by_day["locked"].mean()

    slot = (wall.dt.hour * 60 + wall.dt.minute) // _SETTINGS.slot_minutes
    cells = frame.groupby(by_day.ngroup() * _SETTINGS.slots + slot)[list(traffic.CHANNELS)].mean()
    day, slot = np.divmod(cells.index, _SETTINGS.slots)
    tensor = np.full((len(days), len(traffic.CHANNELS), _SETTINGS.slots), np.nan, np.float32)
    tensor[day, :, slot] = cells
    percentiles = cells[_GAUGES].groupby(day).quantile([0.1, 0.5, 0.9]).unstack()
    days[[f"{name}_p{share * 100:.0f}" for name, share in percentiles]] = percentiles.to_numpy()
    return days, tensor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it all works")
    quick = parser.parse_args().quick
    for devices in [20] if quick else [35, 1750]:
        rows = history(devices)
        frame = rows.select(["device", "t", *traffic.CHANNELS]).to_pandas()
        ours, (days, tensor) = with_shamba(rows), with_pandas(frame)
        np.testing.assert_allclose(ours.table.select(days.columns).to_pandas(), days, atol=1e-9)
        np.testing.assert_allclose(ours.tensor[:, :6], tensor, rtol=1e-6)
        contenders = {
            "Shamba": lambda rows=rows: _timed(with_shamba, rows),
            "pandas": lambda frame=frame: _timed(with_pandas, frame),
        }
        runs = side_by_side(contenders, 1 if quick else 5)
        report("History to features and tensors", len(rows), "readings", runs)


def _timed(work, readings) -> Run:
    with watching() as run:
        work(readings)
    return run


if __name__ == "__main__":
    main()
