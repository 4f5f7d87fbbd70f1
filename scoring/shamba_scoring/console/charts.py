"""The geometry of the charts. Templates draw it as SVG.

Across, the unit is one day. Down, it is a hundredth of a lane's height, or an hour in the heat map.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby

import numpy as np

from shamba_featurestore.calendar import Calendar
from shamba_scoring.activity import Activity
from shamba_scoring.history import Revision
from shamba_scoring.scores import Scale

_HEAT_LEVELS = 5
_MOST_DATES = 8


@dataclass(frozen=True)
class Axis:
    """The days that all lanes share. The last is still open, so it has a score and no readings."""

    first: date
    days: int
    calendar: Calendar

    def at(self, moment: datetime) -> float:
        since = (moment - self.calendar.start_of(self.first)) / timedelta(days=1)
        return round(min(max(since, 0), self.days), 2)

    def of(self, day: date) -> int:
        return min(max((day - self.first).days, 0), self.days)

    def holds(self, day: date) -> bool:
        return 0 <= (day - self.first).days < self.days

    def share(self, x: float) -> str:
        """Give a position as SVG takes it outside a view box, where text keeps its size."""
        return f"{100 * x / self.days:.2f}%"

    def dates(self) -> list[date]:
        """Give the Mondays to label."""
        monday = self.first + timedelta(days=-self.first.weekday() % 7)
        step = 7 * math.ceil(self.days // 7 / _MOST_DATES)
        return [monday + timedelta(days=n) for n in range(0, self.days - self.of(monday) - 1, step)]


@dataclass(frozen=True)
class Lane:
    """A line on a scale from zero to `top`, a shaded area, and the line's stale stretches."""

    top: float
    line: str
    area: str
    stale: str = ""

    def y(self, value: float) -> float:
        return _down(value, self.top)


@dataclass(frozen=True)
class Heat:
    """One path for each shade, lightest first, and one for the hours with no reading."""

    top: float
    levels: list[str]
    missing: str


def risk_lane(revisions: Sequence[Revision], axis: Axis, now: datetime, scale: Scale) -> Lane:
    """Draw the probability as steps, since each held until the next, inside its interval."""
    edges = [*(axis.at(revision.at) for revision in revisions), axis.at(now)]
    steps = [
        (start, max(stop, start), (s.probability, s.low or 0, s.high or 0), s.last_day)
        for start, stop, s in zip(edges, edges[1:], (r.score for r in revisions), strict=False)
        if s.probability is not None and s.last_day and stop > 0 and start < axis.days
    ]
    # A wide interval runs off the top, instead of flattening the line.
    peaks = [min(high, 1.5 * probability) for _, _, (probability, _, high), _ in steps]
    top = min(1, round_up(max([1.1 * scale.policy.decline_from, *peaks])))
    fresh_for = timedelta(days=scale.settings.stale_after_days + 1)
    line, area, stale, end = [], [], [], None
    for start, stop, values, last_day in steps:
        y, low, high = (_down(value, top) for value in values)
        fades = min(max(axis.of(last_day + fresh_for), start), stop)
        line.append(f"V{y}H{fades}" if start == end else f"M{start} {y}H{fades}")
        area.append(f"M{start} {high}H{stop}V{low}H{start}z")
        if fades < stop:
            stale.append(f"M{fades} {y}H{stop}")
            line.append(f"M{stop} {y}")
        end = stop
    return Lane(top, "".join(line), "".join(area), "".join(stale))


def soil_lane(activity: Activity) -> Lane | None:
    """Draw soil moisture, with gaps where no probe reported. None if none ever did."""
    known = [
        (x, d.soil_moisture) for x, d in enumerate(activity.days) if d.soil_moisture is not None
    ]
    if not known:
        return None
    top = round_up(max(value for _, value in known))
    line, area = [], []
    for _, group in groupby(enumerate(known), key=lambda item: item[1][0] - item[0]):
        run = [(x, _down(value, top)) for _, (x, value) in group]
        (first, first_y), (last, last_y) = run[0], run[-1]
        path = f"M{first} {first_y}{''.join(f'L{x}.5 {y}' for x, y in run)}L{last + 1} {last_y}"
        line.append(path)
        area.append(f"{path}V100H{first}z")
    return Lane(top, "".join(line), "".join(area))


def heat_map(activity: Activity) -> Heat:
    """Shade each hour by its share of the busiest. A few paths weigh far less than a cell each."""
    values = np.array([day.hours for day in activity.days], float)
    top = float(np.nan_to_num(values).max())
    level = np.ceil(np.clip(values / (top or 1), 0, 1) * _HEAT_LEVELS)
    shades = [_cells(level == shade + 1) for shade in range(_HEAT_LEVELS)]
    return Heat(top, shades, _cells(np.isnan(values)))


def round_up(value: float) -> float:
    """Give a round number for the top of a scale."""
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * power >= value)


def _cells(marked: np.ndarray) -> str:
    edges = np.diff(marked.astype(int), axis=1, prepend=0, append=0)
    runs = zip(np.argwhere(edges > 0).tolist(), np.argwhere(edges < 0).tolist(), strict=True)
    return "".join(f"M{x} {start}h1V{stop}h-1z" for (x, start), (_, stop) in runs)


def _down(value: float, top: float) -> float:
    return round(100 * (1 - min(max(value / top, 0), 1)), 1)
