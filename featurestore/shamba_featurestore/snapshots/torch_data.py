"""A snapshot's usable days as torch datasets.

An item has `tensor`, `mask`, `features`, `features_mask` and `label`. Missing values are 0, since
one NaN would spoil every gradient, and the masks tell them from real zeros. A missing label is NaN.
The lock and fault channels are left out.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from shamba_featurestore.snapshots.snapshot import Arrays, Snapshot

Item = dict[str, torch.Tensor]


class DayDataset(Dataset[Item]):
    """`customer` has each item's customer, by which to split."""

    def __init__(self, arrays: Arrays) -> None:
        usable = arrays.usable
        inputs = np.ix_(np.flatnonzero(usable), np.array(arrays.model_channels, int))
        self.customer = arrays.customer[usable]
        columns = {
            "tensor": np.nan_to_num(arrays.tensor[inputs], copy=False),
            "mask": arrays.mask[inputs],
            "features": np.nan_to_num(arrays.features[usable], copy=False),
            "features_mask": ~np.isnan(arrays.features[usable]),
            "label": arrays.label[usable],
        }
        self._columns = {name: torch.from_numpy(values) for name, values in columns.items()}

    def __len__(self) -> int:
        return len(self.customer)

    def __getitem__(self, index: int) -> Item:
        return {name: values[index] for name, values in self._columns.items()}


class DayStream(IterableDataset[Item]):
    """Gives each day once, however many workers a loader has."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        for arrays in islice(self._snapshot.stream_numpy(), first, None, step):
            batch = DayDataset(arrays)
            yield from (batch[index] for index in range(len(batch)))
