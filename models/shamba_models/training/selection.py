"""Decide which labels and days may be learnt from, and count what is left out and why."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import JsonValue

from shamba_featurestore.book.facts import dates
from shamba_featurestore.book.features import PAYMENT_FEATURES
from shamba_featurestore.days import Days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.features.usable import share_on, usable_days
from shamba_featurestore.ordering import integers
from shamba_featurestore.snapshots import Snapshot
from shamba_featurestore.store import Store
from shamba_models.aggregation.facts import (
    book_reach,
    payments_as_last_seen,
)
from shamba_models.aggregation.rolling import Timeline
from shamba_models.aggregation.stage import Facts, as_numbers
from shamba_models.serving import usable
from shamba_models.tabular.protected import is_protected
from shamba_models.training.cohort import Cohort, Mask
from shamba_models.training.settings import TrainingSettings

FEWEST_OF_EACH = 5
_MOST_UNLABELLED_DAYS = 30_000
_LONGEST_WINDOW = 100_000
_NOT_ANSWERS = ("customer", "as_of", "request", "label")

UNDATED = (
    "Some labels have no as_of date, so all of those customers' days count, even days after a "
    "default, and the figures may flatter. Payment history is left out, since it would restate "
    "the label. Date the labels to measure prediction."
)


class TooFewLabelsError(ShambaError):
    """After what had to be left out, there is not enough to learn from."""


@dataclass(frozen=True)
class _Sifted:
    labelled: Days
    unlabelled: list[Days]
    locked_share: NDArray[np.float64]
    """For each request."""
    left_out: Counter[str]


def select_cohort(
    store: Store,
    snapshot: Snapshot,
    settings: TrainingSettings,
    *,
    seed: int = 0,
    unlabelled: bool = False,
) -> Cohort:
    """Take from a snapshot at the labels' dates the usable days of accounts current then."""
    requests = snapshot.requests()
    labelled = np.asarray(requests["label"].is_valid())
    is_dated = snapshot.labels()["as_of"].null_count == 0
    as_of = integers(store.calendar.days_of(requests["as_of"].fill_null(snapshot.manifest.as_of)))
    wanted = labelled.copy()
    wanted[labelled] = sample_customers(
        requests["customer"].filter(labelled), settings.max_customers, seed
    )
    unasked = len(snapshot.labels()) - int(wanted.sum())
    left_out = Counter({"Labels left out: not in the sample of max_customers": unasked})

    payments = snapshot.features().select(list(PAYMENT_FEATURES))
    # An undated label is read as of today, when being in arrears is the very outcome.
    behind = is_dated & (as_numbers(payments["days_past_due"]) > settings.current_up_to_days)
    left_out["Labels left out: already in arrears"] = int((wanted & behind).sum())
    wanted &= ~behind

    sifted = _sift(store, snapshot, wanted, ~labelled if unlabelled else None)
    request = integers(sifted.labelled.table["request"])
    days_each = Timeline.of(sifted.labelled.table, request, len(requests))
    kept = wanted & (days_each.days_within(_LONGEST_WINDOW) >= store.settings.min_days)
    left_out[f"Labels left out: under {store.settings.min_days} usable days"] = int(
        (wanted & ~kept).sum()
    )
    left_out += sifted.left_out
    rows = np.flatnonzero(kept)
    cases = requests.select(["customer", "label"]).take(rows)
    cases = cases.append_column(
        "as_of", dates(as_of[rows]) if is_dated else pa.nulls(len(rows), pa.date32())
    )
    counts = _counts(cases, int(kept[request].sum())) | dict(left_out)
    _require_enough(cases, left_out)

    days = sifted.labelled.filter(kept[request])
    timeline = Timeline.of(days.table, (np.cumsum(kept) - 1)[request[kept[request]]], len(cases))
    has_payments = is_dated and payments["days_past_due"].take(rows).null_count < len(rows)
    facts: Facts = {"survey": _allowed_answers(snapshot.customers().take(rows), settings)}
    if has_payments:
        facts["payments"] = payments_as_last_seen(
            store, cases["customer"], timeline.last_day, before=as_of[rows]
        )
    horizons = snapshot.labels()["horizon_days"].drop_null()
    return Cohort(
        settings=store.settings,
        cases=cases,
        days=Days.concat([days, *sifted.unlabelled]) if sifted.unlabelled else days,
        timeline=timeline,
        lock_known=usable.lock_reported(days, store.settings)
        | (has_payments & (timeline.day <= book_reach(store))),
        locked_share=sifted.locked_share[rows],
        facts=facts,
        payments_at_label=payments.take(rows) if has_payments else None,
        horizon_days=pc.mode(horizons)[0]["mode"].as_py() if len(horizons) else None,
        snapshot_hash=snapshot.manifest.hash,
        simulated=snapshot.manifest.simulated,
        counts=counts,
        warnings=[] if is_dated else [UNDATED],
    )


