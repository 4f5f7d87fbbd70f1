"""Join a lender's decisions with what came of them."""

import pandas as pd
import pyarrow as pa

from shamba_featurestore.calendar import Calendar
from shamba_featurestore.errors import ShambaError


def with_outcomes(decisions: pa.Table, labels: pa.Table, calendar: Calendar) -> pd.DataFrame:
    """Give each customer's first decision, with `defaulted` where a loan was made and judged.

    Later decisions reuse the customer's lottery number, so they are no further evidence. The
    outcome is the first label dated on or after the decision, or an undated one. `probability` and
    `old_probability` both start as the score that was decided on.
    """
    if not len(decisions):
        raise ShambaError("No decisions are recorded yet. Officers make them in the console.")
    table = decisions.append_column("day", calendar.days_of(decisions["decided_at"]))
    first = (
        table.to_pandas(date_as_object=False).sort_values("decided_at").drop_duplicates("customer")
    )
    outcomes = labels.select(["customer", "label", "as_of"]).to_pandas(date_as_object=False)
    pairs = first[first["approved"]].merge(outcomes, on="customer").sort_values("as_of")
    applicable = pairs[pairs["as_of"].isna() | (pairs["as_of"] >= pairs["day"])]
    defaulted = first["customer"].map(applicable.groupby("customer")["label"].first())
    joined: pd.DataFrame = first.assign(old_probability=first["probability"], defaulted=defaulted)
    columns = ["customer", "decided_at", "model", "probability", "old_probability", "propensity"]
    return joined[[*columns, "defaulted"]].reset_index(drop=True)
