"""A snapshot, whether in memory or saved, and the forms in which it loads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.days import Days
from shamba_featurestore.errors import ShambaError, needs_extra
from shamba_featurestore.snapshots.folder import file_name, read_part
from shamba_featurestore.snapshots.hashing import Hasher
from shamba_featurestore.snapshots.manifest import Manifest, Part
from shamba_featurestore.storage import Storage

if TYPE_CHECKING:
    import pandas as pd

    from shamba_featurestore.snapshots.torch_data import DayDataset, DayStream


@dataclass(frozen=True)
class Arrays:
    """Days as NumPy arrays, row for row.

    `tensor` is days x channels x slots, NaN where `mask` is false; `model_channels`
    are the positions of those that a model may read. `features` has the columns `feature_names`,
    which a model may all read. `label` is NaN where none applies, and `usable` is false for a day
    that was locked, broken or too thinly covered. Split by `customer`.
    """

    tensor: NDArray[np.float32]
    mask: NDArray[np.bool_]
    model_channels: list[int]
    features: NDArray[np.float32]
    feature_names: list[str]
    label: NDArray[np.float32]
    usable: NDArray[np.bool_]
    customer: NDArray[np.object_]


class Snapshot:
    """Days, labels and customer features as they were known. It holds no names or phone numbers."""

    def __init__(self, manifest: Manifest, read: Callable[[Part], Iterable[pa.Table]]) -> None:
        self.manifest = manifest
        self._read = read

    @classmethod
    def in_folder(cls, folder: Storage, manifest: Manifest | None = None) -> Self:
        return cls(manifest or Manifest.read(folder), partial(read_part, folder))

    def stream(self, part: Part = "days") -> Iterator[pa.Table]:
        """Give a part some thousands of rows at a time."""
        if part not in self.manifest.rows:
            raise ShambaError(
                f'This snapshot has no "{part}". It has {", ".join(self.manifest.rows)}.'
            )
        return iter(self._read(part))

    def to_arrow(self, part: Part = "days") -> pa.Table:
        return pa.concat_tables(self.stream(part))

    def to_pandas(self, part: Part = "days") -> pd.DataFrame:
        frame: pd.DataFrame = self.to_arrow(part).to_pandas(date_as_object=False)
        return frame

    def to_numpy(self) -> Arrays:
        return self._arrays(self.to_arrow("days"), self.to_arrow("tensors"))

    def to_torch(self) -> DayDataset:
        """Give the usable days as a `torch.utils.data.Dataset` in memory."""
        with needs_extra("torch"):
            from shamba_featurestore.snapshots.torch_data import DayDataset
        return DayDataset(self.to_numpy())

    def stream_numpy(self) -> Iterator[Arrays]:
        return map(self._arrays, self.stream("days"), self.stream("tensors"), strict=True)

    def stream_torch(self) -> DayStream:
        """Give the usable days as an `IterableDataset` that holds one batch in memory."""
        with needs_extra("torch"):
            from shamba_featurestore.snapshots.torch_data import DayStream
        return DayStream(self)

    def days(self) -> Days:
        return Days(self.to_arrow("days"), self._tensor(self.to_arrow("tensors")))

    def batches(self) -> Iterator[Days]:
        return map(
            Days, self.stream("days"), map(self._tensor, self.stream("tensors")), strict=True
        )

    def labels(self) -> pa.Table:
        """Give the labels whose outcome was known at the snapshot's `as_of`."""
        return self.to_arrow("labels")

    def customers(self) -> pa.Table:
        """Give the survey fields of each customer, or of each request."""
        return self.to_arrow("customers")

    def features(self) -> pa.Table:
        """Give the rolling and payment features of each customer, or of each request."""
        return self.to_arrow("features")

    def requests(self) -> pa.Table:
        """Give each request's customer, moment and label. `request` in the days counts these."""
        return self.to_arrow("requests")

    def verify(self) -> None:
        """Read everything, and raise unless it is what the manifest says."""
        hasher = Hasher()
        for part in self.manifest.rows:
            for batch in self.stream(part):
                hasher.add(part, batch)
        digests = hasher.digests()
        changed = [file_name(p) for p in digests if digests[p] != self.manifest.digests.get(p)]
        if changed or hasher.hash() != self.manifest.hash:
            raise ShambaError(
                f"Snapshot {self.manifest.name}: {', '.join(changed) or 'the manifest'} changed "
                "after it was made. Make it again with `shamba snapshot rebuild`."
            )

    def _tensor(self, tensors: pa.Table) -> NDArray[np.float32]:
        values = np.concatenate(
            [np.empty(0, np.float32), *(chunk.flatten() for chunk in tensors["tensor"].chunks)]
        )
        return values.reshape(len(tensors), *self.manifest.layout.tensor_shape)

    def _arrays(self, days: pa.Table, tensors: pa.Table) -> Arrays:
        names = [feature.name for feature in self.manifest.layout.features if feature.model_input]
        channels, tensor = self.manifest.layout.channels.values(), self._tensor(tensors)
        return Arrays(
            tensor=tensor,
            mask=~np.isnan(tensor),
            model_channels=[i for i, channel in enumerate(channels) if channel.model_input],
            features=np.array([days[name].to_numpy() for name in names], np.float32).T,
            feature_names=names,
            label=tensors["label"].to_numpy().astype(np.float32),
            usable=tensors["usable"].to_numpy(),
            customer=tensors["customer"].to_numpy(),
        )
