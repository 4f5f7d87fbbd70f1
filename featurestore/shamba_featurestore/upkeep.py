"""Keep the tables small and quick: merge little files, and delete what no reader needs."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from shamba_featurestore import readings
from shamba_featurestore.calendar import EPOCH
from shamba_featurestore.days import drop_superseded, position
from shamba_featurestore.resolution import drop_replays
from shamba_featurestore.store import Store
from shamba_featurestore.tables import Table
from shamba_featurestore.tables.log import DataFile

# Long enough for any ordinary query that has a merged file open to finish.
SWEEP_GRACE_S = 300

_FAN_IN = 8
_FOLDS = {readings.NAME: drop_replays}

Chooser = Callable[[Sequence[DataFile], int], list[DataFile]]


def tidy(store: Store) -> int:
    """Do the routine share of upkeep, which the service repeats. Give the files merged."""
    return _upkeep(store, _full_tier, SWEEP_GRACE_S)


def compact(store: Store) -> int:
    """Merge all that can be merged, and delete the old files now. Give the files merged."""
    if position(store).version > EPOCH:
        drop_superseded(store)
    return _upkeep(store, _oldest_that_fit, grace_s=0)


def _upkeep(store: Store, choose: Chooser, grace_s: float) -> int:
    merged = 0
    for table in store.tables():
        merged += _merge(table, choose)
        table.sweep(grace_s)
    return merged


def _merge(table: Table, choose: Chooser) -> int:
    chooser = partial(_choose, choose, table.spec.rows_per_file)
    merged = 0
    while chooser(table.files()):
        merged += table.merge(chooser, _FOLDS.get(table.spec.name))
    return merged


def _choose(choose: Chooser, limit: int, files: list[DataFile]) -> list[DataFile]:
    return choose([file for file in files if file.rows <= limit // 2], limit)


def _full_tier(files: Sequence[DataFile], limit: int) -> list[DataFile]:
    """Merge only files of like size, so that a row is rewritten a handful of times in its life."""
    tiers = defaultdict(list)
    for file in files:
        tiers[int(math.log(limit / file.rows, _FAN_IN))].append(file)
    for tier in sorted(tiers, reverse=True):
        if len(tiers[tier]) >= _FAN_IN:
            return _oldest_that_fit(tiers[tier], limit)
    return []


def _oldest_that_fit(files: Sequence[DataFile], limit: int) -> list[DataFile]:
    chosen, rows = [], 0
    for file in sorted(files, key=lambda file: file.stored):
        if rows + file.rows <= limit:
            chosen.append(file)
            rows += file.rows
    return chosen if len(chosen) > 1 else []
