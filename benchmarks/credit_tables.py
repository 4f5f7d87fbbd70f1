"""Measure the applicant models, the leak finder, buckets and anomalies on public loan tables."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

from benchmarks.measure import watching
from benchmarks.public_data import folder
from shamba_models import create
from shamba_models.anomalies.customers import unusual_customers
from shamba_models.buckets.grouping import find_buckets
from shamba_models.buckets.split_models import compare_split_models
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.roles import Roles
from shamba_models.tabular.simulation import simulate_loans
from shamba_models.tabular.validation import cross_validate, later_period

MODELS = ("logistic", "random-forest", "xgboost", "scorecard", "table-best")
PUBLISHED = {"logistic": 0.772, "random-forest": 0.794, "xgboost": 0.798}


def read_german() -> pd.DataFrame:
    return pd.read_csv(folder("credit") / "german_readable.csv")


def read_taiwan() -> LoanTable:
    frame = pd.read_csv(folder("credit") / "taiwan.csv.gz")
    return LoanTable.of(frame, Roles(outcome="default_payment_next_month"))


def five_fold_auc(name: str, table: LoanTable, seed: int) -> float:
    """Judge through scikit-learn's own tools, so that none of our evaluation is trusted."""
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    scores = cross_val_score(create(name), table.inputs, table.labels, cv=folds, scoring="roc_auc")
    return float(scores.mean())


def german(quick: bool) -> None:
    table = LoanTable.of(read_german(), Roles(outcome="creditability"))
    print(f"left out: {', '.join(table.protected.columns)}")
    for name in MODELS:
        aucs = [five_fold_auc(name, table, seed) for seed in range(1 if quick else 10)]
        published = f", published {PUBLISHED[name]}" if name in PUBLISHED else ""
        print(f"{name}: AUC {np.mean(aucs):.4f}, sd over seeds {np.std(aucs):.4f}{published}")


def taiwan(quick: bool) -> None:
    table = read_taiwan()
    table = table.take(np.arange(2000)) if quick else table
    print(f"left out: {', '.join(table.protected.columns)}")
    for name in ("logistic", "table-best"):
        print(f"{name}: AUC {five_fold_auc(name, table, 0):.4f}")


def speed(quick: bool) -> None:
    table = read_taiwan().take(np.arange(500 if quick else 5000))
    model = create("table-best")
    with watching() as run:
        model.fit(table.inputs, table.labels)
    print(
        f"table-best: {len(table.labels):,} rows in {run.seconds:.1f} s, {run.cpu_s:.1f} CPU s, "
        f"{run.peak_mb:.0f} MB at peak"
    )


def chance(quick: bool) -> None:
    draws = range(2 if quick else 20)
    tables = [LoanTable.of(simulate_loans(1000, labels="chance", seed=seed)) for seed in draws]
    for name in ("logistic", "table-best"):
        aucs = [cross_validate(name, table, folds=3).fold_aucs.mean() for table in tables]
        print(f"{name}: mean AUC {np.mean(aucs):.3f}, from {min(aucs):.3f} to {max(aucs):.3f}")


def sba(quick: bool) -> None:
    table = LoanTable.of(pd.read_csv(folder("credit") / "sba_case.csv"))
    for leak in table.leaks:
        print(f"{leak.column} {leak.reason} (AUC alone {leak.auc:.3f})")
    for name in ("logistic",) if quick else ("logistic", "table-best"):
        later = later_period(name, table)
        print(
            f"{name}: AUC {five_fold_auc(name, table, 0):.3f} on a random split, {later.auc} "
            f"later; defaults {later.earlier_default_rate:.1%} before, {later.default_rate:.1%} "
            f"later, {later.predicted_default_rate:.1%} predicted"
        )


def buckets(quick: bool) -> None:
    frame = read_german()
    # The code book orders jobs from unskilled to highly qualified, as A171 to A174.
    codes = pd.read_csv(folder("credit") / "german.data", sep=r"\s+", header=None)
    frame["job"] = codes[16].str[-1].astype(int)
    fields = ["age_in_years", "job", "credit_amount", "duration_in_month"]
    table = LoanTable.of(frame, Roles(outcome="creditability", inputs=fields))
    for seed in range(1 if quick else 5):
        choice = find_buckets(table, seed=seed).choice
        print(
            f"seed {seed}: elbow {choice.elbow}, silhouette {choice.silhouette}, gap {choice.gap}"
        )
    found = find_buckets(table)
    for bucket in found.buckets:
        print(bucket.customers, bucket.default_rate, bucket.description)
    whole = LoanTable.of(frame, Roles(outcome="creditability"))
    print(compare_split_models(whole, len(found.buckets)))


def anomalies(quick: bool) -> None:
    frame = read_german()
    table = LoanTable.of(frame, Roles(outcome="creditability"))
    (row,) = frame.query("credit_amount == 14555 and duration_in_month == 6").index
    for seed in range(1 if quick else 5):
        ranked = unusual_customers(table, seed=seed)
        print(
            f"seed {seed}: AUC {roc_auc_score(ranked.defaulted, ranked.score):.3f}; 14,555 DM for "
            f"six months is number {ranked.index.get_loc(row) + 1} of {len(ranked):,}: "
            f"{ranked.stands_out[row]}"
        )


def own_table(path: Path) -> None:
    """Set `table-best` beside two plain models, with half of any table's rows held out."""
    table = LoanTable.of(pd.read_csv(path)).labelled()
    text = table.inputs.select_dtypes(exclude="number").columns
    x = table.inputs.astype(dict.fromkeys(text, "category"))
    train, test = train_test_split(
        np.arange(len(x)), test_size=0.5, stratify=table.labels, random_state=0
    )
    models = {name: create(name) for name in ("table-best", "logistic")}
    models["scikit-learn's boosting"] = HistGradientBoostingClassifier(
        early_stopping=True, random_state=0
    )
    for name, model in models.items():
        risk = model.fit(x.iloc[train], table.labels[train]).predict_proba(x.iloc[test])[:, 1]
        print(f"{path.name}, {name}: AUC {roc_auc_score(table.labels[test], risk):.3f}")


PARTS: dict[str, Callable[[bool], None]] = {
    part.__name__: part for part in (german, taiwan, speed, chance, sba, buckets, anomalies)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer seeds and rows")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--tables", nargs="+", type=Path, default=[], help="CSV files with `defaulted`, instead"
    )
    options = parser.parse_args()
    for path in options.tables:
        own_table(path)
    for name in () if options.tables else options.only:
        print(f"\n{name}")
        PARTS[name](options.quick)


if __name__ == "__main__":
    main()
