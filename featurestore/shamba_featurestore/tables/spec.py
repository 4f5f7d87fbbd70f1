"""What a table holds, and how its files are laid out."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa

from shamba_featurestore.calendar import TIMESTAMP

_GROUPS_PER_FILE = 64


@dataclass(frozen=True)
class TableSpec:
    """Files are sorted by `sort_by`, so filters on its first columns skip most row groups.

    `schema` leaves out `stored_at`, which the table adds. It may gain columns over time.
    """

    name: str
    schema: pa.Schema
    sort_by: tuple[str, ...]
    rows_per_group: int = 32_768

    @cached_property
    def stored_schema(self) -> pa.Schema:
        return self.schema.append(pa.field("stored_at", TIMESTAMP))

    @property
    def rows_per_file(self) -> int:
        return self.rows_per_group * _GROUPS_PER_FILE

    def conform(self, rows: pa.Table) -> pa.Table:
        """Give the rows this table's columns, order and types. Absent columns are null."""
        if unknown := set(rows.column_names) - set(self.schema.names):
            raise ValueError(f"{self.name} has no column {', '.join(sorted(unknown))}")
        present = dict(zip(rows.column_names, rows.columns, strict=True))
        columns = [present.get(f.name) or pa.nulls(len(rows), f.type) for f in self.schema]
        return pa.table(columns, names=self.schema.names).cast(self.schema)

    def describe(self) -> str:
        """Put the layout in words that the log keeps, for upkeep that has no spec at hand."""
        return json.dumps({"sort_by": self.sort_by, "rows_per_group": self.rows_per_group})

    @classmethod
    def from_description(cls, name: str, stored_schema: pa.Schema, description: str) -> Self:
        layout = json.loads(description)
        schema = stored_schema.remove(stored_schema.get_field_index("stored_at"))
        return cls(name, schema, tuple(layout["sort_by"]), layout["rows_per_group"])
