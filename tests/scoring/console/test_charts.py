"""The charts put each value where it belongs."""

import re
from datetime import date, timedelta

import numpy as np
import pytest

from shamba_scoring.activity import Activity, FarmDay
from shamba_scoring.console import charts, formats
from shamba_scoring.history import Revision
from shamba_scoring.policy import Policy
from shamba_scoring.scores import Scale, Score

FIRST = date(2026, 3, 2)


def activity(hours, soil):
    days = [
        FarmDay(FIRST + timedelta(n), "idle", *day)
        for n, day in enumerate(zip(hours, soil, strict=True))
    ]
    return Activity("flow_lpm", "L/min", days)


def cells(path):
    runs = re.findall(r"M(\d+) (\d+)h1V(\d+)", path)
    return {(int(x), hour) for x, start, stop in runs for hour in range(int(start), int(stop))}


@pytest.mark.parametrize("seed", range(5))
def test_the_heat_map_agrees_with_a_loop_and_keeps_missing_apart_from_zero(seed):
    hours = np.random.default_rng(seed).choice([None, 0, 1, 19, 21, 50], (9, 24)).tolist()
    heat = charts.heat_map(activity(hours, [None] * 9))

    def holding(*values):
        return {(x, h) for x in range(9) for h in range(24) if hours[x][h] in values}

    assert cells(heat.missing) == holding(None)
    assert [cells(path) for path in heat.levels] == [holding(v) for v in (1, 19, 21, 40, 50)]


def test_the_soil_line_breaks_where_no_probe_reported():
    lane = charts.soil_lane(activity([[0] * 24] * 4, [20, 10, None, 40]))
    assert (lane.top, lane.line) == (40, "M0 50.0L0.5 50.0L1.5 75.0L2 75.0M3 0.0L3.5 0.0L4 0.0")


def test_the_risk_line_steps_at_each_revision_and_fades_on_the_day_it_goes_stale(store):
    axis, scale = charts.Axis(FIRST, 30, store.calendar), Scale(store.settings, Policy(), {}, None)

    def revision(n, probability):
        day = FIRST + timedelta(n)
        score = Score("c", "ok", probability, 0.02, 0.18, last_day=day - timedelta(1))
        return Revision(store.calendar.start_of(day), "new_days", score)

    now = store.calendar.start_of(FIRST + timedelta(20))
    lane = charts.risk_lane([revision(-3, 0.05), revision(2, 0.1)], axis, now, scale)
    assert (lane.top, lane.line) == (0.2, "M0 75.0H2.0V50.0H9M20.0 50.0")
    assert lane.stale == "M9 50.0H20.0"


@pytest.mark.parametrize(
    ("number", "text"),
    [(0, "0"), (999.4, "999"), (999.6, "1k"), (12_449_000, "12.4m"), (999_999_999, "1bn")],
)
def test_short_numbers_round_before_they_choose_a_suffix(number, text):
    assert formats.short(number) == text
