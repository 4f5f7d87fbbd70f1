"""Features of a pump and its field, from the channels that have a role."""

from functools import cached_property

import numpy as np

from shamba_featurestore.calendar import MINUTE_US
from shamba_featurestore.ordering import Index
from shamba_featurestore.windows.feature import Computed, Feature, Floats
from shamba_featurestore.windows.grid import Grid, ratio
from shamba_featurestore.windows.levels import Signal
from shamba_featurestore.windows.pace import Pace

_HOUR_US = 60 * MINUTE_US
_PARTS_OF_DAY = {"morning": (0, 10), "midday": (10, 14), "afternoon": (14, 24)}
# Water takes a while to reach a probe, so a rise this soon after pumping is put down to it.
_SOAK_US = 2 * _HOUR_US
# Drawing less than this is a controller on standby, not a motor turning.
STANDBY_W = 20


class Pump:
    """When water flowed. Sums run over the running readings alone, a small part of a day."""

    def __init__(self, flow: Signal, grid: Grid, pace: Pace) -> None:
        self.flow, self._grid, self._pace = flow, grid, pace
        self.running = flow.filled > 0
        self.rows = np.flatnonzero(self.running)

    @cached_property
    def litres(self) -> Floats:
        """What each running reading stands for."""
        values = self.flow.values[self.rows]
        return values if self.flow.adds_up else values * self._pace.minutes[self.rows]

    @cached_property
    def volume(self) -> Floats:
        return self.flow.if_reported(self._grid.sum_of(self.rows, self.litres))

    def features(self) -> Computed:
        grid, rows, reported = self._grid, self.rows, self.flow.if_reported
        minutes = self._pace.minutes[rows]
        hour = grid.wall_us[rows] / _HOUR_US
        # A lost reading in the middle of a run does not make two runs of it.
        stopped = np.cumsum(self.flow.present & ~self.running)[rows]
        group = grid.group[rows]
        begins = (np.diff(stopped, prepend=-1) > 0) | (np.diff(group, prepend=-1) > 0)
        run_minutes = np.bincount(np.cumsum(begins) - 1, minutes).astype(np.float64)

        def feature(name: str, unit: str, meaning: str) -> Feature:
            return Feature(name, unit, meaning, self.flow.name)

        yield feature("pumped_l", "L", "Water pumped"), self.volume
        yield (
            feature("run_minutes", "min", "Time with water flowing"),
            reported(grid.sum_of(rows, minutes)),
        )
        yield feature("starts", "", "Runs of the pump"), reported(grid.sum_of(rows[begins]))
        yield (
            feature("longest_run_minutes", "min", "Longest single run"),
            reported(np.nan_to_num(self._extreme(np.fmax, group[begins], run_minutes))),
        )
        yield (
            feature("first_run_hour", "h", "Time of day of the first flow"),
            self._extreme(np.fmin, group, hour),
        )
        yield (
            feature("last_run_hour", "h", "Time of day of the last flow"),
            self._extreme(np.fmax, group, hour),
        )
        yield (
            feature("mean_run_hour", "h", "Time of day of pumping, weighted by volume"),
            ratio(grid.sum_of(rows, self.litres * hour), self.volume),
        )
        for part, (start, end) in _PARTS_OF_DAY.items():
            litres = grid.sum_of(rows, self.litres * ((hour >= start) & (hour < end)))
            yield (
                feature(f"{part}_share", "", f"Share of the water pumped from {start} to {end} h"),
                ratio(litres, self.volume),
            )

    def _extreme(self, pick: np.ufunc, group: Index, values: Floats) -> Floats:
        extremes = np.full(self._grid.size, np.nan)
        first = np.flatnonzero(np.diff(group, prepend=-1))
        extremes[group[first]] = pick.reduceat(values, first)
        return extremes


def power_features(power: Signal, pump: Pump | None, grid: Grid, pace: Pace) -> Computed:
    watt_hours = power.filled if power.adds_up else power.filled * pace.minutes / 60
    yield (
        Feature("energy_used_wh", "Wh", "Energy drawn", power.name),
        power.if_reported(grid.sum(watt_hours)),
    )
    if pump and not power.adds_up:
        dry = np.flatnonzero((power.filled > STANDBY_W) & pump.flow.present & ~pump.running)
        yield (
            Feature("dry_run_minutes", "min", "Time drawing power with no flow", power.name),
            power.if_reported(pump.flow.if_reported(grid.sum_of(dry, pace.minutes[dry]))),
        )


def soil_features(soil: Signal, pump: Pump | None, grid: Grid) -> Computed:
    """Split the day's wetting into what followed pumping and what did not, which is rain."""

    def feature(name: str, meaning: str, per: str = "") -> Feature:
        return Feature(name, soil.channel.unit + per, meaning, soil.name)

    seen = np.flatnonzero(soil.present)
    same_day = np.diff(grid.group[seen]) == 0
    rows, steps = seen[1:][same_day], np.diff(soil.values[seen])[same_day]
    yield (
        feature("soil_change", "Last soil moisture less the first"),
        soil.if_reported(grid.sum_of(rows, steps)),
    )
    if pump is None:
        return
    latest_run = np.maximum.accumulate(np.where(pump.running, np.arange(len(grid.t)), -1))[rows]
    watered = (latest_run >= grid.first[grid.group[rows]]) & (
        grid.t[rows] - grid.t[latest_run] <= _SOAK_US
    )

    def change(chosen: np.ndarray) -> Floats:
        return soil.if_reported(pump.flow.if_reported(grid.sum_of(rows[chosen], steps[chosen])))

    response = change(watered)
    yield feature("soil_change_pumping", "Change in soil moisture around pumping"), response
    yield feature("soil_change_idle", "Change at other times; rain, if above 0"), change(~watered)
    yield (
        feature("soil_response", "Change around pumping for each cubic metre", per="/m³"),
        ratio(response, pump.volume / 1000),
    )
