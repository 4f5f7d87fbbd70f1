"""DuckDB, in memory and offline. A database file would lock out every other process."""

import tempfile

import duckdb
import pyarrow as pa


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": f"{tempfile.gettempdir()}/shamba-duckdb",
        }
    )
    connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    return connection


def query(sql: str, /, **tables: object) -> pa.Table:
    """Run a query over Arrow tables or datasets, each under the name that it is given here."""
    with connect() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return connection.sql(sql).to_arrow_table()


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
