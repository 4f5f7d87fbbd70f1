"""The steps that every import into the book shares."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.customers import CUSTOMERS
from shamba_featurestore.book.facts import NEVER, Facts, among, group_codes, later, with_values
from shamba_featurestore.book.payments import BOOK_LOCK
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.erasure.tombstones import Kind, read_tombstones
from shamba_featurestore.files import Column, Rows, Source, TableReader
from shamba_featurestore.files.rows import ROW, Mask, as_mask, no_rows_error, quoted
from shamba_featurestore.imports.outcome import MEND_OR_SKIP, Imported, ImportOptions
from shamba_featurestore.ordering import Index, integers
from shamba_featurestore.store import Store

CUSTOMER_HEADERS = ("customer id", "customer no", "client", "client id", "farmer id")
CUSTOMER = Column("customer", "id", required=True, headers=CUSTOMER_HEADERS)
KNOWN_AT = Column("known_at", "time")
FEW_ROWS = 200_000
"""Up to this many, looking them up in the book is quicker than reading all of it."""


class BookImport:
    """One import under way: it keeps the count of what became of each row."""

    def __init__(
        self, store: Store, source: Source, columns: Sequence[Column], options: ImportOptions
    ) -> None:
        self.store, self.options = store, options
        self.reader = TableReader(source, columns, options, zone=store.settings.timezone)
        self.left_out: Counter[str] = Counter()

    def read(self) -> Rows:
        rows = self.reader.read()
        if not len(rows.table) and not rows.problems:
            raise no_rows_error(rows.name)
        return rows

    def leave_out(self, rows: Rows, mask: pa.Array | Mask, why: str) -> Rows:
        """Drop rows that are not at fault, and count them."""
        mask = as_mask(mask)
        self.left_out[why] += int(mask.sum())
        return rows.keep(~mask)

    def without_erased(self, rows: Rows, **columns: Kind) -> Rows:
        """Keep an old export from bringing back a person who was erased."""
        tombstones = read_tombstones(self.store)
        for column, kind in columns.items():
            rows = self.leave_out(rows, tombstones.has(kind, rows.table[column]), "erased")
        return rows

    def turn(self) -> AbstractContextManager[None]:
        """Keep other imports out from reading the book to adding to it."""
        return nullcontext() if self.options.dry_run else self.store.lock(BOOK_LOCK)

    def merge(
        self,
        facts: Facts,
        rows: Rows,
        *,
        happened: pa.Array,
        values: Sequence[str],
        protected: Sequence[str] = (),
        advice: str = "",
    ) -> Rows:
        """Compare rows with the book, and add `known_at`, `assumed`, `fresh` and `revises`.

        A row equal to any stored version is not fresh, so an old file never undoes a correction.
        A new fact with no `known_at` counts as known when it `happened`; a revision is known now.
        `protected` values change only with the option `correct`.
        """
        table, correct = rows.table, self.options.correct
        related = among(facts.key[0], table[facts.key[0]]) if len(table) <= FEW_ROWS else None
        history = facts.history(self.store, where=related)
        names = [*facts.key, *values]
        both = pa.concat_tables([history.select(names), table.select(names)])
        both = with_values(both, key=group_codes(both, facts.key))
        stored_keys, keys = np.split(integers(both["key"]), [len(history)])
        stored_contents, contents = np.split(group_codes(both, ["key", *values]), [len(history)])

        in_force = np.flatnonzero(integers(history["replaced"]) == NEVER)
        current = _lookup(keys, stored_keys[in_force], in_force)
        seen = np.isin(contents, stored_contents)
        if correct:
            restores = _is_latest(keys, table["known_at"])
            seen[restores] = np.isin(contents[restores], stored_contents[in_force])
        fresh = ~seen & (_first_alike(contents) == np.arange(len(table)))
        revises = fresh & (current >= 0)

        before = history.take(pa.array(current, mask=current < 0))
        now = pa.scalar(self.store.now(), TIMESTAMP)
        stated = table["known_at"]
        is_history = pc.not_equal(stated, before["known_at"]).fill_null(False)
        takes_now = revises & (correct | ~as_mask(is_history))
        known_at = pc.if_else(
            takes_now,
            later(before["known_at"], now),
            pc.coalesce(stated, pc.if_else(pc.less(happened, now), happened, now), now),
        )

        reasons: dict[int, str] = {}
        twin = _first_alike(group_codes(with_values(table, key=keys), ["key", "known_at"]))
        for i in np.flatnonzero(contents[twin] != contents).tolist():
            reasons[i] = f"it contradicts row {table[ROW][twin[i]]}. Keep one of the two."
        for name in () if correct else protected:
            old, new = before[name], table[name]
            differs = pc.not_equal(old, new).fill_null(False)
            differs = pc.or_(differs, pc.xor(old.is_null(), new.is_null()))
            for i in np.flatnonzero(revises & as_mask(differs)).tolist():
                fact = f"{name} is {_shown(new[i])} here but {_shown(old[i])} in the book."
                reasons.setdefault(i, f"{fact} {advice}If the book is wrong, pass --correct.")
        assumed = as_mask(stated.is_null()) & ~revises
        rows = rows.with_columns(known_at=known_at, assumed=assumed, fresh=fresh, revises=revises)
        return rows.refuse_each(reasons)

    def accept(self, rows: Rows) -> bool:
        """Refuse the source if it has bad rows that may not be skipped. Say whether to write."""
        if not self.options.skip_bad_rows:
            rows.raise_problems(MEND_OR_SKIP)
        return not self.options.dry_run

    def report(self, rows: Rows) -> Imported:
        fresh, changed = (int(np.sum(rows.table[name])) for name in ("fresh", "revises"))
        counts = {"new": fresh - changed, "changed": changed, "unchanged": len(rows.table) - fresh}
        left_out = self.left_out + Counter(bad=len({problem.row for problem in rows.problems}))
        return Imported(counts | left_out, sorted(rows.problems), rows.notes)


def fresh_rows(rows: Rows) -> pa.Table:
    return rows.table.filter(pc.field("fresh"))


def midnights(store: Store, days: pa.Array) -> pa.Array:
    """Give the start of each local day. A fact with no date has always been so."""
    numbers = integers(days.cast(pa.int32()).fill_null(0))
    return pa.array(store.calendar.bounds_micros(numbers)[0], TIMESTAMP)


def add_customers(store: Store, mentions: pa.Table) -> None:
    """Create the customers whom these facts mention, or record that they were known earlier."""
    earliest = mentions.group_by("customer").aggregate([("known_at", "min"), ("assumed", "any")])
    earliest = earliest.rename_columns(["customer", "known_at", "assumed"])
    stored = store.table(CUSTOMERS.spec).read(["customer", "known_at"])
    stored = stored.group_by("customer").aggregate([("known_at", "min")])
    since = stored["known_at_min"].take(pc.index_in(earliest["customer"], stored["customer"]))
    CUSTOMERS.append(store, earliest.filter(pc.less(earliest["known_at"], since).fill_null(True)))


def _lookup(codes: Index, known_codes: Index, rows: Index) -> Index:
    row_of = np.full(max(codes.max(initial=0), known_codes.max(initial=0)) + 1, -1)
    row_of[known_codes] = rows
    return np.asarray(row_of[codes])


def _first_alike(codes: Index) -> Index:
    """Give, for each row, the first row with the same code."""
    first = np.full(codes.max(initial=0) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.asarray(first[codes])


def _is_latest(codes: Index, known_at: pa.ChunkedArray) -> Mask:
    """Mark, among rows with the same code, those known last."""
    known = integers(known_at.fill_null(0))
    latest = np.full(codes.max(initial=0) + 1, -NEVER)
    np.maximum.at(latest, codes, known)
    return np.asarray(known == latest[codes])


def _shown(cell: pa.Scalar) -> str:
    return quoted(cell) if cell.is_valid else "empty"
