"""Drift in a home: its recent days and scores against those before."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy.special import expit

from shamba_featurestore.days import Days, read_days, require_days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.scores import latest_scores
from shamba_featurestore.selection import select
from shamba_featurestore.store import Store
from shamba_featurestore.windows import catalogue
from shamba_models.drift.stability import Shift, measure_drift
from shamba_models.registry import Registry
from shamba_models.serving import DayModel

# The index needs hundreds of rows, not millions.
MOST_DEVICES = 1000
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class HomeDrift:
    """Periods include their first day and exclude their end."""

    reference_start: date
    recent_start: date
    end: date
    shifts: list[Shift]
    missing: pd.DataFrame
    """For each day and channel, the share of the reporting devices' slots that have no value."""
    notes: list[str]


def home_drift(
    store: Store, *, recent_days: int = 14, reference_days: int = 56, until: date | None = None
) -> HomeDrift:
    """Compare the days before `until`, by default the latest, with the days before those."""
    store.require_home()
    if min(recent_days, reference_days) < 1:
        raise ShambaError("Drift: each period needs at least one day.")
    end = until or latest_day(store) + _DAY
    recent_start = end - recent_days * _DAY
    reference_start = recent_start - reference_days * _DAY
    days, notes = _sample_days(store, reference_start, end - _DAY)
    is_recent = days.table["day"].to_numpy() >= np.datetime64(recent_start)
    if is_recent.all() or not is_recent.any():
        raise ShambaError(
            f"Drift: the home needs days both from {reference_start} and from {recent_start}, up "
            f"to {end}. Choose other periods with --recent, --reference and --until."
        )

    names = list(store.settings.channels)
    missing = pd.DataFrame(1 - days.mask.mean(axis=2), columns=names)
    features = days.table.select(
        [feature.name for feature in catalogue(store.settings)]
    ).to_pandas()
    columns = [
        features,
        missing.add_suffix(" (share of slots missing)"),
        _day_scores(store, days, notes),
    ]
    table = pd.concat(columns, axis="columns")
    shifts = measure_drift(table[~is_recent], table[is_recent])
    shifts += _score_shift(store, recent_start, until, notes)
    notes += _silence(days, recent_start)
    return HomeDrift(
        reference_start,
        recent_start,
        end,
        shifts=sorted(shifts, key=lambda shift: -shift.psi),
        missing=missing.groupby(days.table["day"].to_numpy()).mean(),
        notes=notes,
    )


def latest_day(store: Store) -> date:
    latest = [
        pc.max(rows["day"]).as_py() for rows in require_days(store).scan(["day"]) if len(rows)
    ]
    if not latest:
        raise ShambaError("The home has no closed days yet. Bring some in with `shamba import`.")
    day: date = max(latest)
    return day


def _sample_days(store: Store, first: date, last: date) -> tuple[Days, list[str]]:
    rows = require_days(store).read(["device"], select(first_day=first, last_day=last))
    devices, notes = sorted(pc.unique(rows["device"]).to_pylist()), []
    if len(devices) > MOST_DEVICES:
        notes.append(f"Days are those of {MOST_DEVICES:,} of the {len(devices):,} devices.")
        devices = np.random.default_rng(0).choice(devices, MOST_DEVICES, replace=False).tolist()
    return read_days(store, devices=devices, first_day=first, last_day=last), notes


def _day_scores(store: Store, days: Days, notes: list[str]) -> pd.DataFrame:
    """Score both periods with today's model, so that a change of model is not taken for drift."""
    bundle = Registry(store).live("day")
    if bundle is None:
        notes.append("No day model is live, so there are no day scores to compare.")
        return pd.DataFrame()
    model = DayModel(bundle, store.settings)
    scores = np.where(model.usable(days), expit(model.score_days(days).logit), np.nan)
    return pd.DataFrame({"day score": scores})


def _score_shift(store: Store, start: date, end: date | None, notes: list[str]) -> list[Shift]:
    """Compare the scores being served when the recent period began with those at its end."""
    moments = [store.calendar.start_of(day) if day else None for day in (start, end)]
    before, after = (
        latest_scores(store, at=at, columns=["probability", "model"]).to_pandas().dropna()
        for at in moments
    )
    if before.empty or after.empty:
        notes.append(f"No customer scores were being served on {start}, so none are compared.")
        return []
    if set(before["model"]) != set(after["model"]):
        notes.append("The live model changed in the recent period, which moves customer scores.")
    return measure_drift(*(f["probability"].to_frame("customer score") for f in (before, after)))


def _silence(days: Days, recent_start: date) -> list[str]:
    """A silent device has no rows, so no index can show it."""
    last_seen = days.table.group_by("device").aggregate([("day", "max")])["day_max"]
    silent = pc.sum(pc.less(last_seen, recent_start)).as_py()
    return [f"{silent:,} of {len(last_seen):,} devices sent nothing in the recent period."] * (
        silent > 0
    )
