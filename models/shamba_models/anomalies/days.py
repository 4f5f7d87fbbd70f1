"""Rank a fleet's days by how unlike good customers' days they are."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shamba_featurestore.days import Days
from shamba_featurestore.features.usable import usable_days
from shamba_featurestore.settings import Settings
from shamba_models.anomalies.autoencoder import Autoencoder, splits, threshold
from shamba_models.tabular.fields import Coded

HOURS = 24


@dataclass(frozen=True)
class UnusualDays:
    ranked: pd.DataFrame
    """Device, day, `score` (above 1 is `unusual`), `channel` and `stands_out`; most unusual first.

    Its index points into the arrays.
    """
    channels: list[str]
    seen: Coded
    """(days, channels, hours)"""
    expected: Coded
    """The nearest that a normal day comes to each."""


def unusual_days(
    days: Days,
    settings: Settings,
    *,
    good_customers: Collection[str] | None = None,
    flag_rate: float = 0.01,
    seed: int = 0,
) -> UnusualDays:
    """Score each day with an autoencoder of hourly means that saw no day of its device.

    It learns from `good_customers`, which needs a `customer` column, or else from everyone. Locked,
    broken and thinly covered days are left out: they have an explanation already.
    """
    names = list(settings.channels)
    inputs = [i for i, channel in enumerate(settings.channels.values()) if channel.model_input]
    days = days.filter(usable_days(days.table, settings) & days.mask[:, inputs].any(axis=(1, 2)))
    about = [name for name in ("customer", "device", "day") if name in days.table.column_names]
    rows = days.table.select(about).to_pandas()
    good = np.ones(len(rows), bool)
    if good_customers is not None:
        good = rows["customer"].isin(list(good_customers)).to_numpy()

    seen = _hourly(days.tensor[:, inputs])
    expected, errors, scores = np.empty_like(seen), np.empty_like(seen), np.empty(len(seen))
    for split in splits(rows["device"], good, seed):
        # One scale for a whole channel: by the hour, a drop of water at night would be a flood.
        by_channel = pd.DataFrame(seen[split.train].transpose(0, 2, 1).reshape(-1, len(inputs)))
        mean = by_channel.mean().fillna(0).to_numpy(np.float32)[:, None]
        deviation = by_channel.std().replace(0, 1).fillna(1).to_numpy(np.float32)[:, None]
        x = ((seen - mean) / deviation).reshape(len(seen), -1).astype(np.float32)
        model = Autoencoder(x[split.train], x[split.validation], seed)
        limit = threshold(_mean_error(model, x[split.validation]), flag_rate)

        held_out = split.held_out
        scores[held_out] = _mean_error(model, x[held_out]) / limit
        expected[held_out] = (
            model.rebuild(x[held_out]).reshape(-1, *seen.shape[1:]) * deviation + mean
        )
        errors[held_out] = np.nan_to_num((seen[held_out] - expected[held_out]) / deviation) ** 2

    channels = [names[i] for i in inputs]
    worst_channel = errors.sum(axis=2).argmax(axis=1)
    ranked = rows.assign(
        score=scores,
        unusual=scores > 1,
        channel=np.array(channels)[worst_channel],
        stands_out=_explain(channels, worst_channel, seen, expected, errors),
    )
    return UnusualDays(
        ranked.sort_values("score", ascending=False, kind="stable"), channels, seen, expected
    )


def _hourly(tensor: Coded) -> Coded:
    """Average the slots that overlap each hour, skipping the missing ones."""
    slots = np.arange(tensor.shape[2] + 1) * HOURS / tensor.shape[2]
    hours = np.arange(HOURS)
    overlaps = ((slots[:-1, None] < hours + 1) & (slots[1:, None] > hours)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(tensor) @ overlaps / (~np.isnan(tensor) @ overlaps))


def _mean_error(model: Autoencoder, x: Coded) -> Coded:
    return np.asarray(np.nanmean((x - model.rebuild(x)) ** 2, axis=1))


def _explain(
    channels: list[str], worst: NDArray[np.intp], seen: Coded, expected: Coded, errors: Coded
) -> list[str]:
    days = np.arange(len(worst))
    hours = errors[days, worst].argmax(axis=1)
    return [
        f"{channels[channel]} {found:,.1f} at {hour:02d}:00, against {usual:,.1f} on such a day"
        for channel, hour, found, usual in zip(
            worst, hours, seen[days, worst, hours], expected[days, worst, hours], strict=True
        )
    ]
