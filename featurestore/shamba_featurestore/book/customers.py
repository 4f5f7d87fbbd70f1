"""Customers. What identifies a person is in a table of its own, which no model reads."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import AsOf, CutOff, Facts, among
from shamba_featurestore.store import Store

TEXT = pa.string()

CUSTOMERS = Facts.define("customer_ids", ("customer",), customer=TEXT)
SURVEY = Facts.define(
    "survey_answers",
    ("field", "customer"),
    customer=TEXT,
    field=TEXT,
    value=TEXT,
    number=pa.float64(),
)
CONTACTS = Facts.define(
    "contact_details", ("customer", "field"), customer=TEXT, field=TEXT, value=TEXT
)


def read_customers(store: Store, as_of: AsOf = None, *, cut_off: CutOff = None) -> pa.Table:
    """Give `customer` and `region`, sorted by customer."""
    ids = CUSTOMERS.read(store, as_of, cut_off=cut_off)["customer"].sort()
    regions = SURVEY.read(store, as_of, cut_off=cut_off, where=pc.field("field") == "region")
    return pivot(ids, regions, always=("region",))


def read_survey(
    store: Store,
    as_of: AsOf = None,
    *,
    customers: Collection[str] | None = None,
    cut_off: CutOff = None,
) -> pa.Table:
    """Give `customer`, `region` and a column for each survey field: numbers, or else text."""
    where = among("customer", customers)
    ids = CUSTOMERS.read(store, as_of, cut_off=cut_off, where=where)["customer"].sort()
    return pivot(ids, SURVEY.read(store, as_of, cut_off=cut_off, where=where), always=("region",))


def read_contacts(store: Store, customers: Collection[str] | None = None) -> pa.Table:
    """Give `customer`, `name`, `phone` and every other field that identifies a person."""
    where = among("customer", customers)
    ids = CUSTOMERS.read(store, where=where)["customer"].sort()
    return pivot(ids, CONTACTS.read(store, where=where), always=("name", "phone"))


def pivot(ids: pa.ChunkedArray, answers: pa.Table, always: tuple[str, ...]) -> pa.Table:
    """Give each id a row, with a column for each field of the answers and for those in `always`."""
    columns = {"customer": ids} | {field: pa.nulls(len(ids), TEXT) for field in always}
    owner = np.asarray(pc.index_in(answers["customer"], ids).fill_null(len(ids)))
    fields = answers["field"].combine_chunks().dictionary_encode()
    for code, field in sorted(enumerate(fields.dictionary.to_pylist()), key=lambda f: f[1]):
        rows = np.flatnonzero(np.asarray(fields.indices) == code)
        has_numbers = "number" in answers.column_names and field not in always
        is_numeric = has_numbers and answers["number"].take(rows).null_count == 0
        source = np.full(len(ids) + 1, -1)
        source[owner[rows]] = rows
        found = pa.array(source[:-1], mask=source[:-1] < 0)
        columns[field] = answers["number" if is_numeric else "value"].take(found)
    return pa.table(columns)