def sample_customers(customers: pa.ChunkedArray, most: int, seed: int) -> Mask:
    """Mark the rows of up to so many customers, chosen at random."""
    numbers = integers(customers)
    return np.isin(numbers, np.random.default_rng(seed).permutation(np.unique(numbers))[:most])


def _sift(store: Store, snapshot: Snapshot, wanted: Mask, spare: Mask | None) -> _Sifted:
    """Read the days in batches, so that only those to be used are ever held together."""
    labelled: list[Days] = []
    unlabelled: list[Days] = []
    seen, locks, unusable = np.zeros(len(wanted)), np.zeros(len(wanted)), 0
    for batch in snapshot.batches():
        request = integers(batch.table["request"])
        has_room = spare is not None and sum(map(len, unlabelled)) < _MOST_UNLABELLED_DAYS
        needed = (wanted | spare if spare is not None and has_room else wanted)[request]
        days, request = batch.filter(needed), request[needed]
        locked = (share_on(days.table, store.settings, "lock") > 0) | usable.locked_by_book_alone(
            store, days.table, usable.lock_reported(days, store.settings)
        )
        good, ours = usable_days(days.table, store.settings) & ~locked, wanted[request]
        seen += np.bincount(request, ours, len(wanted))
        locks += np.bincount(request, ours & locked, len(wanted))
        unusable += int((ours & ~good & ~locked).sum())
        labelled.append(days.filter(good & ours))
        if has_room:
            unlabelled.append(days.filter(good & ~ours))
    left_out = {
        "Days left out: locked": int(locks.sum()),
        "Days left out: faulty or thinly covered": unusable,
    }
    return _Sifted(Days.concat(labelled), unlabelled, locks / seen.clip(min=1), Counter(left_out))


def _counts(cases: pa.Table, days: int) -> dict[str, JsonValue]:
    defaulters = cases.filter(pc.field("label") == 1)["customer"]
    counts: dict[str, JsonValue] = {
        "Customers": len(pc.unique(cases["customer"])),
        "Defaults": len(pc.unique(defaulters)),
        "Labels": len(cases),
        "Days": days,
    }
    if first := pc.min(cases["as_of"]).as_py():
        counts["Labels' dates"] = f"{first} to {pc.max(cases['as_of']).as_py()}"
    return counts


def _require_enough(cases: pa.Table, left_out: Counter[str]) -> None:
    worst = cases.group_by("customer").aggregate([("label", "max")])["label_max"].to_numpy()
    bad, good = int((worst == 1).sum()), int((worst == 0).sum())
    if min(bad, good) < FEWEST_OF_EACH:
        reasons = "".join(f" {reason}: {count:,}." for reason, count in left_out.items())
        raise TooFewLabelsError(
            f"Training needs at least {FEWEST_OF_EACH} customers who defaulted and "
            f"{FEWEST_OF_EACH} who did not, and has {bad} and {good}.{reasons} Import more labels, "
            "and the readings and assignments from before their dates."
        )


def _allowed_answers(survey: pa.Table, settings: TrainingSettings) -> pa.Table:
    barred = {*_NOT_ANSWERS, *(name.lower() for name in settings.leave_out)}
    return survey.select(
        [
            name
            for name in survey.column_names
            if not is_protected(name) and name.lower() not in barred
        ]
    )
