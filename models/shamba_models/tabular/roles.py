"""What each column of a loan table is for: said by the user, or else recognised by its name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.columns import positions_of
from shamba_models.tabular.fields import Floats, plain_text
from shamba_models.tabular.protected import words_of

OUTCOME_NAMES = ("defaulted", "default", "label", "bad", "target")
CUSTOMER_NAMES = ("customer", "customer_id", "applicant", "applicant_id")

_IDENTIFYING = {"id", "no", "nr", "number", "phone", "msisdn", "ref", "name", "unnamed", "index"}
_BAD_WORDS = {"1", "true", "yes", "y", "bad", "default", "defaulted"}
_GOOD_WORDS = {"0", "false", "no", "n", "good", "repaid", "paid"}


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Columns by name. Whatever is not given is looked for under its usual names."""

    outcome: str | None = None
    bad: str | None = None
    """The outcome's value for a default, where that is not 1, yes or bad."""
    customer: str | None = None
    date: str | None = None
    """When each application was made."""
    propensity: str | None = None
    """The probability with which each loan was approved, by which it is then weighted."""
    inputs: Sequence[str] = ()
    """Use these columns alone, and as they are."""
    protected: Sequence[str] = ()
    """Audited and never learnt from, beside those recognised by name."""
    leave_out: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Learn from these, although they look protected, or like an id or a leak."""


def find_column(frame: pd.DataFrame, name: str) -> str:
    """Find a column however its name is cased or spaced."""
    if found := usual_column(frame, [name]):
        return found
    raise ShambaError(f'The table has no column "{name}". It has: {", ".join(frame.columns)}.')


def usual_column(frame: pd.DataFrame, names: Sequence[str]) -> str | None:
    """Give the first of these columns that the table has."""
    headers = list(frame.columns)
    for name in names:
        if name in headers:
            return name
        if positions := positions_of(name, headers):
            return headers[positions[0]]
    return None


def is_identifier(name: str, column: pd.Series) -> bool:
    """Say whether a column only tells rows apart. Serial numbers would smuggle in the date."""
    given = column.dropna()
    if len(given) < 20 or given.nunique() < 0.95 * len(given):
        return False
    if not pd.api.types.is_numeric_dtype(given):
        return not pd.api.types.is_datetime64_any_dtype(given)
    counts_rows = (np.diff(given.to_numpy(float)) == 1).all()
    return bool(counts_rows or (words_of(name) & _IDENTIFYING and (given % 1 == 0).all()))


def read_outcome(column: pd.Series, bad: str | None = None) -> Floats:
    """Give 1 for a default, 0 for a repaid loan, and NaN where it is not known."""
    text = plain_text(column)
    values = set(text.dropna())
    listed = ", ".join(sorted(values)[:6])
    if bad is None:
        if not values <= _BAD_WORDS | _GOOD_WORDS:
            raise ShambaError(
                f"The outcome, {column.name}, holds {listed}. Say which is a default, with --bad."
            )
        bad_values = _BAD_WORDS
    else:
        bad_values = set(plain_text(pd.Series([bad])))
        if not bad_values <= values or len(values) > 2:
            raise ShambaError(
                f'The outcome, {column.name}, holds {listed}. It must hold "{bad}" for a default '
                "and one other value, and be empty where it is not known."
            )
    return np.where(text.isna(), np.nan, text.isin(bad_values))
