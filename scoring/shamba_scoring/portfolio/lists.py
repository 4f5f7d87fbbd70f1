"""Search and the watch list. Both keep the accounts' order, by money at risk."""

import re
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

Segment = Literal["all", "early", "arrears", "silent", "fault", "default"]

_field = pc.field
_live = ~_field("in_default")
_raised = _field("band").isin(["medium", "high"])
_late = _field("days_past_due") > 0
_silent = _field("has_loan") & (_field("condition") == "silent")
_broken = _field("has_loan") & (_field("condition") == "fault")
_early = _field("has_loan") & _raised & ~_late

SEGMENTS: dict[Segment, tuple[str, pc.Expression]] = {
    "all": ("All to call", _live & (_early | _late | _silent | _broken)),
    "early": ("Not yet in arrears", _live & _early),
    "arrears": ("In arrears", _live & _late),
    "silent": ("Lone silent device", _live & _silent),
    "fault": ("Pump fault", _live & _broken),
    "default": ("In default", ~_live),
}

# A number has these digits however it is written: 0712 345 678 or +254712345678.
_PHONE_DIGITS = 9
_PHONE = re.compile(r"\+?[\d ()-]+")
_MOST_WORDS = 6


def watch_list(accounts: pa.Table, segment: Segment, region: str | None = None) -> pa.Table:
    """Give the accounts that call for attention."""
    return accounts.filter(SEGMENTS[segment][1] & matching(region=region))


def segment_sizes(accounts: pa.Table, region: str | None) -> dict[Segment, int]:
    """Count each segment of the watch list."""
    rows, within = ds.dataset(accounts), matching(region=region)
    return {name: rows.count_rows(where & within) for name, (_, where) in SEGMENTS.items()}


def matching(**wanted: str | None) -> pc.Expression:
    """Match rows that have each of the values given."""
    where = pc.scalar(True)
    for column, value in wanted.items():
        if value:
            where &= pc.field(column) == value
    return where


def searchable(people: pa.Table) -> pa.Table:
    """Add the columns that `search` reads: one with names and phones, and one without."""
    digits = pc.replace_substring_regex(people["phone"], r"\D", "")
    text = pc.binary_join_element_wise(
        people["customer"], people["name"], digits, " ", null_handling="replace"
    )
    people = people.append_column("id_text", _folded(people["customer"]))
    return people.append_column("full_text", _folded(text))


def search(accounts: pa.Table, query: str, *, owners: pa.Array, personal: bool) -> pa.Table:
    """Give the accounts with every word of a query, after `owners`, whom it names exactly."""
    text = accounts["full_text" if personal else "id_text"]
    found = pc.is_valid(text)
    for word in _folded(pa.array(query.split()[:_MOST_WORDS], pa.string())).to_pylist():
        found = pc.and_(found, pc.match_substring(text, word))
    digits = re.sub(r"\D", "", query)
    if personal and _PHONE.fullmatch(query) and len(digits) >= _PHONE_DIGITS:
        found = pc.or_(found, pc.match_substring(text, digits[-_PHONE_DIGITS:]))
    exact = pc.is_in(accounts["customer"], owners)
    return pa.concat_tables([accounts.filter(exact), accounts.filter(pc.and_not(found, exact))])


def _folded(text: pa.Array) -> pa.Array:
    """Lower the case and drop accents, so that "wanjiku" finds Wanjikũ."""
    return pc.utf8_lower(pc.replace_substring_regex(pc.utf8_normalize(text, "NFKD"), r"\pM", ""))
