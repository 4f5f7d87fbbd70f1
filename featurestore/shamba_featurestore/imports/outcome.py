"""How an import is asked for, and what it reports."""

from dataclasses import dataclass, field
from decimal import Decimal

from shamba_featurestore.files import FileOptions, Problem

MEND_OR_SKIP = "Nothing was imported; --skip-bad-rows imports the good rows."


@dataclass(frozen=True)
class ImportOptions(FileOptions):
    """By default one bad row refuses the file, and a stored figure is not overwritten."""

    dry_run: bool = False
    skip_bad_rows: bool = False
    correct: bool = False


DEFAULTS = ImportOptions()


@dataclass(frozen=True)
class Imported:
    """`counts` has every row of a source once, by what became of it. `skipped` names bad ones."""

    counts: dict[str, int]
    skipped: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    money: dict[str, Decimal] = field(default_factory=dict)
