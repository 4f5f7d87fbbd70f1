"""Turn a running total into what was added between readings."""

from dataclasses import dataclass

import numpy as np

from shamba_featurestore.ordering import Index
from shamba_featurestore.windows.feature import Floats
from shamba_featurestore.windows.grid import Grid

# A rise this many times faster than any other of its day is a new meter, not use.
_JUMP = 100
_RISES_TO_JUDGE_BY = 3


@dataclass(frozen=True)
class Increments:
    """`amounts` is NaN where the counter does not say. Each of `rows` was set against `before`."""

    amounts: Floats
    resets: Floats
    rows: Index
    before: Index


def increments(totals: Floats, grid: Grid) -> Increments:
    """Set each total against the one before it, which may be from the day before."""
    seen = np.flatnonzero(~np.isnan(totals))
    rows, before = seen[1:], seen[:-1]
    device, day = np.cumsum(grid.starts_device), grid.spread(grid.days)
    follows = (device[rows] == device[before]) & (day[rows] - day[before] <= 1)
    rows, before = rows[follows], before[follows]

    rise = totals[rows] - totals[before]
    elapsed = grid.t[rows] - grid.t[before]
    group = grid.group[rows]
    rate = np.maximum(rise, 0) / elapsed
    fastest = _highest(rate, group, grid.size)
    is_fastest = rate == fastest[group]
    runner_up = _highest(np.where(is_fastest, 0, rate), group, grid.size)
    rises = np.bincount(group, rate > 0, grid.size)
    alone = np.bincount(group, is_fastest, grid.size) == 1
    has_jump = alone & (rises > _RISES_TO_JUDGE_BY) & (fastest > _JUMP * runner_up)
    jumped = is_fastest & has_jump[group]

    # After a fall, the new total is the use since the reset if the day's pace could reach it.
    fell = rise < 0
    plausible = np.where(has_jump, runner_up, fastest)[group] * elapsed * 1.000001
    from_zero = fell & (totals[rows] >= 0) & (totals[rows] <= plausible)
    amounts = np.full(len(totals), np.nan)
    amounts[rows] = np.select([from_zero, fell | jumped], [totals[rows], np.nan], rise)
    return Increments(amounts, grid.sum_of(rows[fell | jumped]), rows, before)


def _highest(values: Floats, group: Index, size: int) -> Floats:
    highest = np.zeros(size)
    np.maximum.at(highest, group, values)
    return highest
