"""Numbers and money, with either decimal mark and any grouping of thousands."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.files.cells import Parsed, as_value_text, is_text
from shamba_featurestore.files.rows import as_mask

MONEY = pa.decimal128(18, 2)
MAX_AMOUNT = 1e12

TWO_READINGS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
"""Such as 1.250 or 1,250: a little over one, or over a thousand."""

_CURRENCY = r"(?i)^(kes|kshs?|ugx|ush|tzs|tsh|rwf|ngn|usd|eur|[$€£])\.? ?| ?(kes|ksh|/=|/-)$"
_WORDS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


def find_decimal_mark(columns: Iterable[list[pa.Array]]) -> str | None:
    """Read blocks of number columns until one shows which mark is the decimal one."""
    for block in columns:
        votes = {".": 0, ",": 0}
        for cells in filter(is_text, block):
            text = as_value_text(cells, ())
            clear = text.filter(pc.invert(pc.match_substring_regex(text, TWO_READINGS)))
            for mark, other in (".,", ",."):
                decimals = rf"^[^{mark}]*\d[{mark}]\d+[^.,]*$|\d[{other}]\d{{3}}[{other}]\d{{3}}"
                votes[mark] += pc.match_substring_regex(clear, decimals).true_count
        if any(votes.values()):
            return max(votes, key=lambda mark: votes[mark])
    return None


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    if not (unit and is_text(cells) and (has_unit := pc.ends_with(cells, unit)).true_count):
        return cells
    return pc.if_else(has_unit, pc.utf8_slice_codeunits(cells, 0, -len(unit)), cells)


def parse_numbers(
    cells: pa.Array, missing: tuple[str, ...], decimal_mark: Callable[[pa.Array], str]
) -> Parsed:
    """Read numbers. `decimal_mark` is asked only if the text holds a point or a comma."""
    unreadable = None
    if is_text(cells):
        text = as_value_text(cells, missing)
        mark = _mark_for(text, decimal_mark)
        values = _plain_floats(text) if mark == "." else None
        if values is None:
            values = _standard(text, mark).cast(pa.float64())
            unreadable = (as_mask(pc.and_(text.is_valid(), values.is_null())), _not_a_number(mark))
    else:
        values = cells.cast(pa.float64(), safe=False)
    sentinels = _standard(pa.array(missing, pa.string()), ".").drop_null().cast(pa.float64())
    absent = pc.is_nan(values)
    if len(sentinels):
        absent = pc.or_(absent, pc.is_in(values, sentinels))
    if absent.true_count:
        values = pc.if_else(absent, None, values)
    faults = [(as_mask(pc.is_inf(values)), "is not a finite number. Mend it, or leave it empty.")]
    return Parsed(values, [unreadable, *faults] if unreadable else faults)


def parse_flags(
    cells: pa.Array, missing: tuple[str, ...], decimal_mark: Callable[[pa.Array], str]
) -> Parsed:
    """Read numbers that may also be written true, yes or on, and false, no or off."""
    if is_text(cells):
        words = pc.ascii_lower(as_value_text(cells, ()))
        digits = pa.array(_WORDS.values()).take(pc.index_in(words, pa.array(_WORDS.keys())))
        cells = pc.coalesce(digits, cells.cast(pa.string()))
    return parse_numbers(cells, missing, decimal_mark)


def parse_money(
    cells: pa.Array, missing: tuple[str, ...], decimal_mark: Callable[[pa.Array], str]
) -> Parsed:
    """Read amounts exactly. A fraction of a cent is a fault, never rounded away."""
    if is_text(cells):
        cells = pc.replace_substring_regex(as_value_text(cells, missing), _CURRENCY, "")
    numbers = parse_numbers(cells, missing, decimal_mark)
    # Below the limit a double tells every cent from the next, so rounding recovers it exactly.
    too_large = pc.greater_equal(pc.abs(numbers.values), MAX_AMOUNT)
    hundredths = pc.multiply(pc.if_else(too_large, None, numbers.values), 100.0)
    whole = pc.round(hundredths)
    slack = pc.add(pc.multiply(pc.abs(whole), 1e-15), 1e-7)
    fractional = pc.greater(pc.abs(pc.subtract(hundredths, whole)), slack)
    return Parsed(
        money_from_cents(whole.cast(pa.int64())),
        [
            *numbers.faults,
            (as_mask(too_large), "is too large to be an amount."),
            (as_mask(fractional), "has a fraction of a cent. Round it to two decimals."),
        ],
    )


def money_from_cents(cents: pa.Array) -> pa.Array:
    """Make exact amounts from whole cents."""
    return cents.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, 2)).cast(MONEY)


def _mark_for(text: pa.Array, decimal_mark: Callable[[pa.Array], str]) -> str:
    marked = any(pc.match_substring(text, mark).true_count for mark in ".,")
    return decimal_mark(text) if marked else "."


def _plain_floats(text: pa.Array) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    return None


def _standard(text: pa.Array, mark: str) -> pa.Array:
    """Respell numbers as programs write them, with null for anything that is not one."""
    group = "[,' ]" if mark == "." else "[.' ]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+"
    text = pc.replace_substring_regex(text, r"^(?:\((.*)\)|(.*\d)-)$", r"-\1\2")
    valid = pc.match_substring_regex(text, rf"^[-+]?({digits})([eE][-+]?\d+)?$")
    plain = pc.replace_substring_regex(text, rf"^\+|{group}", "")
    return pc.if_else(valid, pc.replace_substring(plain, mark, "."), None)


def _not_a_number(mark: str) -> str:
    return f"is not a number such as 1234{mark}5. Mend it, or pass --missing if it means no value."
