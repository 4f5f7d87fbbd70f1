"""Append-only Parquet tables under a Delta Lake log."""

from shamba_featurestore.tables.spec import TableSpec
from shamba_featurestore.tables.table import Table

__all__ = ["Table", "TableSpec"]
