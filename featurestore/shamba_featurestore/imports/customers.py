"""Import customers, with whatever a survey asked them."""

import re
from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.customers import CONTACTS, CUSTOMERS, SURVEY, read_customers
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import Column, Rows, Source
from shamba_featurestore.files.cells import as_text
from shamba_featurestore.files.columns import plain_name
from shamba_featurestore.files.frames import include_the_rest
from shamba_featurestore.files.rows import ROW, listed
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

COLUMNS = (
    replace(CUSTOMER, headers=(*CUSTOMER.headers, "id")),
    Column("name", headers=("customer name", "full name", "farmer name")),
    Column("phone", headers=("phone number", "phone no", "mobile", "mobile number", "msisdn")),
    Column("region", headers=("county", "district", "province")),
    Column("joined", "date", headers=("joined on", "surveyed", "survey date")),
    KNOWN_AT,
)

_PERSONAL_HEADER = re.compile(
    r"(^|_)(\w*names?|jina|(tele|cell)?phone\d?|simu|mobile|msisdn|tel|contact|e_?mail|id|passport"
    r"|pin|account|address|gps|lat|latitude|lon|lng|longitude|kin|spouse|guarantor|birth|dob"
    r"|notes?|comments?|remarks?)(_|$)"
)
_PERSONAL_VALUE = r"(\+|\b0|\b25\d)[ -]?(\d[ -]?){8,}|^[17]\d{8}$|\S@\S+\.\S"
_YES_OR_NO = pa.array(["yes", "no", "y", "n", "true", "false", "0", "1", None])


def import_customers(
    store: Store,
    source: Source,
    options: ImportOptions = DEFAULTS,
    *,
    private: Collection[str] = (),
    survey: Collection[str] = (),
) -> Imported:
    """Import `customer` and any other columns. An empty cell leaves an earlier answer as it was.

    Columns that look as if they identify a person are kept from the models, as are those named
    in `private`, unless they are named in `survey`.
    """
    job = BookImport(store, source, COLUMNS, options)
    suspect = [h for h in job.reader.unused().values() if _PERSONAL_HEADER.search(plain_name(h))]
    as_typed = {plain_name(h) for h in (*suspect, *private)} - set(map(plain_name, survey))
    headers = include_the_rest(job.reader, as_typed)
    rows = job.read()
    fields = {name: name for name in ("name", "phone", "region")}
    for column, header in headers.items():
        if (
            fields.setdefault(plain_name(header), column) != column
            or plain_name(header) == "customer"
        ):
            raise ShambaError(f'{rows.name} has two columns for "{header}". Rename one.')
    personal = _personal_fields(rows, fields, private, survey)

    with job.turn():
        rows = job.without_erased(rows, customer="customer")
        rows = rows.with_columns(region=_usual_spellings(store, rows.table["region"]))
        changes, problems, touched = [], set(rows.problems), []
        for facts in (CONTACTS, SURVEY):
            theirs = {f: c for f, c in fields.items() if (f in personal) == (facts is CONTACTS)}
            answers = Rows(rows.name, _answers(rows.table, theirs))
            happened = midnights(store, answers.table["joined"])
            answers = job.merge(facts, answers, happened=happened, values=("value",))
            changes.append((facts, fresh_rows(answers)))
            problems |= set(answers.problems)
            touched += fresh_rows(answers)[ROW].chunks

        bad = pa.array([problem.row for problem in problems], pa.int64())
        rows = replace(rows, problems=list(problems)).keep(
            pc.invert(pc.is_in(rows.table[ROW], bad))
        )
        rows = job.merge(
            CUSTOMERS, rows, happened=midnights(store, rows.table["joined"]), values=()
        )
        is_new = rows.table["fresh"]
        differs = pc.is_in(rows.table[ROW], pa.chunked_array(touched, pa.int64()))
        rows = rows.with_columns(fresh=pc.or_(is_new, differs), revises=pc.and_not(differs, is_new))
        if job.accept(rows):
            add_customers(store, rows.table)
            for facts, answers_to_add in changes:
                facts.append(store, answers_to_add.filter(~pc.field(ROW).isin(bad)))

    for note, kept in (("Kept from the models", True), ("Survey fields", False)):
        named = [f for f, c in fields.items() if job.reader.has(c) and (f in personal) == kept]
        if named:
            rows.notes.append(f"{note}: {listed(named, 50)}.")
    return job.report(rows)


def _usual_spellings(store: Store, regions: pa.ChunkedArray) -> pa.ChunkedArray:
    """Keep "EMBU" and "Embu" one region, spelt as the book has it or as the file first does."""
    given, stored = (pc.unique(r).drop_null() for r in (regions, read_customers(store)["region"]))
    usual: dict[str, str] = {}
    for spelling in stored.to_pylist() + given.to_pylist():
        usual.setdefault(plain_name(spelling), spelling)
    spellings = pa.array([usual[plain_name(name)] for name in given.to_pylist()], pa.string())
    return spellings.take(pc.index_in(regions, given))


def _personal_fields(
    rows: Rows, fields: dict[str, str], private: Collection[str], survey: Collection[str]
) -> set[str]:
    chosen, cleared = set(map(plain_name, private)), set(map(plain_name, survey))
    if unknown := (chosen | cleared) - fields.keys():
        raise ShambaError(
            f'{rows.name} has no field "{min(unknown)}". It has {listed([*fields], 50)}.'
        )
    for field, column in fields.items():
        text = as_text(rows.table[column])
        says_only_whether = pc.all(pc.is_in(pc.utf8_lower(text), _YES_OR_NO)).as_py()
        named_so = _PERSONAL_HEADER.search(field) and not says_only_whether
        if named_so or pc.any(pc.match_substring_regex(text, _PERSONAL_VALUE)).as_py():
            chosen.add(field)
    return chosen - cleared | {"name", "phone"}


def _answers(table: pa.Table, fields: dict[str, str]) -> pa.Table:
    """Give one row for each cell that is filled in."""
    parts = []
    for field, column in fields.items():
        cells = table[column]
        if pa.types.is_timestamp(cells.type):
            cells = pc.strftime(cells, "%Y-%m-%d")
        is_number = pa.types.is_floating(cells.type)
        part = pa.table(
            {
                **{name: table[name] for name in (ROW, "customer", "joined", "known_at")},
                "field": pa.repeat(field, len(table)),
                "value": as_text(cells),
                "number": cells if is_number else pa.nulls(len(table), pa.float64()),
            }
        )
        parts.append(part.filter(cells.is_valid()))
    return pa.concat_tables(parts)
