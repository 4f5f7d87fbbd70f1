"""Pick the row groups that can hold some ids.

Arrow would weigh the filter against every row group of every file, and a fleet's day has thousands.
"""

from bisect import bisect_left

import pyarrow.compute as pc
import pyarrow.dataset as ds

from shamba_featurestore.selection import Ids, distinct

_FILES_REMEMBERED = 10_000


class IdRanges:
    """The lowest and highest id in each row group of one table's files."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._known: dict[str, list[tuple[str, str]]] = {}

    def narrow(self, dataset: ds.Dataset, where: pc.Expression, ids: Ids) -> ds.Dataset:
        """Leave out the files that cannot match, and the row groups that hold none of the ids."""
        wanted = distinct(ids).drop_null().sort().to_pylist()

        def holds_any(lowest: str, highest: str) -> bool:
            first = bisect_left(wanted, lowest)
            return first < len(wanted) and wanted[first] <= highest

        narrowed = []
        for fragment in dataset.get_fragments(where):
            ranges = enumerate(self._of(fragment))
            if groups := [group for group, ends in ranges if holds_any(*ends)]:
                narrowed.append(fragment.subset(row_group_ids=groups))
        return ds.FileSystemDataset(narrowed, dataset.schema, dataset.format, dataset.filesystem)

    def _of(self, fragment: ds.ParquetFileFragment) -> list[tuple[str, str]]:
        if (ranges := self._known.get(fragment.path)) is None:
            footer = fragment.metadata
            column = footer.schema.names.index(self._column)
            groups = map(footer.row_group, range(footer.num_row_groups))
            ranges = [(s.min, s.max) for s in (group.column(column).statistics for group in groups)]
            if len(self._known) >= _FILES_REMEMBERED:
                self._known.clear()
            self._known[fragment.path] = ranges
        return ranges
