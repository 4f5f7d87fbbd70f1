"""How many days a second the default model scores on one core, reasons included.

It is trained on a simulated fleet with the default channels. Its peer is the same trees' own
library, LightGBM, on the same columns: once without reasons, and once with its own (TreeSHAP).
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import Run, report, side_by_side, watching
from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_featurestore import Store
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.experiments.setup import open_bench
from shamba_models.serving import DayModel
from shamba_models.serving.arrays import DayArrays
from shamba_models.training.trainer import train


def timed(work: Callable[[], object]) -> Run:
    with watching() as run:
        work()
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smaller fleet, scored once")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as home:
        store, chosen = Store(home), Model.named(DEFAULT)
        load(store, Fleet(Scenario(customers=100 if quick else 500, days=80, default_rate=0.1)))
        bench = open_bench(store, [chosen], folds=3)
        model, days = DayModel(train(bench, chosen), store.settings), bench.cohort.days
        (learner,) = bench.workshop.learners(chosen)
        trees = learner.fit(bench.crossing().lesson(np.ones(len(bench.cohort), bool)))

    def lightgbm(*, reasons: bool) -> np.ndarray:
        chunks = DayArrays(days, bench.cohort.settings, model.manifest.inputs).chunks()
        columns = np.concatenate([learner.shapes.transform(c)[:, trees.kept] for c in chunks])
        return trees.booster.predict(columns, raw_score=True, pred_contrib=reasons, num_threads=1)

    np.testing.assert_allclose(model.score_days(days).logit, lightgbm(reasons=False), atol=5e-3)
    contenders = {
        "Shamba, with reasons": partial(model.score_days, days),
        "LightGBM, no reasons": partial(lightgbm, reasons=False),
        "LightGBM, with reasons": partial(lightgbm, reasons=True),
    }
    runs = side_by_side({n: partial(timed, w) for n, w in contenders.items()}, 1 if quick else 5)
    report("From stored days to logits, on one core", len(days), "days", runs)


if __name__ == "__main__":
    main()
