"""What happens on each farm, day by day: watering, soil, breakdowns and the network.

This is all that one day hands on to the next. It costs a hundredth of the readings, so a later
day is reached by running it from the start.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shamba_deploy.simulator.accounts import account_days
from shamba_deploy.simulator.farmers import FALLOW_DAYS, Farmers
from shamba_deploy.simulator.scenario import DAY_S, Flags, Floats, Ints, Scenario, Stream
from shamba_deploy.simulator.weather import COUNTIES, Weather, weather_on

SOLAR_NOON_H = 12.5
LONGEST_OUTAGE_DAYS = 21

_PCT_PER_PUMP_HOUR = 1.5
_PCT_PER_RAIN_MM = 0.45
_FADE_DAYS = 45


@dataclass(frozen=True)
class FieldDay:
    """One day on every farm. Runs of the pump have shape (2, farms); an unused one lasts 0 h."""

    day: int
    weather: Weather
    run_start_h: Floats
    run_length_h: Floats
    soil_pct: Floats
    pumped_pct: Floats
    rained_pct: Floats
    dried_pct: Floats
    locked: Flags
    pump_broken: Flags
    probe_dead: Flags
    probe_stuck: Flags
    offline_until_s: Ints


class _Spells:
    """Troubles that begin by chance and last for some days."""

    def __init__(self, n: int, *, every_days: float, longest_days: int) -> None:
        self.ends = np.zeros(n, dtype=np.int64)
        self._chance = 1 / every_days
        self._longest_days = longest_days

    def on(self, day: int, random: np.random.Generator) -> Flags:
        begins, length = random.random((2, len(self.ends)))
        days = 1 + (length**3 * self._longest_days).astype(np.int64)
        self.ends = np.where((self.ends <= day) & (begins < self._chance), day + days, self.ends)
        return self.ends > day


def field_days(scenario: Scenario, farmers: Farmers) -> Iterator[FieldDay]:
    """Run the farms from day 0, without end."""
    n = len(farmers)
    pump_broken = _Spells(n, every_days=400, longest_days=20)
    probe_dead = _Spells(n, every_days=500, longest_days=40)
    probe_stuck = _Spells(n, every_days=900, longest_days=30)
    farm_offline = _Spells(n, every_days=120, longest_days=LONGEST_OUTAGE_DAYS)
    county_offline = _Spells(len(COUNTIES), every_days=300, longest_days=14)
    wet = np.zeros(len(COUNTIES), dtype=bool)
    soil_pct = (farmers.wilting_pct + farmers.capacity_pct) / 2

    for account in account_days(scenario, farmers):
        day = account.day
        if day < 0:
            continue
        random = scenario.random(Stream.FIELDS, day)
        weather = weather_on(scenario, day, wet)
        wet = weather.rain_mm > 0
        rain_mm = weather.rain_mm[farmers.county] * random.uniform(0.6, 1.4, n)
        broken = pump_broken.on(day, random)

        wetness = (soil_pct - farmers.wilting_pct) / (farmers.capacity_pct - farmers.wilting_pct)
        demand = _crop_demand(farmers, day)
        hours = _hours_of_watering(scenario, farmers, day, demand, wetness, rain_mm, random)
        hours[account.locked | broken | (day < farmers.loan_day)] = 0
        run_start_h, run_length_h = _runs(farmers, hours, random)

        sun = weather.clearness[farmers.county]
        dried = (1.2 + 3.6 * demand) * sun * np.minimum(wetness, 1.0) ** 0.7
        dried = np.minimum(dried, soil_pct - farmers.wilting_pct)
        room = farmers.capacity_pct - soil_pct + dried
        pumped = np.minimum(hours * sun * _PCT_PER_PUMP_HOUR, room)
        rained = np.minimum(rain_mm * _PCT_PER_RAIN_MM, room - pumped)

        network = scenario.random(Stream.NETWORK, day)
        farm_offline.on(day, network)
        county_offline.on(day, network)
        back_on = np.maximum(farm_offline.ends, county_offline.ends[farmers.county])

        yield FieldDay(
            day=day,
            weather=weather,
            run_start_h=run_start_h,
            run_length_h=run_length_h,
            soil_pct=soil_pct,
            pumped_pct=pumped,
            rained_pct=rained,
            dried_pct=dried,
            locked=account.locked,
            pump_broken=broken,
            probe_dead=probe_dead.on(day, random),
            probe_stuck=probe_stuck.on(day, random),
            offline_until_s=scenario.midnight_s(0) + back_on * DAY_S,
        )
        soil_pct = np.maximum(soil_pct + pumped + rained - dried, farmers.wilting_pct)


def _crop_demand(farmers: Farmers, day: int) -> Floats:
    """Give each crop's need for water, which peaks in mid-season and is small when fallow."""
    grown = farmers.days_since_planting(day) / (farmers.cycle_days - FALLOW_DAYS)
    return np.where(grown < 1, farmers.thirst * (0.55 + 0.45 * np.sin(np.pi * grown)), 0.2)


def _hours_of_watering(
    scenario: Scenario,
    farmers: Farmers,
    day: int,
    demand: Floats,
    wetness: Floats,
    rain_mm: Floats,
    random: np.random.Generator,
) -> Floats:
    n = len(farmers)
    nearing_default = np.clip(1 - (farmers.stop_day - day) / _FADE_DAYS, 0, 1)
    fade = min(0.4 * scenario.level_signal, 0.6) * nearing_default * (day < farmers.resume_day)
    effort = np.exp(-0.22 * farmers.neglect) * (1 - fade)
    chance = np.clip(effort * (0.3 + demand) * (1.45 - wetness), 0, 0.95) * np.exp(-rain_mm / 4)
    if scenario.date_of(day).isoweekday() == 7:
        chance *= 0.6
    hours = np.clip(effort * (1 + 2 * demand) * random.lognormal(0, 0.25, n), 0.5, 5.0)
    return np.where(random.random(n) < chance, hours, 0.0)


def _runs(farmers: Farmers, hours: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Split the day's watering into a main run and, on some days, a short one across noon.

    A late day is an early day mirrored about solar noon. The pump meets the same sun in either,
    so its totals and spreads cannot tell them apart.
    """
    n = len(farmers)
    short = np.where(random.random(n) < 0.35, 0.25 * hours, 0.0)
    length = np.stack([hours - short, short])
    from_noon = farmers.hours_from_noon + random.normal(0, 0.5, (2, n))
    from_noon = np.clip(from_noon, length / 2, 5.2 - length / 2)
    late = random.logistic(size=n) < 1.6 * farmers.lateness - 0.8
    side = np.where(late, 1, -1) * np.array([[1], [-1]])
    return SOLAR_NOON_H + side * from_noon - length / 2, length
