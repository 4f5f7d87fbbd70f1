"""Rows that ask what was known of a customer or device at a moment."""

from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.assignments import ASSIGNMENTS, EARLIEST, LATEST, in_sequence
from shamba_featurestore.book.customers import SURVEY, pivot
from shamba_featurestore.book.facts import day_numbers, with_values
from shamba_featurestore.calendar import TIMESTAMP, to_micros
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import Column, FileOptions, Source, read_table
from shamba_featurestore.files.rows import ROW
from shamba_featurestore.ordering import Index, integers, sort_rows
from shamba_featurestore.snapshots.manifest import Recipe
from shamba_featurestore.store import Store

Moment = datetime | date | str
"""A time without a zone is local, and a date is the local midnight that begins it."""

_AS_OF = Column("as_of", "time", required=True, headers=("t", "time", "date", "event_timestamp"))


def read_moment(store: Store, moment: Moment) -> datetime:
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment.strip())
        except ValueError:
            raise ShambaError(
                f'"{moment}" is not a time. Write 2026-03-15, or 2026-03-15T09:00+03:00.'
            ) from None
    if not isinstance(moment, datetime):
        return store.calendar.start_of(moment)
    return moment if moment.tzinfo else moment.replace(tzinfo=store.calendar.zone)


def read_requests(
    store: Store,
    source: Source | str,
    key: Literal["customer", "device"],
    options: FileOptions | None = None,
) -> pa.Table:
    """Give `key` and `as_of` for every row of a file or table, in order. A bad row is an error."""
    source = Path(source) if isinstance(source, str) else source
    columns = [Column(key, "id", required=True), _AS_OF]
    rows = read_table(source, columns, options, zone=store.settings.timezone)
    rows.raise_problems()
    return sort_rows(rows.table, [ROW]).select([key, "as_of"]).combine_chunks()


@dataclass(frozen=True)
class Asks:
    """Requests as numbers: each sees the days before `day`, as known before `moment`."""

    customers: pa.Array
    day: Index
    moment: Index

    @classmethod
    def of(cls, store: Store, requests: pa.Table, recipe: Recipe) -> Self:
        """A request without a date is one for the recipe's moment, which none can see past."""
        as_of = requests["as_of"].fill_null(pa.scalar(recipe.as_of, TIMESTAMP))
        limit = to_micros(recipe.as_of)
        moment = np.full(len(as_of), limit) if recipe.hindsight else integers(as_of)
        day = integers(store.calendar.days_of(as_of))
        return cls(requests["customer"].combine_chunks(), day, np.minimum(moment, limit))

    def __len__(self) -> int:
        return len(self.day)

    def take(self, rows: Index) -> Self:
        return type(self)(self.customers.take(rows), self.day[rows], self.moment[rows])


class Holdings:
    """Every version of who had which device."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        self._history = ASSIGNMENTS.history(store, cut_off=recipe.cut_off)
        self._ever = self._history.group_by(["customer", "device"]).aggregate([])

    def of(self, asks: Asks) -> pa.Table:
        """Give `ask`, `device`, `start` and `end` (day numbers) as known at each ask's moment."""
        asked = pa.table({"customer": asks.customers, "ask": np.arange(len(asks))})
        pairs = sort_rows(asked.join(self._ever, "customer", join_type="inner"), ["ask", "device"])
        # A period ends where the next begins, so each pair needs its device's whole sequence.
        ask = integers(pairs["ask"])
        rows = _in_force(self._history, "device", pairs["device"], asks.moment[ask])
        rows = in_sequence(with_values(rows, device=rows["position"]))
        pair = integers(rows["position"])
        theirs = pc.equal(rows["customer"], pairs["customer"].take(pair))
        end = pc.min_element_wise(rows["end"], rows["next_start"])
        columns = {
            "ask": ask[pair],
            "device": pairs["device"].take(pair),
            "start": day_numbers(rows["start"], null=EARLIEST),
            "end": day_numbers(end, null=LATEST),
        }
        return pa.table(columns).filter(theirs)


def survey_of(store: Store, asks: Asks, recipe: Recipe) -> pa.Table:
    """Give each ask's survey fields as they were known at its moment."""
    history = SURVEY.history(store, cut_off=recipe.cut_off)
    answers = _in_force(history, "customer", asks.customers, asks.moment)
    positions = pa.chunked_array([np.arange(len(asks))], pa.int64())
    wide = pivot(positions, with_values(answers, customer=answers["position"]), ("region",))
    wide = with_values(wide, customer=asks.customers)
    return wide.rename_columns(
        ["request_answer" if n == "request" else n for n in wide.column_names]
    )


def _in_force(history: pa.Table, key: str, ids: pa.Array, moments: Index) -> pa.Table:
    """Give, for each `position` in `ids`, the rows of a `Facts.history` in force at its moment."""
    asked = pa.table({key: ids, "position": np.arange(len(ids))})
    rows = asked.join(history, key, join_type="inner")
    moment = moments[integers(rows["position"])]
    return rows.filter(
        (integers(rows["known_at"]) < moment) & (moment <= integers(rows["replaced"]))
    )
