"""Every customer's latest score, in a dictionary."""

import threading
import time
from dataclasses import dataclass, field, replace
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.book.customers import CUSTOMERS
from shamba_featurestore.calendar import EPOCH
from shamba_featurestore.erasure.tombstones import TOMBSTONES, read_tombstones
from shamba_featurestore.ordering import last_of_each
from shamba_featurestore.scores import SCORES, latest_scores
from shamba_models.registry import Entry, Registry
from shamba_models.serving.manifest import DayManifest
from shamba_scoring.errors import NotFoundError, NotReadyError
from shamba_scoring.policy import Policy
from shamba_scoring.scores import TREND_SPAN, ModelFacts, Scale, Score, ScoreRow, score_rows

# Rows turned into objects between two chances for the event loop to take the interpreter.
_ROWS_AT_ONCE = 250
_LEAN = [name for name in SCORES.stored_schema.names if name != "reasons"]


@dataclass(frozen=True)
class _Loaded:
    """The dictionaries are changed in place, a key at a time. The rest is replaced."""

    erasures: datetime
    customers_version: datetime = EPOCH
    scores_version: datetime = EPOCH
    rows: dict[str, ScoreRow | None] = field(default_factory=dict)
    table: pa.Table = field(
        default_factory=lambda: SCORES.stored_schema.empty_table().select(_LEAN)
    )
    trend_day: date | None = None
    week_ago: dict[str, ScoreRow] = field(default_factory=dict)


class ScoreIndex:
    """`refresh` may block and belongs in a thread. Nothing else here does."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self.scale = Scale(store.settings, policy, {}, None)
        self.models: list[Entry] = []
        self._store = store
        self._registry = Registry(store)
        self._model_events = 0
        self._loaded: _Loaded | None = None
        self._refreshing = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    @property
    def version(self) -> datetime:
        """The `stored_at` of the newest score."""
        return self._state().scores_version

    @property
    def erasures(self) -> datetime:
        """The version of the tombstones that it has taken in."""
        return self._state().erasures

    @property
    def table(self) -> pa.Table:
        """The latest row of each scored customer, without reasons."""
        return self._state().table

    def find(self, customer: str) -> Score | None:
        """Give a customer's score, or None for one not known yet."""
        loaded = self._loaded
        if loaded is None or customer not in loaded.rows:
            return None
        row, week_ago = loaded.rows.get(customer), loaded.week_ago.get(customer)
        return self.scale.describe(customer, row, self._store.today(), week_ago)

    def knows(self, customer: str) -> bool:
        return self._loaded is not None and customer in self._loaded.rows

    def require(self, customer: str) -> Score:
        """As `find`, but catches up before it refuses: the customer may be a moment old."""
        if self._state().rows.get(customer) is None:
            self.refresh()
        if (score := self.find(customer)) is None:
            raise NotFoundError(f'There is no customer "{customer}". Check the id, or search.')
        return score

    def changed_since(self, version: datetime) -> pa.Table:
        """Give the latest row of each customer whose score is newer than a version."""
        table = self.table
        return table.filter(pc.greater(table["stored_at"], version)).sort_by("stored_at")

    def refresh(self) -> None:
        """Catch up with the tables. Cheap when nothing has changed."""
        with self._refreshing:
            self._follow_models()
            erasures = self._store.table(TOMBSTONES).version()
            loaded = self._loaded
            if loaded is None:
                loaded = _Loaded(erasures)
            elif loaded.erasures != erasures:
                loaded = self._forget_erased(loaded, erasures)
            self._loaded = self._follow_week_ago(self._follow_scores(self._follow_ids(loaded)))

    def _state(self) -> _Loaded:
        if self._loaded is None:
            raise NotReadyError("Scores are still loading. Try again in a few seconds.")
        return self._loaded

    def _follow_models(self) -> None:
        events = len(self._registry.history())
        if events == self._model_events:
            return
        self.models = self._registry.list()
        facts, live = {}, None
        for entry in self.models:
            if entry.manifest.kind == "day":
                day = DayManifest.model_validate(entry.manifest.model_dump())
                facts[day.id] = ModelFacts(day.horizon_days, day.simulated, day.base_rate)
                live = day.id if entry.role == "live" else live
        self.scale = replace(self.scale, models=facts, live=live)
        self._model_events = events

    def _forget_erased(self, loaded: _Loaded, erasures: datetime) -> _Loaded:
        known = pa.array(list(loaded.rows), pa.string())
        erased = known.filter(read_tombstones(self._store).has("customer", known))
        for customer in erased.to_pylist():
            del loaded.rows[customer]
            loaded.week_ago.pop(customer, None)
        return replace(loaded, erasures=erasures, table=_without(loaded.table, erased))

    def _follow_ids(self, loaded: _Loaded) -> _Loaded:
        table = self._store.table(CUSTOMERS.spec)
        if (version := table.version()) == loaded.customers_version:
            return loaded
        added = self._unerased(table.added_since(loaded.customers_version, ["customer"]))
        for customer in added["customer"].to_pylist():
            loaded.rows.setdefault(customer, None)
        return replace(loaded, customers_version=version)

    def _follow_scores(self, loaded: _Loaded) -> _Loaded:
        table = self._store.table(SCORES)
        if (version := table.version()) == loaded.scores_version:
            return loaded
        if loaded.scores_version == EPOCH:
            added = latest_scores(self._store, at=version)
        else:
            newer = table.added_since(loaded.scores_version).filter(
                pc.field("stored_at") <= version
            )
            added = last_of_each(newer, by=["customer"], order=["stored_at"])
        added = self._unerased(added)
        loaded.rows.update(_by_customer(added))
        kept = _without(loaded.table, added["customer"].combine_chunks())
        latest = pa.concat_tables([kept, added.select(_LEAN)]).combine_chunks()
        return replace(loaded, scores_version=version, table=latest)

    def _follow_week_ago(self, loaded: _Loaded) -> _Loaded:
        if (today := self._store.today()) == loaded.trend_day:
            return loaded
        moment = self._store.calendar.end_of(today - TREND_SPAN)
        then = self._unerased(latest_scores(self._store, at=moment, columns=_LEAN))
        then = then.append_column(
            "reasons", pa.nulls(len(then), SCORES.schema.field("reasons").type)
        )
        return replace(loaded, trend_day=today, week_ago=_by_customer(then))

    def _unerased(self, rows: pa.Table) -> pa.Table:
        # An erasure writes its tombstone first, so the person's rows may still be in the table.
        return rows.filter(~read_tombstones(self._store).has("customer", rows["customer"]))


def _without(rows: pa.Table, customers: pa.Array) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["customer"], customers)))


def _by_customer(table: pa.Table) -> dict[str, ScoreRow]:
    rows: dict[str, ScoreRow] = {}
    for start in range(0, len(table), _ROWS_AT_ONCE):
        part = table.slice(start, _ROWS_AT_ONCE)
        rows.update(zip(part["customer"].to_pylist(), score_rows(part), strict=True))
        time.sleep(0)
    return rows
