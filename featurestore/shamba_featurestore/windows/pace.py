"""How often a device reports, and so how much of its day was seen."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from shamba_featurestore.calendar import MINUTE_US
from shamba_featurestore.ordering import Mask, integers
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows.feature import Computed, Feature, Floats
from shamba_featurestore.windows.grid import Grid

_STEPS = (1, 2, 3, 5, 6, 10, 12, 15, 20, 30)
_PACES_US = np.array([*(s * 1e6 for s in _STEPS), *(m * 6e7 for m in (*_STEPS, 60))])
_BOUNDARIES_US = np.sqrt(_PACES_US[1:] * _PACES_US[:-1]).astype(np.int64)

# The pace is the shortest gap that, with those below it, fills this share of the time between
# readings: enough to pass over a burst, and little enough that lost readings do not stretch it.
_SHARE = 0.2
# A gap this many times the pace has lost a reading; a shorter one is jitter.
_LATE = 1.5


@dataclass(frozen=True)
class Pace:
    """For each day its coverage; for each reading the minutes that it stands for."""

    interval_us: Floats
    coverage: Floats
    minutes: Floats
    before_gap: Mask


def measure(grid: Grid, settings: Settings) -> Pace:
    """Take each day's pace from the settings, or else from that day's own readings."""
    kinds = len(_PACES_US)
    nearest = np.searchsorted(_BOUNDARIES_US, grid.gap_us)
    counts = np.bincount(grid.group * kinds + nearest, minlength=grid.size * kinds)
    gaps = counts.reshape(grid.size, kinds)
    gaps[:, 0] -= 1  # A day's last reading has no gap after it.

    filled = np.cumsum(gaps * _PACES_US, axis=1)
    interval = _PACES_US[np.argmax(filled >= _SHARE * filled[:, -1:], axis=1)]
    # Sparser than hourly is more likely an outage than a design, unless the slots are that long.
    slowest = (interval == _PACES_US[-1]) | (grid.counts == 1)
    interval[slowest] = max(60, settings.slot_minutes) * MINUTE_US
    declared = _declared_us(grid, settings)
    interval = np.where(np.isnan(declared), interval, declared)

    # Readings closer together than the pace count for their share of it.
    shares = np.minimum(_PACES_US / interval[:, None], 1)
    shares[:, -1] = 1
    came = np.where(np.isnan(declared), (gaps * shares).sum(axis=1) + 1, grid.counts)
    coverage = np.minimum(came * interval / (grid.day_end_us - grid.day_start_us), 1)

    each = grid.spread(interval)
    before_gap = grid.gap_us > _LATE * each
    stands_for = np.where(before_gap | (grid.gap_us == 0), each, grid.gap_us)
    return Pace(interval, coverage, stands_for / MINUTE_US, before_gap)


def features(grid: Grid, pace: Pace) -> Computed:
    """Describe the reporting itself. An outage is not conduct, so models see none of it."""

    def feature(name: str, unit: str, meaning: str) -> Feature:
        return Feature(name, unit, meaning, channel=None, model_input=False)

    before = grid.t[grid.first] - grid.day_start_us
    after = grid.day_end_us - grid.t[grid.last]
    longest = np.maximum.reduce([np.maximum.reduceat(grid.gap_us, grid.first), before, after])
    at_edges = (before > pace.interval_us) * 1.0 + (after > _LATE * pace.interval_us)
    yield (
        feature("interval_minutes", "min", "Expected time between readings"),
        pace.interval_us / MINUTE_US,
    )
    yield (
        feature("n_gaps", "", "Stretches in which expected readings did not come"),
        grid.sum(pace.before_gap) + at_edges,
    )
    yield (
        feature("longest_gap_minutes", "min", "Longest time without a reading"),
        longest / MINUTE_US,
    )


def _declared_us(grid: Grid, settings: Settings) -> Floats:
    if not settings.report_every_minutes:
        return np.full(grid.size, np.nan)
    devices = grid.devices.combine_chunks().dictionary_encode()
    paces = settings.report_every_minutes.items()
    minutes = [
        next((minutes for pattern, minutes in paces if fnmatchcase(device, pattern)), np.nan)
        for device in devices.dictionary.to_pylist()
    ]
    return np.array(minutes, np.float64)[integers(devices.indices)] * MINUTE_US
