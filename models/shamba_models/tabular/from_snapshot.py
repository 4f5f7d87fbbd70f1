"""A snapshot as a loan table."""

import pandas as pd

from shamba_featurestore.snapshots import Snapshot


def loan_frame(snapshot: Snapshot) -> pd.DataFrame:
    """Give a row for each customer or request: survey fields, features, and `label`.

    A snapshot of one moment gets undated labels only. Its features were measured after any dated
    label's outcome, and would give it away: take the snapshot at the labels for those.
    """
    features, survey = snapshot.to_pandas("features"), snapshot.to_pandas("customers")
    answers = survey.drop(columns=features.columns, errors="ignore")
    frame = pd.concat([features, answers], axis="columns").drop(columns="request", errors="ignore")
    if snapshot.manifest.recipe.rows == "moment":
        labels = snapshot.to_pandas("labels")
        undated = labels[labels["as_of"].isna()].set_index("customer")["label"]
        frame["label"] = frame["customer"].map(undated)
    return frame.assign(simulated=snapshot.manifest.simulated)
