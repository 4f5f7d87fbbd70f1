"""Work out a snapshot's parts from its recipe, a batch at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.assignments import LATEST, owners, period_holding, read_assignments
from shamba_featurestore.book.customers import read_customers
from shamba_featurestore.book.facts import with_values
from shamba_featurestore.book.labels import read_labels
from shamba_featurestore.calendar import TIMESTAMP, day_from_number, day_number, to_micros
from shamba_featurestore.days import Days
from shamba_featurestore.features.usable import usable_days
from shamba_featurestore.features.user import UserFeature, with_user_features
from shamba_featurestore.ordering import integers, is_first
from shamba_featurestore.snapshots import pulls
from shamba_featurestore.snapshots.history import DayHistory
from shamba_featurestore.snapshots.manifest import Part, Recipe
from shamba_featurestore.snapshots.requests import Asks, Holdings, survey_of
from shamba_featurestore.store import Store

Batches = Iterator[tuple[Part, pa.Table]]


def contents(
    store: Store, recipe: Recipe, requests: pa.Table | None, users: Sequence[UserFeature]
) -> Batches:
    """Give every part. `requests` has `customer` and `as_of`, if the recipe's rows are those."""
    labels = read_labels(store, recipe.as_of, cut_off=recipe.cut_off)
    yield "labels", labels
    if requests is None:
        customers = read_customers(store, recipe.as_of, cut_off=recipe.cut_off)["customer"]
        requests = pa.table({"customer": customers, "as_of": pa.nulls(len(customers), TIMESTAMP)})
    if recipe.rows == "labels":
        requests = _at_labels(store, labels, requests)
    elif recipe.rows == "requests":
        requests = _with_labels(store, requests, labels)

    asks = Asks.of(store, requests, recipe)
    features = pulls.customer_features(store, asks, recipe, users)
    by_customer: dict[Part, pa.Table] = {
        "customers": survey_of(store, asks, recipe),
        "features": features.add_column(0, "customer", asks.customers),
    }
    if recipe.rows == "moment":
        yield from by_customer.items()
        yield from _days_of_all(store, recipe, labels, users)
        return

    numbers = pa.array(np.arange(len(requests)))
    by_customer["features"] = with_values(
        by_customer["features"].add_column(1, "as_of", requests["as_of"]), label=requests["label"]
    )
    by_customer["requests"] = requests
    for part, table in by_customer.items():
        yield part, table.append_column("request", numbers)
    yield from _days_of_requests(store, recipe, asks, requests["label"], users)


def _at_labels(store: Store, labels: pa.Table, everyone: pa.Table) -> pa.Table:
    """Ask for each label at the start of its date, then for each customer who has none."""
    day = integers(labels["as_of"].cast(pa.int32()).fill_null(0))
    undated = np.asarray(labels["as_of"].is_null(), bool)
    as_of = pa.array(store.calendar.bounds_micros(day)[0], TIMESTAMP, mask=undated)
    labelled = pa.table({"customer": labels["customer"], "as_of": as_of, "label": labels["label"]})
    others = everyone.filter(pc.invert(pc.is_in(everyone["customer"], labels["customer"])))
    others = others.append_column("label", pa.nulls(len(others), pa.int8()))
    return pa.concat_tables([labelled, others])


def _with_labels(store: Store, requests: pa.Table, labels: pa.Table) -> pa.Table:
    """Add the outcome that followed each request: the label of its date, or an undated one."""
    day_after = pc.add(labels["as_of"].cast(pa.int32()), 1).cast(pa.int32()).cast(pa.date32())
    periods = with_values(labels, start=labels["as_of"], end=day_after)
    days = store.calendar.days_of(requests["as_of"])
    dated, undated = (
        _label_of(periods.filter(which), requests["customer"], days)
        for which in (labels["as_of"].is_valid(), labels["as_of"].is_null())
    )
    return requests.select(["customer", "as_of"]).append_column(
        "label", pc.coalesce(dated, undated)
    )


def _days_of_all(
    store: Store, recipe: Recipe, labels: pa.Table, users: Sequence[UserFeature]
) -> Batches:
    assignments = read_assignments(store, recipe.as_of, cut_off=recipe.cut_off)
    # A day takes the customer's next label: the first that is dated after it.
    before = np.arange(len(labels)) - 1
    start = labels["as_of"].take(pa.array(before, mask=is_first(labels, ["customer"])))
    periods = with_values(labels, start=start, end=labels["as_of"])

    today = store.calendar.day_of(recipe.as_of)
    oldest = 0 if recipe.history_days is None else day_number(today) - recipe.history_days
    for devices in pulls.device_groups(store, recipe.cut_off):
        history = DayHistory(
            store,
            recipe.cut_off,
            devices,
            first_day=day_from_number(max(oldest, 0)),
            last_day=today,
        )
        bounds = (np.full(len(devices), v) for v in (oldest, LATEST, to_micros(recipe.as_of)))
        _, entry = history.visible(devices, *bounds)
        days, row = history.fetch(entry, np.full(len(entry), to_micros(recipe.as_of)))
        days = with_user_features(days, users, store.settings).take(row)
        customer = owners(assignments, days.table["device"], days.table["day"])
        label = _label_of(periods, customer, days.table["day"])
        yield from _day_parts(store, days, {"customer": customer}, label)


def _days_of_requests(
    store: Store, recipe: Recipe, asks: Asks, labels: pa.Array, users: Sequence[UserFeature]
) -> Batches:
    holdings = Holdings(store, recipe)
    # A customer's requests go together, since they read the same days.
    order = np.lexsort([integers(asks.customers), np.asarray(labels.is_null(), bool)])
    for rows in pulls.chunks(store, asks, order, recipe.history_days):
        seen = pulls.days_seen(store, asks.take(rows), recipe, holdings, recipe.history_days)
        days = with_user_features(seen.days, users, store.settings).take(seen.row)
        request = rows[seen.ask]
        owner = {"customer": asks.customers.take(request), "request": pa.array(request)}
        yield from _day_parts(store, days, owner, labels.take(request))


def _label_of(periods: pa.Table, customers: pa.Array, days: pa.Array) -> pa.ChunkedArray:
    found = period_holding(periods, "customer", customers, days)
    return periods["label"].take(pa.array(found, mask=found < 0))


def _day_parts(store: Store, days: Days, owner: dict[str, pa.Array], label: pa.Array) -> Batches:
    yield "days", with_values(days.table, **owner)
    values = days.tensor.reshape(-1)
    width = len(store.settings.channels) * store.settings.slots
    yield (
        "tensors",
        with_values(
            days.table.select(["device", "day"]),
            **owner,
            label=label,
            usable=usable_days(days.table, store.settings),
            tensor=pa.FixedSizeListArray.from_arrays(values, width),
            mask=pa.FixedSizeListArray.from_arrays(~np.isnan(values), width),
        ),
    )
