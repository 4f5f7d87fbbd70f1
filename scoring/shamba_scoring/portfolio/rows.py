"""Between Arrow tables and the records that the API gives."""

from dataclasses import fields
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def records[R: DataclassInstance](kind: type[R], table: pa.Table) -> list[R]:
    """Give each row as a dataclass, whose fields name the columns to take."""
    return [kind(**row) for row in table.select([f.name for f in fields(kind)]).to_pylist()]


def aligned(table: pa.Table, customers: pa.ChunkedArray) -> pa.Table:
    """Give each customer's first row of a table, or nulls if it has none."""
    return table.take(pc.index_in(customers, table["customer"]))


def rows_of(table: pa.Table, customer: str) -> pa.Table:
    """Give one customer's rows."""
    return table.take(pc.indices_nonzero(pc.equal(table["customer"], customer).combine_chunks()))
