"""Accuracy of the series models on UCR archive sets, beside the published figures.

Every model runs with its default options. Choose options with --cross-validate, which never
opens a test split.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks.public_data import folder
from shamba_models import create

PUBLISHED_AS = {
    "series-best": ["HIVE-COTE 2", "QUANT"],
    "quant": ["QUANT"],
    "minirocket": ["MiniROCKET"],
    "dtw": ["1NN-DTW"],
    "mlp": ["MLP"],
    "fcn": ["FCN"],
    "resnet": ["ResNet"],
    "inceptiontime": ["InceptionTime"],
}
QUICK_SETS = ["ItalyPowerDemand", "GunPoint"]


def load(ucr: Path, name: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    rows = np.loadtxt(ucr / f"{name}_{split}.tsv.gz")
    return rows[:, None, 1:].astype(np.float32), rows[:, 0].astype(int)


def on_test_split(ucr: Path, model: str, name: str, seed: int) -> tuple[float, float]:
    """Accuracy, and the CPU seconds of the fit over all threads."""
    estimator, training = create(model, seed=seed), load(ucr, name, "TRAIN")
    started = time.process_time()
    estimator.fit(*training)
    fit_s = time.process_time() - started
    return estimator.score(*load(ucr, name, "TEST")), fit_s


def on_training_folds(ucr: Path, model: str, name: str, seed: int) -> tuple[float, float]:
    """Mean accuracy over five folds, and the CPU seconds of all five."""
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    started = time.process_time()
    scores = cross_val_score(create(model, seed=seed), *load(ucr, name, "TRAIN"), cv=folds)
    return scores.mean(), time.process_time() - started


def published_figures(published: pd.DataFrame, model: str, name: str) -> str:
    rows = published[
        (published.dataset == name) & published.model.isin(PUBLISHED_AS.get(model, []))
    ]
    return "; ".join(
        f"{peer} " + ", ".join(f"{figure:.3f}" for figure in sorted(figures))
        for peer, figures in rows.groupby("model").accuracy
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["series-best"])
    parser.add_argument("--sets", nargs="+", help="default: every set in the folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cross-validate", action="store_true")
    parser.add_argument("--quick", action="store_true", help="only the two smallest sets")
    options = parser.parse_args()

    ucr = folder("ucr")
    published = pd.read_csv(ucr / "published.csv")
    every_set = sorted(path.name.split("_TRAIN")[0] for path in ucr.glob("*_TRAIN.tsv.gz"))
    measure = on_training_folds if options.cross_validate else on_test_split

    print(
        "| Model | Set | Accuracy | CPU s | Published, on the test split |\n|---|---|---|---|---|"
    )
    for model in options.models:
        accuracies = []
        for name in options.sets or (QUICK_SETS if options.quick else every_set):
            accuracy, cpu_s = measure(ucr, model, name, options.seed)
            accuracies.append(accuracy)
            figures = published_figures(published, model, name)
            print(f"| {model} | {name} | {accuracy:.3f} | {cpu_s:.1f} | {figures} |", flush=True)
        print(f"| {model} | mean | {np.mean(accuracies):.4f} | | |")


if __name__ == "__main__":
    main()
