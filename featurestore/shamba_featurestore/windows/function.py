"""Window readings into days. Live, late, backfilled and snapshot days all come from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.calendar import TIMESTAMP, Calendar
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.ordering import Index, integers, is_first, sort_rows
from shamba_featurestore.parallel import in_parallel
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import counters, levels, pace, pumping
from shamba_featurestore.windows.feature import Computed, Feature, Floats
from shamba_featurestore.windows.grid import Grid
from shamba_featurestore.windows.levels import Signal

_HEAD = {
    "device": pa.string(),
    "day": pa.date32(),
    "n_readings": pa.int64(),
    "coverage": pa.float64(),
    "first_known_at": TIMESTAMP,
    "known_at": TIMESTAMP,
}
_BLOCK_READINGS = 100_000


@dataclass(frozen=True)
class Days:
    """A row for each device and day, and its tensor: days by channels by slots, NaN if missing.

    `first_known_at` and `known_at` are when the first and last of its readings became known.
    """

    table: pa.Table
    tensor: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """True where the tensor holds a measurement."""
        return ~np.isnan(self.tensor)

    def take(self, rows: Index) -> Self:
        return type(self)(self.table.take(rows), self.tensor[rows])

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def with_column(self, name: str, values: pa.Array | pa.ChunkedArray) -> Self:
        return type(self)(self.table.append_column(name, values), self.tensor)

    @classmethod
    def concat(cls, parts: Sequence[Days]) -> Self:
        tables, tensors = [part.table for part in parts], [part.tensor for part in parts]
        return cls(pa.concat_tables(tables), np.concatenate(tensors))


def window(readings: pa.Table, settings: Settings) -> Days:
    """Give the days of readings that hold one row per device and time, in any order.

    A day depends on its own readings alone, but for a counter's first step, which is taken from
    the last total of the day before.
    """
    days = list(in_parallel(partial(_window, settings=settings), _blocks(readings)))
    return days[0] if len(days) == 1 else Days.concat(days)


def _blocks(readings: pa.Table) -> list[pa.Table]:
    """Sort, and cut between devices into pieces that fit the processor's cache."""
    readings = sort_rows(readings, ["device", "t"])
    starts = np.flatnonzero(is_first(readings, ["device"]))
    cuts = starts[1:][np.diff(starts // _BLOCK_READINGS) > 0].tolist()
    return [readings[start:stop] for start, stop in pairwise([0, *cuts, len(readings)])]


def _window(readings: pa.Table, settings: Settings) -> Days:
    grid = _grid(readings, settings)
    seen = pace.measure(grid, settings)
    known_at = _times(readings, "known_at", "t")
    earliest = np.minimum.reduceat(_times(readings, "first_known_at", "known_at", "t"), grid.first)
    signals, counted = _signals(readings, settings, grid)

    latest = np.maximum.reduceat(known_at, grid.first)
    for steps in counted.values():
        np.maximum.at(latest, grid.group[steps.rows], known_at[steps.before])
    head = [grid.devices, grid.days.astype(np.int32), grid.counts, seen.coverage, earliest, latest]
    columns = dict(zip(_HEAD, head, strict=True))
    table = pa.table(columns).cast(pa.schema(_HEAD))
    computed = list(_features(signals, counted, grid, seen))
    table = pa.table(
        [*table.columns, *(pa.array(values, from_pandas=True) for _, values in computed)],
        names=[*_HEAD, *(feature.name for feature, _ in computed)],
    )

    tensor = np.empty((grid.size, len(signals), grid.slots), np.float32)
    for position, signal in enumerate(signals.values()):
        tensor[:, position] = signal.slots
    return Days(table, tensor)


def catalogue(settings: Settings) -> list[Feature]:
    """List the features that `window` gives under these settings, in its order."""
    nothing = pa.schema({"device": pa.string(), "t": TIMESTAMP}).empty_table()
    grid = _grid(nothing, settings)
    signals, counted = _signals(nothing, settings, grid)
    found = [f for f, _ in _features(signals, counted, grid, pace.measure(grid, settings))]
    names = [feature.name.lower() for feature in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ShambaError(f"Two day features would be called {twice}. Rename one of the channels.")
    return found


def days_schema(settings: Settings) -> pa.Schema:
    return pa.schema(_HEAD | {feature.name: pa.float64() for feature in catalogue(settings)})


def _times(readings: pa.Table, *names: str) -> Index:
    return integers(readings[next(name for name in names if name in readings.column_names)])


def _grid(readings: pa.Table, settings: Settings) -> Grid:
    calendar = Calendar(ZoneInfo(settings.timezone), settings.grace)
    return Grid(readings, calendar, settings.slot_minutes)


def _signals(
    readings: pa.Table, settings: Settings, grid: Grid
) -> tuple[dict[str, Signal], dict[str, counters.Increments]]:
    signals, counted = {}, {}
    for name, channel in settings.channels.items():
        values = _values(readings, name)
        if channel.kind == "counter":
            counted[name] = counters.increments(values, grid)
            values = counted[name].amounts
        signals[name] = Signal(name, channel, values, grid)
    return signals, counted


def _values(readings: pa.Table, channel: str) -> Floats:
    if channel not in readings.column_names:
        return np.full(len(readings), np.nan)
    values: Floats = readings[channel].cast(pa.float64()).to_numpy()
    return values


def _features(
    signals: dict[str, Signal],
    counted: dict[str, counters.Increments],
    grid: Grid,
    seen: pace.Pace,
) -> Computed:
    yield from chain.from_iterable(levels.features(signal, grid) for signal in signals.values())
    for name, steps in counted.items():
        meaning = "Times the counter was reset or replaced"
        yield Feature(f"{name}_resets", "", meaning, name, model_input=False), steps.resets

    by_role = {signal.channel.role: signal for signal in signals.values()}
    pump = pumping.Pump(by_role["flow"], grid, seen) if "flow" in by_role else None
    if pump:
        yield from pump.features()
    if "power" in by_role:
        yield from pumping.power_features(by_role["power"], pump, grid, seen)
    if "soil" in by_role:
        yield from pumping.soil_features(by_role["soil"], pump, grid)
    yield from pace.features(grid, seen)
