"""Import who had which device."""

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.assignments import ASSIGNMENTS, in_sequence
from shamba_featurestore.book.facts import among, group_codes, with_values
from shamba_featurestore.files import Column, Rows, Source
from shamba_featurestore.files.rows import ROW
from shamba_featurestore.imports.merging import (
    CUSTOMER,
    KNOWN_AT,
    BookImport,
    add_customers,
    fresh_rows,
    midnights,
)
from shamba_featurestore.imports.outcome import DEFAULTS, Imported, ImportOptions
from shamba_featurestore.store import Store

DEVICE_HEADERS = ("device id", "serial", "serial number", "serial no")
COLUMNS = (
    Column("device", "id", required=True, headers=DEVICE_HEADERS),
    CUSTOMER,
    Column("start", "date", headers=("start date", "from", "installed", "installed on")),
    Column("end", "date", headers=("end date", "to", "until")),
    KNOWN_AT,
)


def import_assignments(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Imported:
    """Import `device`, `customer`, and optionally `start` and `end`. Creates unknown customers."""
    job = BookImport(store, source, COLUMNS, options)
    job.reader.note_unused()
    rows = job.read()
    backwards = pc.less(rows.table["end"], rows.table["start"])
    rows = rows.refuse(backwards, "it ends on {end}, before it starts on {start}. Mend the dates.")
    with job.turn():
        rows = job.without_erased(rows, customer="customer")
        rows = job.merge(
            ASSIGNMENTS,
            rows,
            happened=midnights(store, rows.table["start"]),
            values=("customer", "end"),
            protected=("customer",),
            advice="If the device changed hands, give the day as its start. ",
        )
        rows = _without_overlaps(store, rows)
        if job.accept(rows):
            add_customers(store, fresh_rows(rows))
            ASSIGNMENTS.append(store, fresh_rows(rows))
    return job.report(rows)


def _without_overlaps(store: Store, rows: Rows) -> Rows:
    """Refuse rows that would give a device to two customers on one day."""
    names = ["device", "customer", "start", "end", "known_at", ROW]
    fresh = fresh_rows(rows).select(names)
    stored = ASSIGNMENTS.read(store, where=among("device", fresh["device"]))
    stored = with_values(stored, row=pa.nulls(len(stored), pa.int64())).select(names)
    periods = pa.concat_tables([stored, fresh]).sort_by("known_at")[::-1]
    codes = pa.array(group_codes(periods, ASSIGNMENTS.key))
    periods = in_sequence(periods.take(pc.index_in(pc.unique(codes), codes)))

    reasons = {}
    for i in pc.indices_nonzero(
        pc.greater(periods["end"], periods["next_start"]).combine_chunks()
    ).to_pylist():
        first, second = periods.slice(i, 2).to_pylist()
        reasons[second[ROW] or first[ROW]] = (
            f"{first['device']} is with {first['customer']} until {first['end']}, but with "
            f"{second['customer']} from {second['start']}. Mend one of the dates."
        )
    numbers = rows.table[ROW].to_pylist() if reasons else []
    return rows.refuse_each({i: reasons[row] for i, row in enumerate(numbers) if row in reasons})
