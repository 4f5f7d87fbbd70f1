"""The one reader of tables that people save: CSV, gzipped CSV, Excel and Parquet."""

from shamba_featurestore.files.columns import Column, FileOptions
from shamba_featurestore.files.frames import read_frame
from shamba_featurestore.files.reader import TableReader, read_table
from shamba_featurestore.files.rows import Problem, Rows
from shamba_featurestore.files.sources import Source

__all__ = [
    "Column",
    "FileOptions",
    "Problem",
    "Rows",
    "Source",
    "TableReader",
    "read_frame",
    "read_table",
]
