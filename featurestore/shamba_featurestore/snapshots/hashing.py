"""Hash tables by their values, so that batch sizes and file formats make no difference."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.snapshots.manifest import Part

# The same values are the same content, whenever they arrived.
_NOT_CONTENT = frozenset({"known_at", "first_known_at"})


class Hasher:
    """Takes the batches of a snapshot's parts, each part's in order."""

    def __init__(self) -> None:
        self.rows: Counter[Part] = Counter()
        self._streams: defaultdict[tuple[Part, str, int], hashlib._Hash]
        self._streams = defaultdict(hashlib.sha256)

    def add(self, part: Part, batch: pa.Table) -> None:
        self.rows[part] += len(batch)
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            for stream, values in enumerate(_plain(column.combine_chunks())):
                self._streams[part, name, stream].update(np.ascontiguousarray(values).data)

    def hash(self) -> str:
        return self._combine(key for key in self._streams if key[1] not in _NOT_CONTENT)

    def digests(self) -> dict[Part, str]:
        """Give a hash for each part, of all its columns."""
        return {part: self._combine(k for k in self._streams if k[0] == part) for part in self.rows}

    def _combine(self, keys: Iterable[tuple[Part, str, int]]) -> str:
        lines = [f"{key!r} {self._streams[key].hexdigest()}" for key in sorted(keys)]
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _plain(column: pa.Array) -> Iterator[NDArray[np.generic]]:
    """Give arrays that hold a column's values and nothing else, such as bytes under a null."""
    if pa.types.is_fixed_size_list(column.type):
        yield column.flatten().to_numpy(zero_copy_only=False)
        return
    yield np.asarray(column.is_valid())
    present = column.drop_null()
    if pa.types.is_string(column.type):
        yield np.asarray(pc.binary_length(present))
        whole = pa.ListArray.from_arrays([0, len(present)], present)
        yield np.frombuffer(pc.binary_join(whole, "")[0].as_buffer(), np.uint8)
    else:
        values = present.to_numpy(zero_copy_only=False)
        yield values.view(np.int64) if values.dtype.kind == "M" else values
