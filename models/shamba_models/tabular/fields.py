"""A table as it comes, and the one matrix of numbers that models and their graphs take.

A number stays itself, a date becomes days since 1970, and a category becomes its place among the
field's levels, or `OTHER`. Whatever is missing becomes NaN, for the models to read as a signal.
"""

from collections.abc import Sequence
from typing import Literal, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.cells import NOT_GIVEN
from shamba_featurestore.files.numbers import parse_flags, parse_numbers

Coded = NDArray[np.float32]
Floats = NDArray[np.float64]

OTHER = -1
LARGEST = 1e30
"""Beyond this a number is taken as this, so that sums of two stay finite in float32."""

_MOST_LEVELS = 255
_ISO_DATE = r"\d{4}-\d\d-\d\d"


class TableError(ShambaError, ValueError):
    """A table that a model cannot take. scikit-learn's callers expect a ValueError."""


class Field(BaseModel):
    """A column, as learnt from training rows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Literal["number", "date", "category"]
    levels: tuple[str, ...] = ()
    """A category's values in lower case, commonest first. Rare ones are left out."""
    blanks: tuple[str, ...] = ()
    """Words that stood for "no value" among numbers or dates, such as "?"."""

    def show(self, value: float | np.float32) -> str:
        """Put a coded value into words."""
        if np.isnan(value):
            return "not given"
        if self.kind == "category":
            return "an uncommon answer" if value == OTHER else self.levels[int(value)]
        if self.kind == "date":
            return str(np.datetime64(int(value), "D"))
        return f"{value:,.0f}" if abs(float(value)) >= 100 else f"{value:.3g}"


def as_frame(table: pd.DataFrame | ArrayLike) -> pd.DataFrame:
    """Take a DataFrame, an Arrow table or anything two-dimensional, and name columns in text."""
    if isinstance(table, pa.Table):
        table = table.to_pandas()
    if np.ndim(table) != 2:
        raise TableError(f"The table has shape {np.shape(table)}. Give rows and columns.")
    frame = pd.DataFrame(cast(pd.DataFrame, table)).rename(columns=str)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise TableError(f'The table has two columns named "{repeated}". Rename one.')
    return frame


def learn_fields(frame: pd.DataFrame) -> list[Field]:
    """Work out each column's kind, and leave out those with nothing to learn from, such as ids."""
    fields = [learn_field(str(name), column) for name, column in frame.items()]
    return [field for field in fields if len(np.unique(code_column(field, frame[field.name]))) > 1]


def code(frame: pd.DataFrame, fields: Sequence[Field]) -> Coded:
    """Give (rows, fields). Columns are found by name, and any others are ignored."""
    if absent := [field.name for field in fields if field.name not in frame]:
        raise TableError(
            f"The table has no column {', '.join(absent)}, which the model was trained on. "
            "Add it, empty if it is not known."
        )
    coded = np.empty((len(frame), len(fields)), np.float32)
    for position, field in enumerate(fields):
        coded[:, position] = code_column(field, frame[field.name])
    return coded


def code_column(field: Field, column: pd.Series) -> Coded:
    """Code one column. A cell that is not of its field's kind is missing: see `unreadable`."""
    if field.kind == "category":
        text = plain_text(column)
        values = np.where(text.isna(), np.nan, pd.Index(field.levels).get_indexer(pd.Index(text)))
    else:
        values = _days(column) if field.kind == "date" else _numbers(column)
    return np.where(np.isinf(values), np.nan, values.clip(-LARGEST, LARGEST)).astype(np.float32)


def unreadable(field: Field, column: pd.Series) -> list[str]:
    """Give the distinct cells of a number or date field that are neither that nor a known blank."""
    if field.kind == "category" or (field.kind == "number" and _is_numeric(column)):
        return []
    words = plain_text(column)[np.isnan(code_column(field, column))].dropna().unique()
    return [word for word in words if word not in NOT_GIVEN and word not in field.blanks]


def learn_field(name: str, column: pd.Series) -> Field:
    """Work out what a column holds. Text that is nearly all numbers, or dates, is read as such."""
    if _is_numeric(column):
        return Field(name=name, kind="number")
    if pd.api.types.is_datetime64_any_dtype(column):
        return Field(name=name, kind="date")

    counts = (
        plain_text(column).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    given = counts.drop(list(NOT_GIVEN), errors="ignore")
    if not isinstance(column.dtype, pd.CategoricalDtype):
        words = given.index.to_series()
        is_number = parse_numbers(_arrow(words), (), lambda _: ".").values.is_valid()
        kinds: dict[Literal["number", "date"], ArrayLike] = {
            "number": is_number,
            "date": words.str.match(_ISO_DATE),
        }
        for kind, fits in kinds.items():
            odd = given[~np.asarray(fits, dtype=bool)]
            if odd.sum() < 0.05 * given.sum() or (len(odd) <= 2 and len(given) > 12):
                return Field(name=name, kind=kind, blanks=tuple(odd.index[:_MOST_LEVELS]))

    common = counts[counts >= (2 if len(column) < 200 else 3)]
    return Field(name=name, kind="category", levels=tuple(common.index[:_MOST_LEVELS]))


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) or pd.api.types.is_timedelta64_dtype(column)


def plain_text(column: pd.Series) -> pd.Series:
    """Spell each value one way: " Maize" is "maize", and 2.0 is "2"."""
    text = column.astype("string").str.strip().str.lower()
    return text.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).mask(text.fillna("") == "")


def _numbers(column: pd.Series) -> Floats:
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds() / 86_400
    if _is_numeric(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    parsed = parse_flags(_arrow(plain_text(column)), (), lambda _: ".").values
    return np.asarray(parsed.to_numpy(zero_copy_only=False), dtype=np.float64)


def _days(column: pd.Series) -> Floats:
    if not pd.api.types.is_datetime64_any_dtype(column):
        text = column.astype("string").str.strip()
        column = text.where(text.str.match(_ISO_DATE, na=False))
    times = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce").dt.as_unit("s")
    return _numbers((times - pd.Timestamp(0, unit="s", tz="UTC")).dt.days)


def _arrow(text: pd.Series) -> pa.Array:
    return pa.array(text.to_numpy(object), pa.string(), from_pandas=True)
