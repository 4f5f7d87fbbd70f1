"""Copy the control database, from and to either SQLite or PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import REGCLASS
from sqlalchemy.engine.interfaces import ReflectedColumn

_ROWS_AT_ONCE = 5_000
_COUNTERS = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


@contextmanager
def sqlite_file(path: Path) -> Iterator[sa.Engine]:
    """Open the form in which a backup holds the database."""
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)))
    try:
        yield engine
    finally:
        engine.dispose()


def reflect(connection: sa.Connection) -> sa.MetaData:
    """Describe whatever tables there are, in terms that both databases know."""
    metadata = sa.MetaData()

    @sa.event.listens_for(metadata, "column_reflect")
    def make_portable(_inspector: sa.Inspector, _table: sa.Table, column: ReflectedColumn) -> None:
        column["type"] = column["type"].as_generic()
        if isinstance(column["type"], sa.BigInteger):
            column["autoincrement"] = False  # SQLite numbers only plain integers.
        if "nextval(" in (column.get("default") or ""):
            column["default"] = None

    metadata.reflect(connection)
    return metadata


def has_rows(engine: sa.Engine) -> bool:
    with engine.connect() as connection:
        tables = reflect(connection).sorted_tables
        return any(connection.execute(sa.select(table).limit(1)).first() for table in tables)


def copy_database(source: sa.Engine, target: sa.Engine) -> None:
    """Replace the target's tables with the source's, as they stood at one instant."""
    with source.connect() as reader, target.begin() as writer:
        if source.dialect.name == "sqlite":
            reader.exec_driver_sql("begin")  # The driver begins only before a write.
        else:
            reader.execution_options(isolation_level="REPEATABLE READ")
        metadata = reflect(reader)
        numbered = [t for t in metadata.sorted_tables if t.autoincrement_column is not None]
        for table in numbered:
            table.dialect_kwargs["sqlite_autoincrement"] = True
        metadata.create_all(writer)
        for table in reversed(metadata.sorted_tables):
            writer.execute(sa.delete(table))
        for table in metadata.sorted_tables:
            result = reader.execute(sa.select(table), execution_options={"stream_results": True})
            for rows in result.mappings().partitions(_ROWS_AT_ONCE):
                writer.execute(sa.insert(table), [dict(row) for row in rows])
        for table in numbered:
            _resume_numbering(writer, table, _last_number(reader, table))


def _last_number(connection: sa.Connection, table: sa.Table) -> int:
    """Give the highest id ever handed out, which may have been that of a row since erased."""
    highest = connection.scalar(sa.select(sa.func.max(table.autoincrement_column)))
    counted = None
    if connection.dialect.name != "sqlite":
        counted = connection.scalar(sa.select(sa.func.pg_sequence_last_value(_sequence(table))))
    elif connection.scalar(sa.text("select 1 from sqlite_master where name = 'sqlite_sequence'")):
        counted = connection.scalar(
            sa.select(_COUNTERS.c.seq).where(_COUNTERS.c.name == table.name)
        )
    return int(max(highest or 0, counted or 0))


def _resume_numbering(connection: sa.Connection, table: sa.Table, last: int) -> None:
    if last == 0:
        return
    if connection.dialect.name == "sqlite":
        connection.execute(sa.delete(_COUNTERS).where(_COUNTERS.c.name == table.name))
        connection.execute(sa.insert(_COUNTERS).values(name=table.name, seq=last))
    else:
        connection.execute(sa.select(sa.func.setval(_sequence(table), last)))


def _sequence(table: sa.Table) -> sa.ColumnElement[str]:
    [column] = table.primary_key
    return sa.cast(sa.func.pg_get_serial_sequence(table.name, column.name), REGCLASS)
