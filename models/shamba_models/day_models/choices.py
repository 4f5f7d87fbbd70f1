"""The names that `--model` takes. Light to import, so that help is quick."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from shamba_featurestore.errors import ShambaError
from shamba_models.catalogue import MODELS

DEFAULT = "boosted-trees"
LONGEST_SPAN_DAYS = 56

TREES = {
    DEFAULT: "Boosted trees on day features and quantiles over parts of the day",
    "profile-trees": "Boosted trees on day features and whole-day quantiles, raw and rescaled",
}
VERDICTS = {"always-good": False, "always-bad": True}
PAYMENTS, LOGISTIC = "payments", "summary-logistic"
SERIES = {
    name: entry.description
    for name, entry in MODELS.items()
    if entry.kind == "series" and name not in (*VERDICTS, LOGISTIC)
}
COMPARED = (*VERDICTS, LOGISTIC, DEFAULT)
BLENDS = {"best": f"{DEFAULT}+profile-trees+profile-trees:7"}

DAY_MODELS = {
    **TREES,
    "best": "Trees on single days and on weeks, blended or chosen among within the folds",
    **{name: MODELS[name].description for name in (*VERDICTS, LOGISTIC)},
    PAYMENTS: "Payment history alone",
    **SERIES,
}


class Member(NamedTuple):
    name: str
    span_days: int


@dataclass(frozen=True)
class Model:
    """One day model or a blend, as in `convrnn`, `convrnn:14` and `boosted-trees+convrnn:14`."""

    name: str
    members: tuple[Member, ...]

    @classmethod
    def named(cls, name: str) -> Self:
        parts = "+".join(BLENDS.get(part, part) for part in name.split("+")).split("+")
        members = tuple(dict.fromkeys(_member(part) for part in parts))
        if len(members) > 1 and any(m.name in (*VERDICTS, PAYMENTS) for m in members):
            raise ShambaError(f'Model "{name}": a baseline that reads no days cannot be blended.')
        return cls(name, members)

    @property
    def description(self) -> str:
        return DAY_MODELS.get(self.name) or "; ".join(
            DAY_MODELS[name] + (f", over {span} days" if span > 1 else "")
            for name, span in self.members
        )

    @property
    def verdict(self) -> bool | None:
        """What it says of everybody, if it is that kind of baseline."""
        return VERDICTS.get(self.name)

    @property
    def reads_days(self) -> bool:
        return self.name not in (*VERDICTS, PAYMENTS)

    @property
    def is_costly(self) -> bool:
        return any(member.name in SERIES for member in self.members)


def _member(text: str) -> Member:
    name, colon, span = text.partition(":")
    if name not in DAY_MODELS:
        raise ShambaError(f'There is no day model "{name}". Choose from {", ".join(DAY_MODELS)}.')
    if not colon:
        return Member(name, 1)
    if name not in TREES | SERIES:
        raise ShambaError(f'Model "{text}": {name} takes no number of days. Leave it out.')
    if not (span.isdecimal() and 1 <= int(span[:9]) <= LONGEST_SPAN_DAYS):
        raise ShambaError(
            f'Model "{text}": after the colon, give from 1 to {LONGEST_SPAN_DAYS} days, '
            f"as in {name}:14."
        )
    return Member(name, int(span))
