"""Import labels that were made elsewhere."""

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.assignments import read_assignments
from shamba_featurestore.book.facts import dates, day_numbers
from shamba_featurestore.book.labels import IMPORTED, LABELS, use_rule
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.files import Column, Source
from shamba_featurestore.files.rows import listed
from shamba_featurestore.imports.merging import (
    CUSTOMER,
    KNOWN_AT,
    BookImport,
    fresh_rows,
    midnights,
)
from shamba_featurestore.imports.outcome import DEFAULTS, Imported, ImportOptions
from shamba_featurestore.ordering import integers
from shamba_featurestore.store import Store

COLUMNS = (
    CUSTOMER,
    Column("label", "flag", required=True, headers=("default", "defaulted")),
    Column("as_of", "date", headers=("as of date",)),
    Column("horizon_days", "number"),
    KNOWN_AT,
)


def import_labels(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Imported:
    """Import `customer`, `label` (1 = default) and optionally `as_of`, and put them in use.

    An outcome counts as known when its horizon ends, or now if the label has no date.
    """
    job = BookImport(store, source, COLUMNS, options)
    job.reader.note_unused()
    rows = job.read()
    is_binary = pc.is_in(rows.table["label"], pa.array([0.0, 1.0]))
    rows = rows.refuse(pc.invert(is_binary), "label is {label:g}. Write 1 for a default, else 0.")
    is_days = pc.is_in(rows.table["horizon_days"], pa.array([None, *range(1, 3651)], pa.float64()))
    rows = rows.refuse(pc.invert(is_days), "horizon_days must be a whole number, 1 to 3650.")
    with job.turn():
        rows = job.without_erased(rows, customer="customer")
        as_of, horizon = rows.table["as_of"], rows.table["horizon_days"].cast(pa.int32())
        usual = store.settings.section("labels", LabelRule).horizon_days
        ends = midnights(
            store, dates(day_numbers(as_of, null=0) + integers(horizon.fill_null(usual)))
        )
        rows = rows.with_columns(
            rule=pa.repeat(IMPORTED, len(as_of)),
            label=rows.table["label"].cast(pa.int8()),
            horizon_days=horizon,
        )
        happened = pc.if_else(as_of.is_valid(), ends, None)
        rows = job.merge(LABELS, rows, happened=happened, values=("label", "horizon_days"))
        if job.accept(rows) and len(rows.table):
            LABELS.append(store, fresh_rows(rows))
            use_rule(store, IMPORTED)

    customers = pc.unique(rows.table["customer"])
    equipped = pc.is_in(customers, pc.unique(read_assignments(store)["customer"]))
    if strays := customers.filter(pc.invert(equipped)).to_pylist():
        rows.notes.append(
            f"No device is assigned to {len(strays):,} of these customers: {listed(strays, 3)}. "
            "Check their ids, or import their assignments."
        )
    return job.report(rows)
