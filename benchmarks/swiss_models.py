"""Day models on the Swiss smart meters, where electric heating stands in for default.

`auc` repeats all of training, model choice included, in five folds by household for each fold
seed. `few` asks what helps when only 10 or 20 positive households are labelled.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.public_data import folder
from shamba_featurestore import Store
from shamba_featurestore.imports import import_assignments, import_labels
from shamba_featurestore.readings import add_readings
from shamba_models.aggregation.fitting import PLAIN
from shamba_models.day_models.choices import Model
from shamba_models.evaluation import metrics
from shamba_models.experiments.bench import Bench
from shamba_models.experiments.repeats import repeated_auc, shuffled_auc
from shamba_models.experiments.setup import open_bench
from shamba_stream.day_keeper import DayKeeper

SETTINGS = 'timezone = "UTC"\n[channels.kwh]\nkind = "amount"\nunit = "kWh"\n'

STEPS = 300

# A model, its options, and the contender that it is held against on the same households.
CONTENDERS = {
    "trees, day by day": ("boosted-trees", {}, None),
    "convrnn, 14 days at once": ("convrnn:14", {"max_steps": STEPS}, None),
    "convrnn, day by day": ("convrnn", {"max_steps": STEPS}, "convrnn, 14 days at once"),
    "untrained encoder": ("pretrained", {"pretraining_steps": 1}, None),
    "pre-trained encoder": ("pretrained", {"pretraining_steps": STEPS}, "untrained encoder"),
}


def swiss_home(home: Path, data: Path, *, labelled_only: bool = False) -> Store:
    """Make a home of the meters' readings and labels, each meter a customer of its own."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "shamba.toml").write_text(SETTINGS)
    store = Store(home)
    labels = pd.read_csv(data / "labels.csv", dtype={"customer": str})
    wide = pd.read_csv(data / "days_15min_kwh.csv.gz", dtype={"VID": str})
    if labelled_only:
        wide = wide[wide.VID.isin(labels.customer)]
    times = wide.date.to_numpy("datetime64[us]")[:, None] + np.timedelta64(15, "m") * np.arange(96)
    readings = {
        "device": pa.array(wide.VID.repeat(96), pa.string()),
        "t": pa.array(times.ravel(), pa.timestamp("us", "UTC")),
        "kwh": wide.iloc[:, 2:].to_numpy().ravel(),
    }
    add_readings(store, pa.table(readings | {"known_at": readings["t"]}))
    DayKeeper(store).refresh()
    import_assignments(
        store, pd.DataFrame(dict.fromkeys(["device", "customer"], wide.VID.unique()))
    )
    import_labels(store, labels)
    return store


def with_few_positives(bench: Bench, model: Model, positives: int, seed: int) -> np.ndarray:
    """Score every household when its fold's model has labels for only so many positives."""
    crossing, cohort = replace(bench.crossing(), seed=seed), bench.cohort
    (learner,) = bench.workshop.learners(model)
    fold, random = crossing.fold_of_case(), np.random.default_rng(seed)
    logits = np.empty(len(cohort.timeline.case))
    for number in range(crossing.folds):
        held_out = fold == number
        taught = ~held_out & (cohort.labels == 0)
        taught[random.permutation(np.flatnonzero(~held_out & ~taught))[:positives]] = True
        rows = np.flatnonzero(held_out[cohort.timeline.case])
        logits[rows] = learner.fit(crossing.lesson(taught, held_out)).logits(rows)
    return PLAIN.evidence(cohort.timeline, logits)


def few_positives_study(store: Store, seeds: range, *, quick: bool) -> None:
    scores = {}
    for title, (name, options, rival) in CONTENDERS.items():
        model, shorter = Model.named(name), dict.fromkeys(options if quick else (), 1)
        bench = open_bench(store, [model], folds=3, options=options | shorter)
        labels = bench.cohort.labels
        for positives in (10, 20):
            ours = [with_few_positives(bench, model, positives, seed) for seed in seeds]
            scores[title, positives] = ours
            line = f"{title}, {positives} positives: {metrics.estimate(metrics.auc, labels, ours)}"
            if rival:
                line += (
                    f"; gain {metrics.gain(metrics.auc, labels, ours, scores[rival, positives])}"
                )
            print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=["auc", "few"], default="auc")
    parser.add_argument(
        "--models", nargs="+", default=["summary-logistic", "boosted-trees", "best"]
    )
    parser.add_argument("--seeds", type=int, help="fold seeds: 10 for auc and 3 for few")
    parser.add_argument("--quick", action="store_true", help="one seed, and untrained networks")
    chosen = parser.parse_args()
    seeds = range(chosen.seeds or (1 if chosen.quick else 10 if chosen.study == "auc" else 3))
    with tempfile.TemporaryDirectory() as home:
        store = swiss_home(Path(home), folder("swiss-meters"), labelled_only=chosen.study == "auc")
        if chosen.study == "few":
            few_positives_study(store, seeds, quick=chosen.quick)
            return
        for model in chosen.models:
            print(f"{model}: AUC {repeated_auc(store, model, seeds)}", flush=True)
        print(f"shuffled labels: AUC {shuffled_auc(store, shuffles=2 * len(seeds)):.3f}")


if __name__ == "__main__":
    main()
