"""Who the simulated customers are: farms, pumps, habits, and who will stop paying."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shamba_deploy.simulator.scenario import HORIZON_DAYS, Flags, Floats, Ints, Scenario, Stream
from shamba_deploy.simulator.weather import COUNTIES


class Crop(NamedTuple):
    """How much water a crop wants next to grass, and the days from planting to harvest."""

    thirst: float
    season_days: int


class Pump(NamedTuple):
    """A pump's output in full sun, and what a day of it costs."""

    flow_lpm: float
    power_w: float
    daily_kes: int


CROPS = {
    "tomatoes": Crop(1.15, 120),
    "kale": Crop(1.0, 90),
    "onions": Crop(0.95, 130),
    "maize": Crop(0.85, 150),
    "french beans": Crop(1.05, 75),
    "watermelon": Crop(0.9, 100),
}
PUMPS = {"small": Pump(18, 160, 50), "medium": Pump(30, 310, 70), "large": Pump(46, 620, 100)}

TERM_DAYS = 1_080
# Most loans are older than the telemetry, as they are when a lender starts to keep it.
OLDEST_LOAN_DAYS = 300
FALLOW_DAYS = 20
NEVER = 10**6


@dataclass(frozen=True)
class Farmers:
    """One entry for each customer. Days count from the scenario's start and may be negative."""

    county: Ints
    crop: Ints
    pump: Ints
    acres: Floats
    # Traits, each standard normal. Higher is riskier, as far as the scenario's signals say.
    neglect: Floats
    lateness: Floats
    unreliability: Floats
    reticence: Floats
    # The farm.
    flow_lpm: Floats
    power_w: Floats
    thirst: Floats
    cycle_days: Ints
    planted_day: Ints
    wilting_pct: Floats
    capacity_pct: Floats
    seepage_h: Floats
    hours_from_noon: Floats
    report_offset_s: Ints
    # The loan.
    daily_kes: Ints
    loan_day: Ints
    label_day: Ints
    stop_day: Ints
    resume_day: Ints

    def __len__(self) -> int:
        return len(self.county)

    def days_since_planting(self, day: int) -> Ints:
        """Give each farm's place in its cycle of growing, harvest and fallow."""
        return (day - self.planted_day) % self.cycle_days

    def harvested_lately(self, day: int) -> Flags:
        """Say which farms lie fallow, with the harvest's money in hand."""
        return self.days_since_planting(day) >= self.cycle_days - FALLOW_DAYS


def draw_farmers(scenario: Scenario) -> Farmers:
    """Draw the customers. The signals decide who defaults, and change nobody's traits."""
    random = scenario.random(Stream.FARMERS)
    n = scenario.customers
    traits = random.standard_normal((4, n))
    crop = random.integers(len(CROPS), size=n)
    pump = random.choice(len(PUMPS), size=n, p=[0.45, 0.4, 0.15])
    thirst, season_days = np.array(list(CROPS.values()))[crop].T
    flow_lpm, power_w, daily_kes = np.array(list(PUMPS.values()))[pump].T
    wilting_pct = random.uniform(8, 20, n)
    loan_day = random.integers(-OLDEST_LOAN_DAYS, scenario.days // 5 + 1, n)
    label_day = _label_days(scenario, loan_day, random)
    stop_day, resume_day = _defaults(scenario, traits, label_day)
    return Farmers(
        county=random.integers(len(COUNTIES), size=n),
        crop=crop,
        pump=pump,
        acres=np.maximum(np.round(random.lognormal(0.4 * pump - 0.2, 0.5) * 4) / 4, 0.25),
        neglect=traits[0],
        lateness=traits[1],
        unreliability=traits[2],
        reticence=traits[3],
        flow_lpm=flow_lpm * random.uniform(0.7, 1.05, n),  # deeper water comes more slowly
        power_w=power_w * random.uniform(0.92, 1.05, n),
        thirst=thirst,
        cycle_days=season_days.astype(np.int64) + FALLOW_DAYS,
        planted_day=random.integers(-365, 0, n),
        wilting_pct=wilting_pct,
        capacity_pct=wilting_pct + random.uniform(16, 28, n),
        seepage_h=random.uniform(0.3, 5.0, n),
        hours_from_noon=random.uniform(1.8, 3.4, n),
        report_offset_s=random.integers(1, 300, n),
        daily_kes=daily_kes.astype(np.int64),
        loan_day=loan_day,
        label_day=label_day,
        stop_day=stop_day,
        resume_day=resume_day,
    )


def _label_days(scenario: Scenario, loan_day: Ints, random: np.random.Generator) -> Ints:
    """Spread the labels' dates, early enough for a long history to hold their outcomes too."""
    long_history = scenario.days >= 2 * HORIZON_DAYS
    last = scenario.days - HORIZON_DAYS if long_history else int(0.85 * scenario.days)
    drawn = random.integers(int(0.7 * last), last + 1, len(loan_day))
    return np.clip(drawn, loan_day + 1, loan_day + TERM_DAYS - 2 * HORIZON_DAYS)


def _defaults(scenario: Scenario, traits: Floats, label_day: Ints) -> tuple[Ints, Ints]:
    """Give the day on which each customer stops paying, and the day on which they resume."""
    random = scenario.random(Stream.RISK)
    n = scenario.customers
    signals = np.array(
        [
            scenario.level_signal,
            scenario.timing_signal,
            scenario.payment_signal,
            scenario.survey_signal,
        ]
    )
    # The top share under logistic noise is a logistic model whose rate holds in a small fleet.
    risk = signals @ traits + random.logistic(size=n)
    defaults = np.zeros(n, dtype=bool)
    defaults[np.argsort(-risk)[: round(scenario.default_rate * n)]] = True
    stop_day = np.where(defaults, label_day + random.integers(0, 45, n), NEVER)
    resumes = random.random(n) < 1 / 3
    return stop_day, np.where(resumes, stop_day + random.integers(140, 220, n), NEVER)
