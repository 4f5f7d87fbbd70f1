"""Recognise, by its name, a field that a lender audits by and does not learn from."""

import re

from shamba_featurestore.files.columns import plain_name

_TRAITS = re.compile(
    r"sex|gender|(fe)?male|age|born|birth\w*|dob|race|ethnic\w*|tribe|caste|religio\w+|marital"
    r"|marri\w+|pregnan\w+|disab\w+|nationality|citizen\w*|foreign"
)
# Of a loan or a pump, "age" is no protected trait.
_THINGS = {"account", "business", "credit", "device", "farm", "line", "loan", "pump", "sim"}


def is_protected(name: str) -> bool:
    words = words_of(name)
    traits = {word for word in words if _TRAITS.fullmatch(word)}
    return bool(traits - {"age"} if words & _THINGS else traits)


def words_of(name: str) -> set[str]:
    """Split a column's name: "LoanNr_2" gives loan, nr and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", "_", name)
    return set(plain_name(spaced).split("_"))
