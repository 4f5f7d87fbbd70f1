"""Kenyan weather by county: two rainy seasons, wet spells, cloud and heat."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shamba_deploy.simulator.scenario import Flags, Floats, Scenario, Stream


class Climate(NamedTuple):
    """A county's chance of a wet day: in the dry months, and added at each season's peak."""

    dry_season: float
    long_rains: float
    mid_year: float
    short_rains: float
    mean_temp_c: float


# Round figures that give each region its usual pattern. They are not climate records.
COUNTIES = {
    "Kisumu": Climate(0.16, 0.45, 0.15, 0.28, 24.0),
    "Kakamega": Climate(0.18, 0.50, 0.35, 0.25, 21.5),
    "Uasin Gishu": Climate(0.06, 0.40, 0.50, 0.12, 17.5),
    "Nakuru": Climate(0.08, 0.42, 0.25, 0.22, 18.5),
    "Meru": Climate(0.05, 0.48, 0.00, 0.58, 20.0),
    "Kirinyaga": Climate(0.07, 0.52, 0.03, 0.42, 21.0),
    "Machakos": Climate(0.03, 0.34, 0.00, 0.44, 22.0),
    "Kilifi": Climate(0.08, 0.44, 0.12, 0.20, 27.0),
}
_CLIMATE = np.array(list(COUNTIES.values()))

# Day of the year and width in days: March to May, July and August, October to December.
_SEASON_PEAKS = np.array([110, 215, 318])
_SEASON_WIDTHS = np.array([26, 28, 23])
_HOTTEST_DAY = 55
# The share of yesterday's weather that carries over, which makes wet and dry spells.
_PERSISTENCE = 0.35


@dataclass(frozen=True)
class Weather:
    """One day's weather, with an entry for each county."""

    rain_mm: Floats
    rain_hour: Floats
    clearness: Floats
    temp_c: Floats


def weather_on(scenario: Scenario, day: int, wet_yesterday: Flags) -> Weather:
    """Draw one day's weather."""
    random = scenario.random(Stream.WEATHER, day)
    n = len(COUNTIES)
    day_of_year = scenario.date_of(day).timetuple().tm_yday
    apart = (day_of_year - _SEASON_PEAKS + 182) % 365 - 182
    seasons = np.exp(-0.5 * (apart / _SEASON_WIDTHS) ** 2)
    chance = _CLIMATE[:, 0] + _CLIMATE[:, 1:4] @ seasons
    wet = random.random(n) < (1 - _PERSISTENCE) * chance + _PERSISTENCE * wet_yesterday
    warmth = 1.8 * np.cos(2 * np.pi * (day_of_year - _HOTTEST_DAY) / 365)
    return Weather(
        rain_mm=wet * random.gamma(1.3, 8.0, n),
        rain_hour=random.uniform(13, 21, n),
        clearness=np.where(wet, random.uniform(0.45, 0.8, n), random.uniform(0.8, 1.0, n)),
        temp_c=_CLIMATE[:, 4] + warmth - 1.5 * wet + random.normal(0, 0.6, n),
    )
