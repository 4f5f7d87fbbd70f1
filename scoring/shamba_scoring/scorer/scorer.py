"""Keep every customer's score up to date with the days, the book and the registry."""

import zlib
from collections.abc import Mapping
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.book.assignments import ASSIGNMENTS, owners, read_assignments
from shamba_featurestore.book.customers import CUSTOMERS, SURVEY
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.payments import PAYMENTS
from shamba_featurestore.calendar import from_micros, to_micros
from shamba_featurestore.erasure.tombstones import TOMBSTONES
from shamba_featurestore.scores import SCORES, SHADOW_SCORES, carry_forward, latest_scores
from shamba_featurestore.selection import one_of
from shamba_featurestore.tables import TableSpec
from shamba_models.aggregation.facts import book_reach
from shamba_models.bundle import Bundle
from shamba_models.registry import Registry
from shamba_models.serving import DayModel
from shamba_scoring.scorer.customers import changes, work_out
from shamba_scoring.scorer.day_scores import DayScores

# Each table's cause, of which the first is given, and the column that says whom a new row concerns:
# every customer who was ever on a row with the same value.
_BOOK = {
    ASSIGNMENTS.spec: ("assignment", "device"),
    PAYMENTS.spec: ("payment", "receipt"),
    PLANS.spec: ("payment", "loan"),
    SURVEY.spec: ("survey", "customer"),
    CUSTOMERS.spec: ("assignment", "customer"),
}
_COMPARED = ["probability", "days_used", "last_day", "model"]
_CUSTOMERS_AT_ONCE = 20_000


class Scorer:
    """Follows its inputs by their versions, which it commits together with the scores.

    So a crash repeats work and skips none, and several scorers may share a home.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._registry = store, Registry(store)
        self._models: dict[str, DayScores] = {}
        self._carried_on: date | None = None
        self._assignments: tuple[object, pa.Table] | None = None

    def refresh(self) -> int:
        """Bring the live and shadow scores up to date. Give the number of live ones changed."""
        with self._store.lock("scores"):
            live, shadows = self._registry.live("day"), self._registry.shadows()
            in_use = {bundle.manifest.id for bundle in (live, *shadows) if bundle}
            self._models = {key: model for key, model in self._models.items() if key in in_use}
            changed = self._refresh(self._loaded(live) if live else None, shadow=None)
            for bundle in shadows:
                if bundle.manifest.kind == "day":
                    self._refresh(self._loaded(bundle), shadow=bundle.manifest.id)
            if (today := self._store.today()) != self._carried_on:
                carry_forward(self._store)
                self._carried_on = today
        return changed

    def _loaded(self, bundle: Bundle) -> DayScores:
        if bundle.manifest.id not in self._models:
            model = DayModel(bundle, self._store.settings)
            self._models[bundle.manifest.id] = DayScores(self._store, model)
        return self._models[bundle.manifest.id]

    def _refresh(self, day_scores: DayScores | None, shadow: str | None) -> int:
        store = self._store
        table, prefix = store.table(SHADOW_SCORES if shadow else SCORES), f"{shadow or 'live'}:"
        if day_scores:
            day_scores.refresh()
        now = self._position(day_scores)
        done = {name: table.mark(prefix + name) or 0 for name in now}
        if now == done or not now[CUSTOMERS.spec.name]:
            return 0

        assignments = self._read_assignments()
        new_days = self._new_days(day_scores, done, now, assignments)
        in_book = [spec for spec in _BOOK if now[spec.name] != done[spec.name]]
        cause = _BOOK[in_book[0]][0] if in_book else "model"
        # Once the book reaches another day, all who did not pay on it are a day further behind.
        reach = book_reach(store) if PAYMENTS.spec in in_book else table.mark(prefix + "reach")
        if now["recipe"] != done["recipe"] or reach != table.mark(prefix + "reach"):
            concerned = CUSTOMERS.read(store)["customer"].chunks
        else:
            concerned = new_days["customer"].chunks
            for spec in in_book:
                concerned += _concerned(store, spec, from_micros(done[spec.name])).chunks
        customers = pc.unique(pa.chunked_array(concerned, pa.string())).drop_null()
        customers = _by_device(customers, assignments)

        before = latest_scores(store, customers=customers, columns=_COMPARED, shadow=shadow)
        found = [SCORES.schema.empty_table()]
        for start in range(0, len(customers), _CUSTOMERS_AT_ONCE):
            some = customers.slice(start, _CUSTOMERS_AT_ONCE)
            earliest = new_days["day_min"].take(pc.index_in(some, new_days["customer"]))
            scores = work_out(store, day_scores, some, assignments)
            found.append(changes(scores, before, earliest, cause))
        changed = pa.concat_tables(found)
        # Days that had been put off were scored meanwhile, and have been taken into account.
        marks = now | {"days": to_micros(day_scores.version()) if day_scores else 0}
        marks |= {} if reach is None else {"reach": reach}
        table.append(changed, marks={prefix + name: mark for name, mark in marks.items()})
        return len(changed)

    def _position(self, day_scores: DayScores | None) -> dict[str, int]:
        recipe = (day_scores and day_scores.recipe, self._store.settings.min_days)
        return {spec.name: to_micros(self._store.table(spec).version()) for spec in _BOOK} | {
            "days": to_micros(day_scores.version()) if day_scores else 0,
            "recipe": zlib.crc32(repr(recipe).encode()),
        }

    def _read_assignments(self) -> pa.Table:
        versions = [self._store.table(spec).version() for spec in (ASSIGNMENTS.spec, TOMBSTONES)]
        if self._assignments is None or self._assignments[0] != versions:
            self._assignments = versions, read_assignments(self._store)
        return self._assignments[1]

    def _new_days(
        self,
        day_scores: DayScores | None,
        done: Mapping[str, int],
        now: Mapping[str, int],
        assignments: pa.Table,
    ) -> pa.Table:
        """Give each `customer` with a day scored since last time, and the first such: `day_min`."""
        parts = [pa.schema({"customer": pa.string(), "day": pa.date32()}).empty_table()]
        if day_scores and now["recipe"] == done["recipe"]:
            for days in day_scores.changed_since(from_micros(done["days"])):
                customers = owners(assignments, days["device"], days["day"])
                parts.append(pa.table({"customer": customers, "day": days["day"]}).drop_null())
        return pa.concat_tables(parts).group_by("customer").aggregate([("day", "min")])


def _concerned(store: Store, spec: TableSpec, since: datetime) -> pa.ChunkedArray:
    table, (_, column) = store.table(spec), _BOOK[spec]
    values = table.added_since(since, [column])[column]
    return table.read(["customer"], one_of(column, values))["customer"]


def _by_device(customers: pa.Array, assignments: pa.Table) -> pa.Array:
    """Order customers as their devices are, so that each run of them reads few row groups."""
    return customers.take(pc.array_sort_indices(pc.index_in(customers, assignments["customer"])))
