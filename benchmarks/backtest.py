"""Measure the backtest's estimators on Taiwan, where every applicant's outcome is known.

The card holders are split in three. The old model learns from the first 5,000 and approves 70% of
the next 10,000. The new model learns from those approved alone. The last 15,000 are the applicants
of the backtest: a declined one's outcome is revealed only if a draw explores them.
"""

import argparse
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.public_data import folder
from shamba_models import backtest
from shamba_models.backtesting.comparison import BacktestWarning, safest
from shamba_models.backtesting.history import Floats
from shamba_models.exploration import approval_probability

APPROVAL_RATE = 0.7
FORM = ["LIMIT_BAL", "AGE", "EDUCATION", "MARRIAGE"]
LEARNERS = {
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
    "boosted": lambda: LGBMClassifier(
        n_estimators=80, learning_rate=0.07, num_leaves=12, n_jobs=1, verbose=-1
    ),
}
OLD_MODELS = {"weak": ("linear", FORM), "similar": ("linear", None), "strong": ("boosted", None)}
EXPLORED_SHARES = (0.01, 0.05)
DISTORTIONS = {"raw": lambda p: p, "distorted": lambda p: expit(2 * logit(p) - 1)}


@dataclass(frozen=True)
class Scenario:
    name: dict[str, str]
    probability: Floats
    propensity: Floats
    defaulted: Floats


def scenarios(new_learner: str, seed: int) -> Iterator[Scenario]:
    table = pd.read_csv(folder("credit") / "taiwan.csv.gz").sample(frac=1, random_state=seed)
    outcome = table.pop("default_payment_next_month").to_numpy(float)
    table = table.drop(columns="ID")
    first, second, last = np.split(np.arange(len(table)), [5_000, 15_000])

    for strength, (learner, columns) in OLD_MODELS.items():
        fields = table[columns or table.columns]
        old = LEARNERS[learner]().fit(fields.iloc[first], outcome[first])
        old_risk = old.predict_proba(fields)[:, 1]
        cut_off = np.quantile(old_risk[second], APPROVAL_RATE)
        lent = second[old_risk[second] < cut_off]
        new = LEARNERS[new_learner]().fit(table.iloc[lent], outcome[lent])
        new_risk = new.predict_proba(table.iloc[last])[:, 1]

        risk = old_risk[last]
        for share, (form, distort) in itertools.product(EXPLORED_SHARES, DISTORTIONS.items()):
            budget = share / np.mean(1 / risk[risk >= cut_off])
            yield Scenario(
                {"old model": strength, "explored": f"{share:.0%}", "probabilities": form},
                distort(np.clip(new_risk, 1e-7, 1 - 1e-7)),
                approval_probability(risk, cut_off=cut_off, loss_budget=budget),
                outcome[last],
            )


def measure(scenario: Scenario, draws: int, random: np.random.Generator) -> list[dict[str, object]]:
    """Give each estimator's bias, error, coverage and width, in percentage points."""
    truth = np.average(scenario.defaulted, weights=safest(scenario.probability, APPROVAL_RATE))
    results = []
    for _ in range(draws):
        lent = random.random(len(scenario.propensity)) < scenario.propensity
        frame = pd.DataFrame(
            {
                "probability": scenario.probability,
                "propensity": scenario.propensity,
                "defaulted": np.where(lent, scenario.defaulted, np.nan),
            }
        )
        results.append(backtest(frame, APPROVAL_RATE))

    rows = []
    for name in results[0].estimates:
        value, low, high = np.array([list(vars(r.estimates[name]).values()) for r in results]).T
        rows.append(
            {
                **scenario.name,
                "estimator": name,
                "swap-ins explored": np.mean([r.groups["swap_in"].explored for r in results]),
                "truth": 100 * truth,
                "bias": 100 * np.nanmean(value - truth),
                "rmse": 100 * np.sqrt(np.nanmean((value - truth) ** 2)),
                "coverage": 100 * np.mean((low <= truth) & (truth <= high)),
                "width": 100 * np.mean(high - low),
            }
        )
    plain = next(row for row in rows if row["estimator"] == "inverse_weighting")
    return [{**row, "rmse / plain": row["rmse"] / plain["rmse"]} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 draws a scenario, not 500")
    parser.add_argument("--new-model", choices=LEARNERS, default="boosted")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    warnings.simplefilter("ignore", BacktestWarning)
    random = np.random.default_rng(options.seed)
    table = pd.DataFrame(
        row
        for scenario in scenarios(options.new_model, options.seed)
        for row in measure(scenario, 20 if options.quick else 500, random)
    )
    for name, rows in table.groupby("estimator", sort=False):
        ratio = rows["rmse / plain"]
        print(f"\n{name}\n{rows.drop(columns='estimator').round(2).to_string(index=False)}")
        print(f"rmse / plain: mean {ratio.mean():.2f}, worst {ratio.max():.2f}")


if __name__ == "__main__":
    main()
