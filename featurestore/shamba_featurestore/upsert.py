"""Insert-or-update on the control database, in SQLite and PostgreSQL alike."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, object]],
    *,
    add: Collection[str] = (),
) -> None:
    """Write rows by primary key. Columns in `add` accumulate; a null leaves a value as it is."""
    if not rows:
        return
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    changes = {
        column.name: column + insert.excluded[column.name]
        if column.name in add
        else sa.func.coalesce(insert.excluded[column.name], column)
        for column in table.columns
        if not column.primary_key
    }
    key = list(table.primary_key)
    connection.execute(insert.on_conflict_do_update(index_elements=key, set_=changes), rows)
