"""Stored labels. Each rule's are a set of their own, and one set is in use."""

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import AsOf, CutOff, Facts, with_values
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store

IMPORTED = "imported"

LABELS = Facts.define(
    "label_history",
    ("rule", "customer", "as_of"),
    rule=pa.string(),
    customer=pa.string(),
    as_of=pa.date32(),
    label=pa.int8(),  # null withdraws it
    horizon_days=pa.int32(),
)
CHOICES = Facts.define("label_choices", ("purpose",), purpose=pa.string(), rule=pa.string())


def read_labels(
    store: Store, as_of: AsOf = None, *, rule: str | None = None, cut_off: CutOff = None
) -> pa.Table:
    """Give the labels whose outcome was known by `as_of`, from the set in use or one named.

    The columns are `customer`, `label` (1 = default), `as_of` (null if undated), `horizon_days`,
    `known_at` and `rule`.
    """
    rule = rule or rule_in_use(store, cut_off=cut_off) or IMPORTED
    rows = LABELS.read(store, as_of, cut_off=cut_off, where=pc.field("rule") == rule)
    rows = rows.filter(rows["label"].is_valid())
    rows = rows.select(["customer", "label", "as_of", "horizon_days", "known_at", "rule"])
    return rows.sort_by([("customer", "ascending"), ("as_of", "ascending")])


def rule_in_use(store: Store, *, cut_off: CutOff = None) -> str | None:
    """Name the set that snapshots and training read."""
    chosen: list[str] = CHOICES.read(store, cut_off=cut_off)["rule"].to_pylist()
    return chosen[0] if chosen else None


def use_rule(store: Store, rule: str) -> None:
    """Have snapshots and training read this set from now on."""
    if rule == rule_in_use(store):
        return
    if not len(store.table(LABELS.spec).read(["rule"], pc.field("rule") == rule)):
        raise ShambaError(f'There are no labels named "{rule}". See `shamba labels list`.')
    # With one `known_at` for all choices, the order of storing decides.
    CHOICES.append(store, pa.table({"purpose": ["training"], "rule": [rule], "known_at": [0]}))


def label_sets(store: Store) -> pa.Table:
    """Summarise each set: `rule`, `labels`, `defaults`, `first` and `last` date, `in_use`."""
    rows = LABELS.read(store)
    sets = (
        rows.filter(rows["label"].is_valid())
        .group_by("rule")
        .aggregate([("label", "count"), ("label", "sum"), ("as_of", "min"), ("as_of", "max")])
        .rename_columns(["rule", "labels", "defaults", "first", "last"])
        .sort_by("rule")
    )
    return with_values(sets, in_use=pc.equal(sets["rule"], rule_in_use(store) or IMPORTED))
