"""A model's score of each closed day, kept up to date with the days."""

import hashlib
from collections.abc import Iterator
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.book.assignments import owners, read_assignments
from shamba_featurestore.book.facts import with_values
from shamba_featurestore.calendar import (
    TIMESTAMP,
    day_from_number,
    day_number,
    from_micros,
    to_micros,
)
from shamba_featurestore.days import KEY, Days, as_days, days_table, read_days
from shamba_featurestore.ordering import is_among, last_of_each
from shamba_featurestore.selection import select
from shamba_featurestore.tables import TableSpec
from shamba_models.serving import DayModel
from shamba_models.serving.usable import lock_reported

# `revision` is the version of the days table that the row was scored from. A row is not news if its
# day had merely been put off.
DAY_SCORES = TableSpec(
    "day_scores",
    pa.schema(
        {
            "model": pa.string(),
            "device": pa.string(),
            "day": pa.date32(),
            "revision": TIMESTAMP,
            "is_news": pa.bool_(),
            "usable": pa.bool_(),
            "lock_reported": pa.bool_(),
            "coverage": pa.float64(),
            "logit": pa.float32(),
            "contributions": pa.list_(pa.float32()),
        }
    ),
    sort_by=("model", "day", "device"),
    rows_per_group=8192,
)

# Nearly everyone has a usable day this recent, and so needs nothing from beyond a window before it.
RECENT = timedelta(days=30)
_DEVICES_AT_ONCE = 256


class DayScores:
    """One model's rows of `DAY_SCORES`.

    A new model puts off the older days until they are asked for, so that promoting it takes no
    longer in a home's tenth year than in its first.
    """

    def __init__(self, store: Store, model: DayModel) -> None:
        self.model = model
        self._store, self._days = store, days_table(store)
        self._table = store.table(DAY_SCORES)
        self._own = pc.field("model") == model.manifest.id
        # All that a day's score depends on, beside the day.
        recipe = (model.manifest.id, self._days.spec.name, store.settings.min_coverage)
        self.recipe = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
        self._start_mark = f"{self.recipe}:first_day"

    def refresh(self) -> int:
        """Score the days that have closed or been revised, and give their number."""
        done, now = from_micros(self._table.mark(self.recipe) or 0), self._days.version()
        is_new_model = self._table.mark(self._start_mark) is None
        if done >= now and not is_new_model:
            return 0
        new = (pc.field("stored_at") > done) & select(version=now)
        marks = {self.recipe: to_micros(now)}
        if is_new_model:
            start = self.first_recent_day()
            new &= select(first_day=start)
            marks[self._start_mark] = day_number(start)
        return self._add(new, now, marks, is_news=True)

    def first_recent_day(self) -> date:
        """Give the first day that can bear on a customer who has a `RECENT` usable one."""
        window = timedelta(days=self.model.manifest.aggregation.window_days)
        return self._store.today() - RECENT - window

    def version(self) -> datetime:
        return self._table.version()

    def changed_since(self, version: datetime) -> Iterator[pa.Table]:
        """Give the `device` and `day` of scores that were stored after a version."""
        news = pc.field("is_news") & (pc.field("stored_at") > version)
        return self._table.scan(KEY, self._own & news)

    def usable(self, devices: pa.ChunkedArray, first_day: date | None) -> pa.Table:
        """Give the devices' days that count, as last revised."""
        self._catch_up(devices, first_day)
        columns = [name for name in self._table.spec.stored_schema.names if name != "model"]
        rows = self._table.read(columns, self._own & select(first_day=first_day), devices=devices)
        rows = last_of_each(rows, by=KEY, order=["revision", "stored_at"])
        return rows.filter(rows["usable"])

    def _catch_up(self, devices: pa.ChunkedArray, first_day: date | None) -> None:
        start = day_from_number(self._table.mark(self._start_mark) or 0)
        if first_day is not None and first_day >= start:
            return
        older = select(first_day=first_day, last_day=start - timedelta(days=1))
        days = self._days.read(KEY, older, devices=devices)
        scored = self._table.read(KEY, self._own & older, devices=devices)
        lacking = days.filter(~is_among(days, scored, KEY))
        if len(lacking):
            done = from_micros(self._table.mark(self.recipe) or 0)
            put_off = older & select(devices=lacking["device"], version=done)
            self._add(put_off, done, {}, is_news=False)

    def _add(
        self, days: pc.Expression, version: datetime, marks: dict[str, int], *, is_news: bool
    ) -> int:
        """Score some days. The marks go with the last of them."""
        is_single = self.model.manifest.inputs.span_days == 1
        count, last = 0, DAY_SCORES.schema.empty_table()
        for rows in self._single_days(days) if is_single else self._sequences(days, version):
            self._table.append(last)
            count, last = count + len(rows), with_values(rows, is_news=is_news)
        self._table.append(last, marks=marks)
        return count

    def _single_days(self, new: pc.Expression) -> Iterator[pa.Table]:
        for rows in self._days.scan(where=new):
            if len(rows):
                yield self._score(as_days(rows, self._store.settings), rows["stored_at"])

    def _sequences(self, new: pc.Expression, now: datetime) -> Iterator[pa.Table]:
        """A day is read with those before it, so a revision also changes the days after it."""
        reach = timedelta(days=self.model.manifest.inputs.span_days - 1)
        changed = self._days.read(KEY, new).group_by("device")
        spans = changed.aggregate([("day", "min"), ("day", "max")])
        spans = spans.sort_by([("day_min", "ascending"), ("device", "ascending")])
        assignments = read_assignments(self._store)
        for batch in spans.combine_chunks().to_batches(_DEVICES_AT_ONCE):
            first, last = pc.min(batch["day_min"]).as_py(), pc.max(batch["day_max"]).as_py()
            days = read_days(
                self._store,
                devices=batch["device"],
                first_day=first - reach,
                last_day=last + reach,
                version=now,
            )
            customers = owners(assignments, days.table["device"], days.table["day"])
            revision = pa.repeat(pa.scalar(now, TIMESTAMP), len(days))
            scored = self._score(days.with_column("customer", customers), revision)
            yield scored.filter(pc.field("day") >= first)

    def _score(self, days: Days, revision: pa.Array | pa.ChunkedArray) -> pa.Table:
        logit, contributions = self.model.score_days(days)
        offsets = np.arange(len(days) + 1, dtype=np.int32) * np.int32(contributions.shape[1])
        return pa.table(
            {name: days.table[name] for name in (*KEY, "coverage")}
            | {
                "model": pa.repeat(self.model.manifest.id, len(days)),
                "revision": revision,
                "usable": self.model.usable(days),
                "lock_reported": lock_reported(days, self._store.settings),
                "logit": logit,
                "contributions": pa.ListArray.from_arrays(offsets, contributions.reshape(-1)),
            }
        )
