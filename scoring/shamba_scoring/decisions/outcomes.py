"""The decisions as a table for the backtest."""

import pyarrow as pa

from shamba_featurestore import Store
from shamba_featurestore.calendar import TIMESTAMP
from shamba_scoring.decisions.records import Decision, read_decisions

_SCHEMA = pa.schema(
    {
        "customer": pa.string(),
        "decided_at": TIMESTAMP,
        "probability": pa.float64(),
        "propensity": pa.float64(),
        "approved": pa.bool_(),
        "advice": pa.string(),
        "override": pa.bool_(),
        "model": pa.string(),
    }
)


def decision_table(store: Store) -> pa.Table:
    """Give every decision that had a score, oldest first, as it stands after any review."""
    decisions, _ = read_decisions(store)
    rows = [
        {
            "customer": decision.customer,
            "decided_at": decision.at,
            "probability": decision.basis.score.probability,
            "propensity": _propensity(decision),
            "approved": decision.final_amount > 0,
            "advice": decision.basis.advice.verdict,
            "override": decision.override,
            "model": decision.basis.score.model,
        }
        for decision in reversed(decisions)
        if decision.basis.score.probability is not None
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def _propensity(decision: Decision) -> float:
    advice, approved = decision.basis.advice, decision.final_amount > 0
    if advice.approval_probability is None or approved != (advice.verdict == "approve"):
        # A person chose, not a draw. Weighting it as a rare draw would let one hand-picked loan
        # stand for all who were declined.
        return float(approved)
    return advice.approval_probability
