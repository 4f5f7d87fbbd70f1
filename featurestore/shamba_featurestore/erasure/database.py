"""Take a person out of the control database: any table with a `customer` or a `device`."""

from collections import Counter

import sqlalchemy as sa

from shamba_featurestore.backup.database import reflect
from shamba_featurestore.erasure.person import Person


def names_customer(engine: sa.Engine, customer: str) -> bool:
    with engine.connect() as connection:
        return any(
            connection.execute(sa.select(key).where(key == customer).limit(1)).first()
            for key in _keys(connection)
            if key.name == "customer"
        )


def delete_rows(engine: sa.Engine, person: Person) -> Counter[str]:
    """Give the number deleted from each table that had any."""
    ids, removed = {"customer": [person.customer], "device": person.last_held}, Counter[str]()
    with engine.begin() as connection:
        for key in _keys(connection):
            deletion = sa.delete(key.table).where(key.in_(ids[key.name]))
            removed[key.table.name] = connection.execute(deletion).rowcount
    return +removed


def forget_deleted_rows(engine: sa.Engine) -> None:
    """A deleted row's bytes stay in the database's files until it writes them anew."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("vacuum")
            return
        # Not VACUUM FULL: that keeps deleted rows for as long as any older statement runs, as
        # that of a scorer does while it waits for the lock that an erasure holds.
        for key in _keys(connection):
            table = engine.dialect.identifier_preparer.format_table(key.table)
            connection.exec_driver_sql(
                f"alter table {table} alter {key.name} type varchar using {key.name} || ''"
            )


def _keys(connection: sa.Connection) -> list[sa.Column[str]]:
    """Give, for each table about people, the column that says whom a row is about."""
    tables = reversed(reflect(connection).sorted_tables)
    found = (table.c.get("customer", table.c.get("device")) for table in tables)
    return [key for key in found if key is not None]
