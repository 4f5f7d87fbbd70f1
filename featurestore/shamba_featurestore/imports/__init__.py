"""Bring files, Arrow tables and DataFrames into a home. Importing twice changes nothing."""

from shamba_featurestore.imports.assignments import import_assignments
from shamba_featurestore.imports.customers import import_customers
from shamba_featurestore.imports.labels import import_labels
from shamba_featurestore.imports.loans import import_loans
from shamba_featurestore.imports.outcome import Imported, ImportOptions
from shamba_featurestore.imports.payments import import_payments
from shamba_featurestore.imports.readings import ReadingColumns, import_readings

__all__ = [
    "ImportOptions",
    "Imported",
    "ReadingColumns",
    "import_assignments",
    "import_customers",
    "import_labels",
    "import_loans",
    "import_payments",
    "import_readings",
]
