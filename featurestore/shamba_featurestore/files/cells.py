"""Turn a column of cells into text, and say which cells are at fault."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.files.columns import plain_name
from shamba_featurestore.files.rows import Mask, as_mask
from shamba_featurestore.screening import MAX_ID_LENGTH

NOT_GIVEN = ("", "-", "--", "na", "n/a", "#n/a", "nan", "nat", "null", "none")
"""How people and programs write a number or date that they do not have."""

SHEET_ERROR = r"#(REF!|VALUE!|NUM!|NAME\?|DIV/0!)"
_ID_AS_NUMBER = (
    r"^(\d+[.,]0+|\d[.,]\d+[eE]\+\d+"
    r"|[1-9]\d{0,2}(([,\x{a0}\x{202f}]\d{3})+|(\.\d{3}){1,2}))$"
)


@dataclass(frozen=True)
class Parsed:
    """A column's values, and for each kind of fault the cells that have it. The first counts."""

    values: pa.Array
    faults: list[tuple[Mask, str]] = field(default_factory=list)


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def as_text(cells: pa.Array, missing: tuple[str, ...] = ()) -> pa.Array:
    """Give trimmed text, with null for empty cells and those that mark a missing value."""
    if pa.types.is_floating(cells.type):
        # pandas holds whole numbers as floats once one is missing.
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))
        integers = pc.if_else(whole, cells, None).cast(pa.int64()).cast(pa.string())
        cells = pc.if_else(pc.is_nan(cells), None, pc.coalesce(integers, cells.cast(pa.string())))
    text = pc.utf8_trim(cells.cast(pa.string()), " \t\r\n\0\u00a0\u200b\ufeff")
    return pc.if_else(pc.is_in(text, pa.array(["", *missing])), None, text)


def as_value_text(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Like `as_text`, for a number or a date: "n/a" is missing, and odd digits are made plain."""
    text = as_text(cells, missing)
    if not _is_ascii(text):
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(NOT_GIVEN)), None, text)


def parse_text(cells: pa.Array, missing: tuple[str, ...]) -> Parsed:
    """Read free text. Spellings that look alike, such as the two kinds of space, become alike."""
    text = as_text(cells, missing)
    if not _is_ascii(text):
        text = pc.replace_substring(pc.utf8_normalize(text, "NFC"), "\N{NO-BREAK SPACE}", " ")
    return Parsed(text)


def as_keywords(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell words from a fixed list in one way: "Pay As You Go." gives "pay_as_you_go"."""
    spellings = pc.unique(text).drop_null()
    plain = pa.array(map(plain_name, spellings.to_pylist()), pa.string())
    return plain.take(pc.index_in(text, spellings))


def parse_ids(cells: pa.Array, missing: tuple[str, ...]) -> Parsed:
    """Read identifiers, which stay text: "007" is not 7."""
    encoded = cells.dictionary_encode()
    typed, ids = (
        as_text(encoded.dictionary, missing),
        parse_text(encoded.dictionary, missing).values,
    )
    faults = {
        r"\p{Cc}": "holds a line break or another control character. Remove it.",
        _ID_AS_NUMBER: "is an id that was rewritten as a number. "
        "Format the column as text and export it again.",
        f"^({SHEET_ERROR}|#N/A)$": "is a spreadsheet's error. Mend its formula.",
        f"^.{{{MAX_ID_LENGTH}}}.": f"is longer than the {MAX_ID_LENGTH} characters of an id.",
    }
    found = {reason: pc.match_substring_regex(typed, pattern) for pattern, reason in faults.items()}
    return Parsed(
        ids.take(encoded.indices),
        [(as_mask(bad.take(encoded.indices)), why) for why, bad in found.items() if bad.true_count],
    )


def _is_ascii(text: pa.Array) -> bool:
    return bool(pc.string_is_ascii(text).false_count == 0)
