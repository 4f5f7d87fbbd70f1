"""How many days a second the default model scores on one core, reasons included.

It is trained on a simulated fleet with the default channels. Its peer is the same trees' own
library, LightGBM, given the columns ready made, without reasons and with them.
"""

import argparse
import tempfile
import time
from collections.abc import Callable

import numpy as np

from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_featurestore import Store
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.experiments.setup import open_bench
from shamba_models.serving import DayModel
from shamba_models.training.trainer import train

TARGET = 50_000


def best_rate(work: Callable[[], object], days: int) -> float:
    """Give days for each CPU second, in the fastest of five runs."""
    times = []
    for _ in range(5):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return days / min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smaller fleet")
    customers = 150 if parser.parse_args().quick else 500
    with tempfile.TemporaryDirectory() as home:
        store, chosen = Store(home), Model.named(DEFAULT)
        load(store, Fleet(Scenario(customers=customers, days=80, default_rate=0.1)))
        bench = open_bench(store, [chosen], folds=3)
        model, days = DayModel(train(bench, chosen), store.settings), bench.cohort.days
        rate = best_rate(lambda: model.score_days(days), len(days))
        print(
            f"Shamba, from stored days to logits and reasons: {rate:,.0f} days/s (aim {TARGET:,})"
        )

        (learner,) = bench.workshop.learners(chosen)
        fitted = learner.fit(bench.crossing().lesson(np.ones(len(bench.cohort), bool)))
        columns = learner.columns[:5000, fitted.kept]
        for title, reasons in [("no reasons", False), ("with reasons (TreeSHAP)", True)]:
            rate = best_rate(
                lambda r=reasons: fitted.booster.predict(columns, pred_contrib=r, num_threads=1),
                len(columns),
            )
            print(f"LightGBM, trees alone, {title}: {rate:,.0f} days/s")


if __name__ == "__main__":
    main()
