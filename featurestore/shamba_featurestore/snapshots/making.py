"""Make a snapshot, in memory or in a folder."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.features.user import UserFeature, load_features
from shamba_featurestore.files import FileOptions, Source
from shamba_featurestore.snapshots.contents import contents
from shamba_featurestore.snapshots.folder import write_parts
from shamba_featurestore.snapshots.hashing import Hasher
from shamba_featurestore.snapshots.manifest import FeatureEntry, Layout, Manifest, Part, Recipe
from shamba_featurestore.snapshots.pulls import current_recipe
from shamba_featurestore.snapshots.requests import Moment, read_moment, read_requests
from shamba_featurestore.snapshots.snapshot import Snapshot
from shamba_featurestore.storage import Storage
from shamba_featurestore.store import Store
from shamba_featurestore.windows import catalogue

_LONGEST_HISTORY_DAYS = 36_500


@dataclass(frozen=True)
class Order:
    """All that decides a snapshot's content."""

    store: Store
    recipe: Recipe
    requests: pa.Table | None
    users: list[UserFeature]

    @classmethod
    def new(
        cls,
        store: Store,
        as_of: Moment | None = None,
        *,
        requests: Source | str | None = None,
        at_labels: bool = False,
        history_days: int | None = None,
        hindsight: bool = False,
        file_options: FileOptions | None = None,
    ) -> Self:
        """Pin what is stored now. Nothing is known of the future, so a later `as_of` means now."""
        if requests is not None and at_labels:
            raise ShambaError("A snapshot's rows are either requests or labels. Ask for one.")
        if history_days is not None and not 1 <= history_days <= _LONGEST_HISTORY_DAYS:
            raise ShambaError(
                f"A history of {history_days} days makes no sense. "
                f"Ask for 1 to {_LONGEST_HISTORY_DAYS:,}, or leave it out for all."
            )
        now = current_recipe(store)
        recipe = Recipe(
            as_of=now.as_of if as_of is None else min(read_moment(store, as_of), now.as_of),
            cut_off=now.cut_off,
            rows="labels" if at_labels else "moment" if requests is None else "requests",
            history_days=history_days,
            hindsight=hindsight,
        )
        rows = (
            None if requests is None else read_requests(store, requests, "customer", file_options)
        )
        return cls(store, recipe, rows, load_features(store.settings))

    def in_memory(self) -> Snapshot:
        hasher = Hasher()
        parts: defaultdict[Part, list[pa.Table]] = defaultdict(list)
        for part, batch in contents(self.store, self.recipe, self.requests, self.users):
            hasher.add(part, batch)
            parts[part].append(batch)
        return Snapshot(self._manifest(None, hasher), parts.__getitem__)

    def write(self, folder: Storage, name: str | None) -> Manifest:
        """Write the parts. The manifest is the caller's to write, which marks the folder whole."""
        batches = contents(self.store, self.recipe, self.requests, self.users)
        return self._manifest(name, write_parts(folder, batches))

    def layout(self) -> Layout:
        settings = self.store.settings
        features = [(f, None) for f in catalogue(settings)]
        return Layout(
            timezone=settings.timezone,
            slot_minutes=settings.slot_minutes,
            min_coverage=settings.min_coverage,
            channels=settings.channels,
            features=[
                FeatureEntry(
                    name=f.name,
                    unit=f.unit,
                    meaning=f.meaning,
                    model_input=f.model_input,
                    version=v,
                )
                for f, v in [*features, *((user.feature, user.version) for user in self.users)]
            ],
        )

    def _manifest(self, name: str | None, hasher: Hasher) -> Manifest:
        return Manifest(
            name=name,
            hash=hasher.hash(),
            created_at=self.store.now(),
            simulated=self.store.simulated,
            rows=dict(hasher.rows),
            digests=hasher.digests(),
            recipe=self.recipe,
            layout=self.layout(),
        )


def take(
    store: Store,
    as_of: Moment | None = None,
    *,
    requests: Source | str | None = None,
    at_labels: bool = False,
    history_days: int | None = None,
    hindsight: bool = False,
) -> Snapshot:
    """Give a snapshot in memory, and save nothing.

    By default it is the whole fleet as known before `as_of`, or now. With `requests` (`customer`,
    `as_of`) or `at_labels`, each row has its customer's days as known at its own moment;
    `hindsight` gives the same days with the readings that came later.
    """
    return Order.new(
        store,
        as_of,
        requests=requests,
        at_labels=at_labels,
        history_days=history_days,
        hindsight=hindsight,
    ).in_memory()
