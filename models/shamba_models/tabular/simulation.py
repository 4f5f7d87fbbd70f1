"""Made-up loan applications. They exercise the methods, and say nothing about real farmers."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

from shamba_featurestore.errors import ShambaError

Labels = Literal["rules", "chance"]

COUNTIES = ("Bungoma", "Kakamega", "Kisumu", "Machakos", "Meru", "Nakuru")
CROP_RISK = {"maize": 0.4, "beans": 0.1, "tomatoes": -0.2, "kale": -0.4, "onions": 0.0}
WATER_RISK = {"river": -0.2, "borehole": -0.4, "shallow well": 0.2, "pond": 0.7}
MAX_ROWS = 2_000_000


def simulate_loans(
    rows: int = 2000, *, labels: Labels = "rules", default_rate: float = 0.15, seed: int = 0
) -> pd.DataFrame:
    """Make two years of applications, each with its outcome in `defaulted`.

    With `rules`, risk follows the burden of the loan, the deposit, water, crop, savings and
    unanswered questions, with noise; never sex or age. With `chance`, it follows nothing.
    """
    if not 1 <= rows <= MAX_ROWS or not 0 < default_rate < 1:
        raise ShambaError(
            f"Simulated loans: give 1 to {MAX_ROWS:,} rows, and a default rate between 0 and 1."
        )
    random = np.random.default_rng(seed)
    table = _applications(rows, random)
    log_odds = _log_odds(table) if labels == "rules" else np.zeros(rows)
    level = brentq(lambda shift: expit(log_odds + shift).mean() - default_rate, -50, 50)
    table["defaulted"] = (random.random(rows) < expit(log_odds + level)).astype(int)
    # The mark travels with the file, so that a model trained on it says what it is.
    table["simulated"] = True
    return table


def _applications(rows: int, random: np.random.Generator) -> pd.DataFrame:
    acres = np.round(random.lognormal(0.4, 0.6, rows), 1)
    income = np.round(9000 * acres**0.6 * random.lognormal(0, 0.45, rows), -2)
    days = np.sort(random.integers(0, 730, rows))
    table = pd.DataFrame(
        {
            "customer": [f"a-{number:05d}" for number in range(1, rows + 1)],
            "applied_on": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D"),
            "sex": random.choice(["female", "male"], rows),
            "age": random.integers(20, 70, rows),
            "county": random.choice(COUNTIES, rows),
            "crop": random.choice(list(CROP_RISK), rows),
            "water_source": random.choice(list(WATER_RISK), rows, p=[0.35, 0.2, 0.35, 0.1]),
            "farm_acres": acres,
            "household_size": 1 + random.poisson(4, rows),
            "monthly_income_kes": income,
            "savings_group": random.choice(["yes", "no"], rows),
            "amount_kes": random.choice([36_000, 54_000, 72_000, 110_000], rows),
            "term_months": random.choice([18, 24, 30, 36], rows),
            "deposit_share": random.choice([0.05, 0.1, 0.15, 0.2, 0.3], rows),
        }
    )
    for question, unanswered in {"monthly_income_kes": 0.12, "savings_group": 0.08}.items():
        table[question] = table[question].mask(random.random(rows) < unanswered)
    return table


def _log_odds(table: pd.DataFrame) -> NDArray[np.float64]:
    instalment = table["amount_kes"] * (1 - table["deposit_share"]) / table["term_months"]
    burden = np.log(instalment / table["monthly_income_kes"].clip(lower=500) / 0.2)
    thirsty_and_dry = (table["crop"] == "tomatoes") & (table["water_source"] == "shallow well")
    log_odds = (
        burden.fillna(0)
        + 0.9 * table["monthly_income_kes"].isna()
        - 4.0 * table["deposit_share"]
        + table["crop"].map(CROP_RISK)
        + table["water_source"].map(WATER_RISK)
        + 1.2 * thirsty_and_dry
        + table["savings_group"].map({"yes": -0.5, "no": 0.1}).fillna(0.6)
    )
    return np.asarray(log_odds, dtype=np.float64)
